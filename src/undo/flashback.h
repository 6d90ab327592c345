/*
 * flashback.h
 *	  Applying an undo in the caller's transaction, and previewing its conflicts.
 */
#ifndef SLOTCTL_FLASHBACK_H
#define SLOTCTL_FLASHBACK_H

#include "utils/tuplestore.h"

#include "undo/undo.h"

extern int64 flashback_apply(const UndoRequest *request);
extern void flashback_preview(const UndoRequest *request, Tuplestorestate *store, TupleDesc descriptor);

#endif							/* SLOTCTL_FLASHBACK_H */
