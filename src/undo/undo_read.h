/*
 * undo_read.h
 *	  Reading the changes of an undo from the workers into its spool.
 */
#ifndef SLOTCTL_UNDO_READ_H
#define SLOTCTL_UNDO_READ_H

#include "undo/undo.h"

extern void undo_read(Undo *undo, XLogRecPtr start, XLogRecPtr end);
extern void undo_read_takeovers(Undo *undo, List *relids, XLogRecPtr end);
extern void undo_read_finish(const Undo *undo);

#endif							/* SLOTCTL_UNDO_READ_H */
