/*
 * undo.c
 *	  The steps that take back the changes of a range, or make them again.
 *
 * All changes are read before the first step is given, so everything that the
 * WAL and the catalogs can tell against an undo is reported before any row is
 * written.  See README.md for how the files of this folder work together.
 */
#include "postgres.h"

#include "catalog/pg_largeobject.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "changes/change_quals.h"
#include "undo/undo_access.h"
#include "undo/undo_read.h"
#include "undo/undo_rows.h"
#include "undo/undo_table.h"
#include "wal/wal_segments.h"

/* These size the Bloom filter.  More rows only make it less selective. */
#define WAL_BYTES_PER_CHANGE 100
#define MAX_FILTER_KB (4 * 1024)

/* This much is kept from one step to the next, so that few call malloc(). */
#define STEP_MEMORY (32 * 1024)

/* Make an undo of the changes that committed in [start, end). */
static Undo *
read_part(const UndoRequest *request, XLogRecPtr start, XLogRecPtr end)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl undo",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Undo	   *undo = palloc0(sizeof(Undo));

	undo->request = *request;
	undo->verb = request->is_redo ? "redo" : "undo";
	undo->context = context;
	undo->step_context = AllocSetContextCreate(context, "pg_slotctl undo step", STEP_MEMORY,
											   ALLOCSET_DEFAULT_INITSIZE, ALLOCSET_DEFAULT_MAXSIZE);
	undo->shapes = hash_table_create("pg_slotctl undo shapes", sizeof(uint64), sizeof(UndoShape), context);
	undo->tables_by_oid = hash_table_create("pg_slotctl undo tables", sizeof(Oid), sizeof(UndoTable), context);
	undo->seen_xids = palloc0(Max(request->query.nxids, 0) * sizeof(bool));
	undo->chosen_rows = bloom_create((end - start) / WAL_BYTES_PER_CHANGE + 1, MAX_FILTER_KB, 0);
	undo->spool = undo_spool_create();

	undo_read(undo, start, end);
	MemoryContextSwitchTo(caller);
	return undo;
}

static bool
any_table_is_dropped(const Undo *undo)
{
	ListCell   *cell;

	foreach(cell, undo->seen_tables)
	{
		const UndoTable *table = lfirst(cell);

		if ((table->nchosen > 0 || table->nobstacles > 0) && !undo_table_lock(table))
			return true;
	}
	return false;
}

/*
 * To be shown the chosen changes, newest first.  Did a newer one update the row
 * version that this one left?  "updated" has the row hashes of such versions.
 * An update that changes a key is left out, for rows can share a deferrable one.
 */
static bool
was_updated_again(HTAB *updated, const PackedChange *change)
{
	bool		found = hash_get_num_entries(updated) > 0 &&
	hash_search(updated, &change->from_hash, HASH_REMOVE, NULL) != NULL;

	if (change->dml_kind == DML_UPDATE && (change->flags & PACKED_TO_SEEN) &&
		!(change->flags & PACKED_TAKES_KEY))
		(void) hash_search(updated, &change->to_hash, HASH_ENTER, NULL);
	return found;
}

/* Does every table still have its file, and every row the version that its last change left? */
static bool
all_is_untouched(Undo *undo)
{
	HTAB	   *updated = hash_table_create("pg_slotctl updated rows", sizeof(uint64), sizeof(uint64),
											undo->context);
	const PackedChange *change;
	bool		untouched = true;
	bool		finds_rows = false;
	ListCell   *cell;

	PushActiveSnapshot(GetLatestSnapshot());
	undo_access_open(undo);
	foreach(cell, undo->seen_tables)
	{
		const UndoTable *table = lfirst(cell);

		if (!undo_writes_table(table))
			continue;
		untouched &= table->access->relation->rd_rel->relfilenode == table->file_number;
		finds_rows |= table->updates || table->deletes;
	}

	undo_spool_rewind(undo->spool, SPOOL_BACKWARD, false);
	while (untouched && finds_rows && (change = undo_spool_next(undo->spool)) != NULL)
	{
		const UndoShape *shape = undo_shape(undo, change);
		RowAddress	address = {shape->packed->file_number, change->xmin, change->tid};

		CHECK_FOR_INTERRUPTS();
		if (change->kind != PACKED_CHOSEN || change->dml_kind == DML_INSERT)
			continue;
		if (undo->has_stayers || !was_updated_again(updated, change))
			untouched = undo_access_is_at(shape->table, &address);
	}
	undo_access_close(undo);
	PopActiveSnapshot();
	hash_destroy(updated);
	return untouched;
}

/*
 * Read as little of the range as will do.  What came before the commits of the
 * listed transactions matters only if it created a table that is gone again,
 * and what came after only if it touched their rows.
 */
static Undo *
read_changes(const UndoRequest *request)
{
	const ChangeQuery *whole = &request->query;
	ChangeQuery part = *whole;
	Undo	   *undo;

	/* What a former name of a table means depends on the whole range. */
	if (whole->nxids > 0 && !request->is_redo &&
		(whole->tables == NULL || table_filter_is_settled(whole->tables)))
	{
		change_quals_narrow(&part);
		change_quals_narrow_to_commits(&part);
	}

	undo = read_part(request, part.start, part.end);
	if (part.start == whole->start && part.end == whole->end)
		return undo;

	if (any_table_is_dropped(undo))
	{
		undo_close(undo);
		return read_part(request, whole->start, whole->end);
	}
	if (part.end < whole->end && !all_is_untouched(undo))
		undo_read(undo, part.end, whole->end);
	return undo;
}

/*
 * An overwrite compares no values, so only the WAL can tell it that a key now
 * belongs to another row.  It therefore looks beyond the end of its range.
 */
static void
read_takeovers(Undo *undo)
{
	XLogRecPtr	now = wal_now();
	List	   *relids = NIL;
	ListCell   *cell;

	foreach(cell, undo->seen_tables)
	{
		const UndoTable *table = lfirst(cell);

		if ((table->updates || table->deletes) && undo_table_lock(table))
			relids = lappend_oid(relids, table->relid);
	}
	if (relids != NIL && undo->request.query.end < now)
		undo_read_takeovers(undo, relids, now);
}

/*
 * Read the changes that a request chooses, or raise an error if they cannot all
 * be undone.  Their tables are left locked in AccessShareLock mode.  The undo
 * lives in a child of the current memory context; the request must outlast it.
 */
Undo *
undo_open(const UndoRequest *request)
{
	Undo	   *undo = read_changes(request);
	MemoryContext caller = MemoryContextSwitchTo(undo->context);

	undo_read_finish(undo);
	if (request->on_conflict == CONFLICT_OVERWRITE)
		read_takeovers(undo);
	bloom_free(undo->chosen_rows);
	undo->chosen_rows = NULL;
	undo_tables_describe(undo);
	MemoryContextSwitchTo(caller);
	return undo;
}

/* Start giving the steps from the first.  Only PASS_CHECK can be followed by another. */
void
undo_begin_pass(Undo *undo, UndoPass pass)
{
	undo->pass = pass;
	undo_rows_begin_pass(undo);
	undo_spool_rewind(undo->spool,
					  undo->request.is_redo ? SPOOL_FORWARD :
					  pass == PASS_APPLY ? SPOOL_BACKWARD_BY_RUNS : SPOOL_BACKWARD,
					  pass != PASS_CHECK);
}

/* Count all changes to each table from its first chosen one until now. */
static void
count_changes_since(Undo *undo)
{
	ChangeQuery query;
	RangeReader *reader;
	StringInfoData bytes;

	change_query_init(&query);
	query.start = undo->request.query.start;
	query.end = wal_now();
	query.tables = undo->request.query.tables;
	query.columns = 0;
	query.ops &= ~OP_BIT(OP_DDL);

	reader = change_query_open(&query);
	while (range_next(reader, &bytes))
	{
		const ChangeRow *row = (ChangeRow *) bytes.data;
		UndoTable  *table = hash_search(undo->tables_by_oid, &row->relid, HASH_FIND, NULL);

		if (table != NULL && row->commit_lsn >= table->first_commit)
			table->nsince++;
	}
	range_close(reader);
	undo->has_counted = true;
}

/*
 * If a row has no key and WAL lacks some of its values, another row could be
 * taken for it.  Searching for it is safe only if we undo every change to the
 * table since, for then nobody else can have changed it.
 */
static bool
may_search(Undo *undo, const UndoStep *step)
{
	const PackedChange *change = step->change;
	bool		knows_all = true;

	if (step->kind == DML_INSERT || step->by_key || (change->flags & PACKED_BY_KEY) ||
		undo->request.is_redo)
		return true;

	for (int i = 0; i < step->shape->packed->ncolumns; i++)
		knows_all &= step->from.known[i] || !column_is_insertable(&step->table->desc->columns[i]);
	if (knows_all)
		return true;

	if (!undo->has_counted)
		count_changes_since(undo);
	return step->table->nsince == step->table->nchosen;
}

/* Large objects are not in the change stream, so they do not come back with their rows. */
static void
warn_of_large_objects(const UndoStep *step)
{
	UndoTable  *table = step->table;

	for (int i = 0; i < table->desc->ncolumns; i++)
	{
		Oid			object;

		if (!table->may_be_large_object[i] || !step->assigned[i] || step->to.isnull[i])
			continue;
		object = DatumGetObjectId(step->to.values[i]);
		if (object < FirstNormalObjectId || LargeObjectExists(object))
			continue;

		table->may_be_large_object[i] = false;
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("column %s of table %s gets back OID %u, but no large object has that OID",
					   table->desc->columns[i].sql_name, table->desc->sql_name, object),
				errdetail("Large objects are not restored with the rows that point to them. Only the first such value is reported."));
	}
}

/*
 * The next step of the pass, or NULL at its end.  A step is valid until the
 * next call, which also resets undo->step_context.  The caller should have that
 * context current while it works on the step.
 */
UndoStep *
undo_next(Undo *undo)
{
	const PackedChange *change;

	Assert(CurrentMemoryContext == undo->step_context);
	while ((change = undo_spool_next(undo->spool)) != NULL)
	{
		UndoShape  *shape = undo_shape(undo, change);
		const UndoTable *moved_from = undo->moving_from;
		UndoStep   *step;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(undo->step_context);
		undo->moving_from = NULL;
		if (shape->table->desc == NULL)
			continue;

		step = undo_table_step(shape, change);
		step->moved_from = moved_from;
		if (change->kind == PACKED_STAYING)
		{
			undo_rows_see_staying(undo, step);
			continue;
		}

		if (undo_keeps_ignored(step))
			undo->moving_from = step->table;
		step->search = may_search(undo, step) ? SEARCH_EVERYWHERE : SEARCH_NOWHERE;
		undo_rows_link(undo, step);
		if (undo->pass != PASS_CHECK && step->table->may_be_large_object != NULL)
			warn_of_large_objects(step);
		return step;
	}
	return NULL;
}

/* Release an undo's file and memory.  This may be called in the middle of a pass. */
void
undo_close(Undo *undo)
{
	undo_spool_free(undo->spool);
	MemoryContextDelete(undo->context);
}
