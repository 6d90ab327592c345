/*
 * undo_spool.h
 *	  A stack of byte strings that spills to a temporary file.
 */
#ifndef SLOTCTL_UNDO_SPOOL_H
#define SLOTCTL_UNDO_SPOOL_H

#include "lib/stringinfo.h"

typedef struct RowStack RowStack;

extern RowStack *row_stack_create(void);
extern void row_stack_push(RowStack *stack, const char *data, int length);
extern bool row_stack_pop(RowStack *stack, StringInfo row);
extern void row_stack_free(RowStack *stack);

#endif							/* SLOTCTL_UNDO_SPOOL_H */
