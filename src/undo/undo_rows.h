/*
 * undo_rows.h
 *	  Following each row through the steps of an undo.
 */
#ifndef SLOTCTL_UNDO_ROWS_H
#define SLOTCTL_UNDO_ROWS_H

#include "undo/undo.h"

extern void undo_rows_begin_pass(Undo *undo);
extern void undo_rows_see_staying(Undo *undo, const UndoStep *staying);
extern void undo_rows_link(Undo *undo, UndoStep *step);
extern uint64 undo_rows_group(Undo *undo, uint64 row_id);

#endif							/* SLOTCTL_UNDO_ROWS_H */
