/*
 * change_output.h
 *	  How a decoding worker turns changes into rows, for each output mode.
 *
 * The decoder numbers and filters the changes, and writes the rows for TRUNCATE
 * and DDL itself.  Inserts, updates and deletes go to the query's output mode.
 */
#ifndef SLOTCTL_CHANGE_OUTPUT_H
#define SLOTCTL_CHANGE_OUTPUT_H

#include "changes/table_cache.h"
#include "changes/table_ddl.h"

/* An insert, update or delete on a table that the query asks for. */
typedef struct DecodedChange
{
	const ChangeQuery *query;
	const ChangeRow *header;	/* the fixed part of a row about this change */
	CachedTable *table;
	Relation	relation;
	ReorderBufferChange *change;
} DecodedChange;

/*
 * The functions run in the worker.  Those that take a change run under the historic
 * snapshot, in a memory context that is reset after each change, and may write any
 * number of rows.
 */
typedef struct ChangeOutput
{
	/* If not NULL, is called once before decoding, in a context that lasts. */
	void		(*begin) (const ChangeQuery *query);

	/* If not NULL, sees each record that is decoded, in WAL order. */
	void		(*see_record) (XLogReaderState *record);

	/* The same, but also for those that the query lets the decoder drop. */
	void		(*see_any_record) (XLogReaderState *record);

	/* Takes each change that passes all of the query's conditions. */
	void		(*write_change) (const DecodedChange *decoded);

	/*
	 * Takes the changes to the query's tables that fail its conditions on the
	 * transaction, if their operation is in other_ops.
	 */
	void		(*write_other_change) (const DecodedChange *decoded);
	uint32		other_ops;

	/* Are TRUNCATE and DDL wanted whichever transaction ran them? */
	bool		wants_all_events;

	/* If not NULL, can leave out DDL that the query's conditions let pass. */
	bool		(*wants_ddl) (const DdlEvent *event);
} ChangeOutput;

extern const ChangeOutput change_output_as_of;
extern const ChangeOutput change_output_columns;
extern const ChangeOutput change_output_undo;

#endif							/* SLOTCTL_CHANGE_OUTPUT_H */
