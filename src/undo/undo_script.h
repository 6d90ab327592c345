/*
 * undo_script.h
 *	  An undo or a redo as a script of plain SQL.
 */
#ifndef SLOTCTL_UNDO_SCRIPT_H
#define SLOTCTL_UNDO_SCRIPT_H

#include "undo/undo.h"

typedef struct UndoScript UndoScript;

extern UndoScript *undo_script_open(const UndoRequest *request);
extern const char *undo_script_next(UndoScript *script);
extern void undo_script_close(UndoScript *script);

#endif							/* SLOTCTL_UNDO_SCRIPT_H */
