/*
 * undo_ignore.h
 *	  The argument ignore_columns.
 */
#ifndef SLOTCTL_UNDO_IGNORE_H
#define SLOTCTL_UNDO_IGNORE_H

#include "undo/undo.h"

extern void undo_ignore_columns(List *tables, List *names);
extern int	undo_ignore_source(const UndoStep *step, int i);

#endif							/* SLOTCTL_UNDO_IGNORE_H */
