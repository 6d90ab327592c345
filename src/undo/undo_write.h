/*
 * undo_write.h
 *	  Writing an undo's rows through the executor.
 */
#ifndef SLOTCTL_UNDO_WRITE_H
#define SLOTCTL_UNDO_WRITE_H

#include "undo/undo.h"

typedef struct UndoWriter UndoWriter;

extern UndoWriter *undo_write_begin(const Undo *undo);
extern void undo_write_insert(UndoWriter *writer, const UndoStep *step);
extern void undo_write_flush(UndoWriter *writer);
extern void undo_write_found(UndoWriter *writer, const UndoStep *step);
extern void undo_write_end(UndoWriter *writer);

#endif							/* SLOTCTL_UNDO_WRITE_H */
