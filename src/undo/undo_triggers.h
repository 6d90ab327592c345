/*
 * undo_triggers.h
 *	  Keeping triggers from firing during an undo, and constraints from breaking.
 */
#ifndef SLOTCTL_UNDO_TRIGGERS_H
#define SLOTCTL_UNDO_TRIGGERS_H

#include "undo/undo.h"

typedef struct UndoTriggers
{
	const char *replica_table;	/* one that needs session_replication_role set
								 * to replica; NULL if none does */
	List	   *locked_tables;	/* OIDs of those that others must not write */
	List	   *before;			/* SQL to run first */
	List	   *after;			/* and last, after the checks */
	List	   *constraints;	/* those whose triggers will be silent */
} UndoTriggers;

extern UndoTriggers *undo_triggers_create(const Undo *undo);
extern List *undo_triggers_checks(const UndoTriggers *triggers);

#endif							/* SLOTCTL_UNDO_TRIGGERS_H */
