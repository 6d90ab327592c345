/*
 * row_change.c
 *	  One row before and after an INSERT, UPDATE or DELETE, as far as WAL tells.
 *
 * The record gives the new row, less the out-of-line values that an update
 * left alone, and as much of the old row as the replica identity asks for.
 * Page images can give the rest, at a price, so they are consulted only on
 * demand.  A value is known or it is not: nothing is guessed, and no pointer
 * to TOAST storage is followed, for that would read today's table.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "utils/datum.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "changes/row_change.h"
#include "oldrow/old_row.h"
#include "range/range_reread.h"
#include "wal/heap_record.h"

static void
create_version(RowVersion *version, int ncolumns)
{
	version->values = palloc(ncolumns * sizeof(Datum));
	version->isnull = palloc(ncolumns * sizeof(bool));
	version->known = palloc(ncolumns * sizeof(bool));
	version->texts = palloc(ncolumns * sizeof(ValueText));
	version->rooms = palloc(ncolumns * sizeof(ValueRoom));
}

/* Room for any one change to a table, in the current memory context. */
RowChange *
row_change_create(TableDesc *table)
{
	RowChange  *row = palloc0(sizeof(RowChange));

	row->table = table;
	create_version(&row->before, table->ncolumns);
	create_version(&row->after, table->ncolumns);
	create_version(&row->fetched, table->ncolumns);
	row->unchanged = palloc(table->ncolumns * sizeof(bool));
	return row;
}

static inline bool
is_stored(const Column *column)
{
	return !column->is_dropped && !column->is_virtual;
}

static inline void
copy_value(RowVersion *to, const RowVersion *from, int i)
{
	to->values[i] = from->values[i];
	to->isnull[i] = from->isnull[i];
	to->known[i] = true;
}

/* Load a version from the record's tuple, which may be NULL or just a key. */
static void
load_version(RowChange *row, RowVersion *version, HeapTuple tuple, bool only_key)
{
	const TableDesc *table = row->table;

	memset(version->texts, 0, table->ncolumns * sizeof(ValueText));
	if (tuple == NULL)
	{
		memset(version->known, false, table->ncolumns * sizeof(bool));
		return;
	}

	heap_deform_tuple(tuple, RelationGetDescr(row->relation), version->values, version->isnull);
	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		/* A key is never null, and is logged with nulls in all other columns. */
		if (!is_stored(column))
			version->known[i] = false;
		else if (version->isnull[i])
			version->known[i] = !only_key;
		else
			version->known[i] = column->type.length != -1 ||
				!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(version->values[i]));
	}
}

/* Of an update's unchanged columns, what one version knows holds for both. */
static void
compare_versions(RowChange *row)
{
	RowVersion *before = &row->before;
	RowVersion *after = &row->after;

	for (int i = 0; i < row->table->ncolumns; i++)
	{
		const ValueType *type = &row->table->columns[i].type;

		if (!before->known[i])
		{
			if (row->unchanged[i] && after->known[i])
				copy_value(before, after, i);
		}
		else if (!after->known[i])
		{
			if (row->unchanged[i])
				copy_value(after, before, i);
		}
		else if (before->isnull[i] || after->isnull[i])
			row->unchanged[i] = before->isnull[i] && after->isnull[i];
		else if (!row->unchanged[i])
			row->unchanged[i] = datum_image_eq(before->values[i], after->values[i],
											   type->by_value, type->length);
	}
}

/* Take in what the record gives.  Values point into the change. */
void
row_change_load(RowChange *row, Relation relation, ReorderBufferChange *change)
{
	const TableDesc *table = row->table;
	HeapTuple	old_tuple = change_old_tuple(change);
	HeapTuple	new_tuple = change_new_tuple(change);

	row->relation = relation;
	row->lsn = change->lsn;
	row->before.exists = change->action != REORDER_BUFFER_CHANGE_INSERT;
	row->after.exists = change->action != REORDER_BUFFER_CHANGE_DELETE;
	row->can_fetch = row->before.exists && !(table->logs_old_row && old_tuple != NULL);
	row->why_unknown = NULL;

	load_version(row, &row->before, old_tuple, !table->logs_old_row);
	load_version(row, &row->after, new_tuple, false);
	memset(row->unchanged, false, table->ncolumns * sizeof(bool));

	if (!row->before.exists || new_tuple == NULL)
		return;

	/*
	 * An update logs the old key if it changes it, and a new out-of-line
	 * value whenever there is one.
	 */
	for (int i = 0; i < table->ncolumns; i++)
		row->unchanged[i] = !row->after.known[i] ||
			(table->logs_key && table->columns[i].in_key && old_tuple == NULL);
	compare_versions(row);
}

/* Add what page images tell of the old row. */
void
row_change_complete(RowChange *row)
{
	const TableDesc *table = row->table;
	const RowVersion *fetched = &row->fetched;
	OldRow		old = {0};
	bool		lacking = false;

	if (!row->can_fetch)
		return;
	row->can_fetch = false;

	for (int i = 0; i < table->ncolumns; i++)
		lacking |= is_stored(&table->columns[i]) && !row->before.known[i];
	if (!lacking)
		return;

	old.values = fetched->values;
	old.isnull = fetched->isnull;
	old.known = fetched->known;
	old_row_fetch(row->relation, row->lsn, &old);
	row->why_unknown = old.why_unknown;

	for (int i = 0; i < table->ncolumns; i++)
	{
		if (is_stored(&table->columns[i]) && fetched->known[i] && !row->before.known[i])
			copy_value(&row->before, fetched, i);
	}
	if (row->after.exists)
		compare_versions(row);
}

/* The same, but only if that may add to the new row. */
void
row_change_complete_new(RowChange *row)
{
	for (int i = 0; row->can_fetch && row->after.exists && i < row->table->ncolumns; i++)
	{
		if (is_stored(&row->table->columns[i]) && !row->after.known[i])
			row_change_complete(row);
	}
}

/* The text of a known value, which is printed at most once. */
static inline const ValueText *
text_of(RowChange *row, RowVersion *version, int i)
{
	Assert(version->known[i]);

	if (row->unchanged[i])
		version = &row->after;
	if (version->texts[i].data == NULL && !version->isnull[i])
		version->texts[i] = value_text_in(&row->table->columns[i].type, version->values[i],
										  &version->rooms[i]);
	return &version->texts[i];
}

static bool
knows_key(const TableDesc *table, const RowVersion *version)
{
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (table->columns[i].in_key && !version->known[i])
			return false;
	}
	return table->has_key;
}

/*
 * Have the statement find the row that is in the given version.  If guarded,
 * it also insists on the values that it is to replace.  Returns false if too
 * little is known to look for the row.
 */
static bool
set_match(DmlStatement *statement, RowChange *row, RowVersion *version, bool guarded)
{
	const TableDesc *table = row->table;
	bool		by_key = knows_key(table, version);
	bool		any = false;

	statement->matches_all = !by_key;
	statement->is_guarded = guarded;
	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		if (column->is_dropped || (column->is_generated && !column->in_key))
			continue;
		if (!version->known[i])
			statement->matches_all = false;
		else if (!by_key || column->in_key || (guarded && !row->unchanged[i]))
		{
			statement->match[i] = text_of(row, version, i);
			any = true;
		}
	}
	return any || statement->matches_all;
}

/* Have the statement give the row this version; false if it is not known. */
static bool
set_assignments(DmlStatement *statement, RowChange *row, RowVersion *version)
{
	for (int i = 0; i < row->table->ncolumns; i++)
	{
		const Column *column = &row->table->columns[i];

		if (column->is_dropped || row->unchanged[i])
			continue;
		if (version->known[i])
			statement->assign[i] = text_of(row, version, i);
		else if (!column->is_generated)
			return false;
	}
	return true;
}

/* The statement that turns one version into the other, or NULL. */
static DmlStatement *
transition(RowChange *row, RowVersion *from, RowVersion *to, bool guarded)
{
	DmlKind		kind = to->exists ? DML_UPDATE : DML_DELETE;
	DmlStatement *statement = dml_create(from->exists ? kind : DML_INSERT, row->table);

	if (from->exists && !set_match(statement, row, from, guarded))
		return NULL;
	if (to->exists && !set_assignments(statement, row, to))
		return NULL;
	return statement;
}

/* Does the record leave open whether an update changed an identity column? */
static bool
identity_in_doubt(const RowChange *row)
{
	for (int i = 0; i < row->table->ncolumns; i++)
	{
		if (row->table->columns[i].is_identity && !row->before.known[i])
			return row->after.exists;
	}
	return false;
}

/*
 * The statement that makes the change again, or NULL if it cannot be written.
 * It draws on page images only where it must.  Call this first, so that the
 * result does not depend on what else is asked of the change.
 */
DmlStatement *
row_change_redo(RowChange *row)
{
	if (row->can_fetch && (!knows_key(row->table, &row->before) || identity_in_doubt(row)))
		row_change_complete(row);
	return transition(row, &row->before, &row->after, false);
}

/* The statement that takes the change back, or NULL if it cannot be written. */
DmlStatement *
row_change_undo(RowChange *row)
{
	row_change_complete(row);
	return transition(row, &row->after, &row->before, true);
}

/* Append a sentence that names the columns that "known" lacks, if any. */
static void
note_unknown(StringInfo note, const RowChange *row, const bool *known, bool virtual,
			 const char *opening, const char *reason)
{
	bool		any = false;

	for (int i = 0; i < row->table->ncolumns; i++)
	{
		const Column *column = &row->table->columns[i];

		if (column->is_dropped || known[i] || column->is_virtual != virtual)
			continue;

		if (note->data == NULL)
			initStringInfo(note);
		else
			appendStringInfoString(note, any ? ", " : "; ");
		if (!any)
			appendStringInfoString(note, opening);
		appendStringInfoString(note, column->sql_name);
		any = true;
	}

	if (any && reason != NULL)
		appendStringInfo(note, ": %s", reason);
}

static inline bool
knows_all(const RowChange *row, const RowVersion *version)
{
	return !version->exists || memchr(version->known, false, row->table->ncolumns) == NULL;
}

/* Which values of a completed change are not known, and why; NULL if all are. */
char *
row_change_note(const RowChange *row)
{
	StringInfoData note = {0};

	if (knows_all(row, &row->before) && knows_all(row, &row->after))
		return NULL;
	if (row->before.exists)
		note_unknown(&note, row, row->before.known, false, "no old value for ", row->why_unknown);
	if (row->after.exists)
		note_unknown(&note, row, row->after.known, false, "no new value for ",
					 row->before.exists ? "unchanged and stored out of line" : NULL);
	note_unknown(&note, row, row->after.known, true, "no value for ", "virtual generated column");
	return note.data;
}

/*
 * Where a change put its new row and found its old one.  Decoding does not pass
 * that on, so the worker reads the record again.  One record can insert many
 * rows; this must then be called for each of them, in order.
 */
RowPlaces
row_change_places(ReorderBufferChange *change)
{
	static XLogRecPtr latest_lsn = InvalidXLogRecPtr;
	static PlacedTuple tuples[MaxHeapTuplesPerPage];
	static int	ntuples;
	static int	next;
	XLogReaderState *reader = range_reread_record(change->lsn);
	RowPlaces	places = {0};
	ReplacedTuple replaced;
	BlockNumber block;

	if (change->lsn != latest_lsn)
	{
		latest_lsn = change->lsn;
		ntuples = heap_record_places(reader, tuples);
		next = 0;
	}

	places.xid = XLogRecGetXid(reader);
	if (change->action != REORDER_BUFFER_CHANGE_DELETE)
	{
		if (next >= ntuples)
			elog(ERROR, "record at %X/%X does not hold the decoded row", LSN_FORMAT_ARGS(change->lsn));
		XLogRecGetBlockTag(reader, 0, NULL, NULL, &block);
		ItemPointerSet(&places.new_tid, block, tuples[next++].offset);
	}
	if (heap_record_replaces(reader, &replaced))
	{
		XLogRecGetBlockTag(reader, replaced.block_id, NULL, NULL, &block);
		ItemPointerSet(&places.old_tid, block, replaced.offset);
	}
	return places;
}
