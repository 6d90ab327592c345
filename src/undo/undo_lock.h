/*
 * undo_lock.h
 *	  Locking an undo's tables without deadlocking with their writers.
 */
#ifndef SLOTCTL_UNDO_LOCK_H
#define SLOTCTL_UNDO_LOCK_H

#include "nodes/pg_list.h"

extern void undo_lock_tables(List *relids);
extern char *undo_lock_block(List *relids, bool is_required);

#endif							/* SLOTCTL_UNDO_LOCK_H */
