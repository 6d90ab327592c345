/*
 * undo.h
 *	  The statements that take back the changes of a range, newest first.
 */
#ifndef SLOTCTL_UNDO_H
#define SLOTCTL_UNDO_H

#include "nodes/bitmapset.h"
#include "storage/lockdefs.h"

#include "changes/change_query.h"
#include "deparse/deparse_dml.h"

/* A table that an undo writes to, as it is today. */
typedef struct UndoTable
{
	TableDesc  *desc;
	bool		inserts;		/* what the undo does to it */
	bool		updates;
	bool		deletes;
	Bitmapset  *updated;		/* attribute numbers, so far */
} UndoTable;

typedef struct Undo Undo;

/* For a statement that does not touch exactly one row. */
#define UNDO_CONFLICT_MESSAGE "conflict while undoing a change to table %s"
#define UNDO_CONFLICT_DETAIL "The row is no longer as transaction %u left it at %X/%X."
#define UNDO_CONFLICT_HINT \
	"Undo the later changes to the row too, or leave this transaction out."

extern Undo *undo_open(const ChangeQuery *chosen, LOCKMODE lock);
extern List *undo_tables(const Undo *undo);
extern DmlStatement *undo_next(Undo *undo, const ChangeRow **change);
extern void undo_close(Undo *undo);

#endif							/* SLOTCTL_UNDO_H */
