/*
 * undo_spool.h
 *	  A stack of byte strings that spills to a temporary file.
 */
#ifndef SLOTCTL_UNDO_SPOOL_H
#define SLOTCTL_UNDO_SPOOL_H

#include "lib/stringinfo.h"

typedef struct UndoSpool UndoSpool;

extern UndoSpool *undo_spool_create(void);
extern void undo_spool_push(UndoSpool *stack, const char *data, int length);
extern bool undo_spool_pop(UndoSpool *stack, StringInfo row);
extern void undo_spool_free(UndoSpool *stack);

#endif							/* SLOTCTL_UNDO_SPOOL_H */
