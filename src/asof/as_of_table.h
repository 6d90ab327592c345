/*
 * as_of_table.h
 *	  The tables that as_of() reads, and their rows in the columns of its result.
 */
#ifndef SLOTCTL_AS_OF_TABLE_H
#define SLOTCTL_AS_OF_TABLE_H

#include "nodes/execnodes.h"

#include "oldrow/spill_radix.h"

/* The table that was asked for, or one of its descendants. */
typedef struct AsOfTable
{
	Oid			relid;			/* hash key */
	Relation	relation;		/* NULL if it is no descendant today */
	bool		has_children;
	bool		is_new;			/* was it created after the position? */
	SpillRadix	changed;		/* a bitmap of tuple addresses */

	/* These have an element for each column of the result. */
	AttrNumber *columns;		/* this table's; 0 for a dropped one */
	ExprState **expressions;	/* for virtual generated columns */

	bool		fits_result;	/* can a tuple with all columns go as it is? */
	TupleTableSlot *slot;
} AsOfTable;

typedef struct AsOfTables
{
	Relation	root;
	XLogRecPtr	position;
	HTAB	   *by_oid;
	List	   *open;			/* those with a relation, parents first */

	Tuplestorestate *result;
	ExprContext *expression_context;
	Datum	   *values;			/* room for a row of the result */
	bool	   *isnull;
} AsOfTables;

extern AsOfTables *as_of_tables_open(Relation root, XLogRecPtr position, Snapshot snapshot,
									 Tuplestorestate *result);
extern AsOfTable *as_of_tables_get(AsOfTables *tables, Oid relid);
extern void as_of_tables_emit(AsOfTables *tables, AsOfTable *table, HeapTuple tuple);
extern void as_of_tables_refuse(const AsOfTables *tables, const char *detail, const char *hint);
extern void as_of_tables_close(AsOfTables *tables);

#endif							/* SLOTCTL_AS_OF_TABLE_H */
