/*
 * row_change.h
 *	  One row before and after an INSERT, UPDATE or DELETE, as far as WAL tells.
 */
#ifndef SLOTCTL_ROW_CHANGE_H
#define SLOTCTL_ROW_CHANGE_H

#include "replication/reorderbuffer.h"

#include "deparse/deparse_dml.h"

/* The arrays have an element for each column. */
typedef struct RowVersion
{
	bool		exists;			/* false before an INSERT and after a DELETE */
	Datum	   *values;
	bool	   *isnull;
	bool	   *known;
	ValueText  *texts;			/* the values that have been printed so far */
	ValueRoom  *rooms;
} RowVersion;

typedef struct RowChange
{
	Relation	relation;
	TableDesc  *table;
	XLogRecPtr	lsn;
	RowVersion	before;
	RowVersion	after;
	RowVersion	fetched;		/* room for what page images give */
	bool	   *unchanged;		/* true only where that is certain */
	bool		can_fetch;		/* may page images tell more? */
	const char *why_unknown;	/* why they did not tell all */
} RowChange;

typedef struct RowPlaces
{
	TransactionId xid;			/* the subtransaction that made the change */
	ItemPointerData old_tid;	/* invalid for an insert */
	ItemPointerData new_tid;	/* invalid for a delete */
} RowPlaces;

extern RowChange *row_change_create(TableDesc *table);
extern void row_change_load(RowChange *row, Relation relation, ReorderBufferChange *change);
extern void row_change_complete(RowChange *row);
extern void row_change_complete_new(RowChange *row);

extern DmlStatement *row_change_redo(RowChange *row);
extern DmlStatement *row_change_undo(RowChange *row);
extern char *row_change_note(const RowChange *row);

extern RowPlaces row_change_places(ReorderBufferChange *change);

#endif							/* SLOTCTL_ROW_CHANGE_H */
