/*
 * output_as_of.h
 *	  The output mode of as_of().
 */
#ifndef SLOTCTL_OUTPUT_AS_OF_H
#define SLOTCTL_OUTPUT_AS_OF_H

#include "access/htup.h"

#include "changes/change_query.h"

/* What an insert, update or delete did to the table's file. */
typedef struct TupleChange
{
	int			nplaced;
	const ItemPointerData *placed;	/* the addresses of new tuples */
	HeapTuple	replaced;		/* with its address in t_self; NULL for an
								 * insert */
	int			nunknown;		/* columns of that which the WAL does not give */
	const AttrNumber *unknown;
	const char *why_unknown;
} TupleChange;

extern void output_as_of_choose(ChangeQuery *query, Oid relid);
extern void output_as_of_read(const ChangeRow *row, TupleChange *change);

#endif							/* SLOTCTL_OUTPUT_AS_OF_H */
