/*
 * flashback.c
 *	  Applying an undo in the caller's transaction, and previewing its conflicts.
 *
 * flashback() has the effect of the script that undo() gives, and demands the
 * rights that the script would.  Any failure is an error, and so takes all of
 * it back.  The tables' own functions run under the caller's settings.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_namespace.h"
#include "executor/spi.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "base/progress.h"
#include "undo/flashback.h"
#include "undo/undo_access.h"
#include "undo/undo_conflict.h"
#include "undo/undo_constraints.h"
#include "undo/undo_ignore.h"
#include "undo/undo_lock.h"
#include "undo/undo_rows.h"
#include "undo/undo_triggers.h"
#include "undo/undo_write.h"

/* Where conflicts() puts its rows. */
typedef struct Preview
{
	Tuplestorestate *store;
	TupleDesc	descriptor;
	pg_tz	   *zone;
} Preview;

/* The IDs of rows, and of groups of rows, that are in conflict. */
typedef struct Conflicting
{
	HTAB	   *rows;
	HTAB	   *groups;
} Conflicting;

/* The row that the first half of a move has deleted; see undo_keeps_ignored(). */
typedef struct MovingRow
{
	MemoryContext context;
	const RowImage *values;		/* NULL if it was gone */
} MovingRow;

/* A privilege on the table will do, or on each of these attribute numbers. */
static void
require_privilege(const TableDesc *table, AclMode mode, const char *name, const Bitmapset *columns)
{
	bool		granted = pg_class_aclcheck(table->relid, GetUserId(), mode) == ACLCHECK_OK;

	if (!granted && mode != ACL_DELETE)
	{
		granted = pg_attribute_aclcheck_all(table->relid, GetUserId(), mode, ACLMASK_ANY) == ACLCHECK_OK;
		for (int attnum = -1; granted && (attnum = bms_next_member(columns, attnum)) >= 0;)
			granted = pg_attribute_aclcheck(table->relid, attnum, GetUserId(), mode) == ACLCHECK_OK;
	}

	if (!granted)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", table->sql_name),
				errdetail("Undoing its changes takes the %s privilege.", name));
}

static Bitmapset *
table_columns(const TableDesc *table, bool with_generated)
{
	Bitmapset  *columns = NULL;

	for (int i = 0; i < table->ncolumns; i++)
	{
		if (with_generated ? !table->columns[i].is_dropped : column_is_insertable(&table->columns[i]))
			columns = bms_add_member(columns, i + 1);
	}
	return columns;
}

/* We bypass the parser and the rewriter, which would check these. */
static void
require_access(const TableDesc *table)
{
	Oid			schema = get_rel_namespace(table->relid);
	AclResult	result = schema_aclcheck(schema, GetUserId(), ACL_USAGE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_SCHEMA, table->schema_name);
	if (check_enable_rls(table->relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("query would be affected by row-level security policy for table \"%s\"",
					   table->table_name),
				errhint("An undo must see every row. Run it as a role that bypasses row security."));
}

static void
require_rights(const UndoTable *table)
{
	const TableDesc *desc = table->desc;
	Bitmapset  *all = table_columns(desc, false);
	Bitmapset  *settable = bms_intersect(table->updated, all);
	bool		replaces = false;

	/* In SQL, only an INSERT can set an identity column. */
	for (int i = 0; i < desc->ncolumns; i++)
		replaces |= desc->columns[i].is_identity && bms_is_member(i + 1, table->updated);

	if (table->inserts || table->reinserts)
		require_privilege(desc, ACL_INSERT, "INSERT", all);
	if (table->updates)
		require_privilege(desc, ACL_UPDATE, "UPDATE", settable);
	if (table->deletes || replaces)
		require_privilege(desc, ACL_DELETE, "DELETE", NULL);
	if (replaces)
		require_privilege(desc, ACL_INSERT, "INSERT", all);
	if (table->updates || table->deletes)
		require_privilege(desc, ACL_SELECT, "SELECT", table->compared);
	require_access(desc);
}

/* We fire no triggers in any case, but silencing them must take the usual right. */
static void
become_replica(const char *table)
{
	/* Below ERROR, a refusal is returned. */
	if (table != NULL &&
		set_config_option("session_replication_role", "replica",
						  superuser() ? PGC_SUSET : PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, DEBUG1, false) == 0)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to set parameter \"session_replication_role\""),
				errdetail("Table %s has triggers, rules or foreign keys, which must not act again during an undo.",
						  table),
				errhint("Run this as a superuser or, from PostgreSQL 15 on, GRANT SET ON PARAMETER session_replication_role."));
}

/* Run our own SQL, and return whether it gave a row. */
static bool
run_sql(const char *sql)
{
	MemoryContext caller = CurrentMemoryContext;
	int			level = push_checking_settings();
	SPIPlanPtr	plan;
	int			status;
	bool		any;

	SPI_connect();
	plan = SPI_prepare(sql, 0, NULL);

	/* Like a constraint's triggers, look past the transaction's own snapshot. */
	status = plan == NULL ? SPI_result :
		SPI_execute_snapshot(plan, NULL, NULL, GetLatestSnapshot(), InvalidSnapshot, false, true, 1);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(status));
	any = SPI_processed > 0;
	SPI_finish();

	AtEOXact_GUC(true, level);
	MemoryContextSwitchTo(caller);
	return any;
}

static void
run_all(List *statements)
{
	ListCell   *cell;

	foreach(cell, statements)
		(void) run_sql(strVal(lfirst(cell)));
}

static void
check_constraints(const UndoTriggers *triggers)
{
	ListCell   *cell;

	foreach(cell, undo_triggers_checks(triggers))
	{
		const ConstraintCheck *check = lfirst(cell);

		if (run_sql(check->query))
			ereport(ERROR,
					errcode(check->sqlstate),
					errmsg("the undo would violate %s", check->name),
					errdetail_internal("%s", check->detail),
					errhint(CONSTRAINT_CHECK_HINT));
	}
}

static void
add_preview_row(const Preview *preview, const UndoConflict *conflict)
{
	Datum		values[CONFLICT_COLUMNS];
	bool		isnull[CONFLICT_COLUMNS];
	int			level = push_writing_settings();

	undo_conflict_values(conflict, preview->zone, values, isnull);
	AtEOXact_GUC(true, level);
	tuplestore_putvalues(preview->store, preview->descriptor, values, isnull);
}

/*
 * A snapshot that lasts for the whole transaction can be older than a change to
 * be undone.  The row would then seem to be in conflict, or to be gone already.
 */
static void
require_visible(const UndoStep *step)
{
	if (IsolationUsesXactSnapshot() && XidInMVCCSnapshot(step->change->xid, GetActiveSnapshot()))
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent update"),
				errdetail("Transaction %u committed after this transaction took its snapshot.", step->change->xid),
				errhint("Try again in a new transaction, or at isolation level READ COMMITTED."));
}

/* Check every step against the open tables.  "preview" may be NULL. */
static Conflicting
find_conflicts(Undo *undo, const Preview *preview)
{
	Conflicting result = {
		hash_table_create("pg_slotctl conflicting rows", sizeof(uint64), sizeof(uint64), undo->context),
		hash_table_create("pg_slotctl conflicting groups", sizeof(uint64), sizeof(uint64), undo->context)
	};
	MemoryContext caller = MemoryContextSwitchTo(undo->step_context);
	HASH_SEQ_STATUS scan;
	UndoStep   *step;
	uint64	   *row_id;
	ListCell   *cell;

	undo_begin_pass(undo, PASS_CHECK);
	while ((step = undo_next(undo)) != NULL)
	{
		require_visible(step);
		foreach(cell, undo_access_check(step))
		{
			(void) hash_search(result.rows, &step->row_id, HASH_ENTER, NULL);
			if (preview != NULL)
				add_preview_row(preview, lfirst(cell));
		}
	}

	hash_seq_init(&scan, result.rows);
	while ((row_id = hash_seq_search(&scan)) != NULL)
	{
		uint64		group = undo_rows_group(undo, *row_id);

		(void) hash_search(result.groups, &group, HASH_ENTER, NULL);
	}
	MemoryContextSwitchTo(caller);
	return result;
}

static bool
is_skipped(Undo *undo, const Conflicting *conflicting, const UndoStep *step)
{
	uint64		group = undo_rows_group(undo, step->row_id);

	return hash_search(conflicting->groups, &group, HASH_FIND, NULL) != NULL;
}

/* Remember the row that the step has found, if it has. */
static void
hold_moving_row(MovingRow *moving, const UndoStep *step, bool is_found)
{
	MemoryContext caller = MemoryContextSwitchTo(moving->context);

	MemoryContextReset(moving->context);
	moving->values = is_found ? undo_access_copy_row(step->table) : NULL;
	MemoryContextSwitchTo(caller);
}

static void
apply_insert(UndoWriter *writer, UndoStep *step, const MovingRow *moving)
{
	for (int i = 0; step->moved_from != NULL && moving->values != NULL && i < step->table->desc->ncolumns; i++)
	{
		int			source = undo_ignore_source(step, i);

		if (source < 0)
			continue;
		step->to.values[i] = moving->values->values[source];
		step->to.isnull[i] = moving->values->isnull[source];
		step->to.known[i] = true;
	}
	undo_write_insert(writer, step);
}

/* Carry out a step that updates or deletes a row, or raise its conflict. */
static void
apply_to_row(const Undo *undo, UndoWriter *writer, const UndoStep *step, MovingRow *moving)
{
	bool		overwrites = undo_overwrites(undo, step);
	List	   *conflicts;
	ConflictKind kind;

	require_visible(step);
	undo_write_flush(writer);
	conflicts = undo_access_find(step);
	kind = conflicts != NIL ? ((UndoConflict *) linitial(conflicts))->kind : ROW_CHANGED;
	if (undo_keeps_ignored(step))
		hold_moving_row(moving, step, kind == ROW_CHANGED);

	if (overwrites ? kind == ROW_CHANGED && !undo_row_is_replaced(step) :
		conflicts == NIL && step->conflicts == NIL)
		undo_write_found(writer, step);
	else if (overwrites && kind == ROW_GONE && step->kind == DML_UPDATE && undo_knows_old_row(step))
		undo_write_insert(writer, step);
	else if (!(overwrites && kind == ROW_GONE && step->kind == DML_DELETE))
		undo_conflict_raise(undo_access_merge(conflicts, step));
	undo_access_release(step->table);
}

/* Returns the number of steps that were not skipped. */
static int64
apply_steps(Undo *undo)
{
	OnConflict	on_conflict = undo->request.on_conflict;
	Conflicting conflicting = {0};
	const ChangeQuery *range = &undo->request.query;
	Progress   *progress = progress_begin(undo->context, "undoing", range->start, range->end);
	MovingRow	moving = {AllocSetContextCreate(undo->context, "pg_slotctl moving row", ALLOCSET_DEFAULT_SIZES)};
	MemoryContext caller;
	UndoWriter *writer;
	UndoStep   *step;
	int64		count = 0;
	long		nconflicting = 0;

	if (on_conflict != CONFLICT_ERROR)
	{
		conflicting = find_conflicts(undo, NULL);
		nconflicting = hash_get_num_entries(conflicting.rows);
	}

	writer = undo_write_begin(undo);
	caller = MemoryContextSwitchTo(undo->step_context);
	undo_begin_pass(undo, PASS_APPLY);
	while ((step = undo_next(undo)) != NULL)
	{
		progress_update(progress, Max(step->change->lsn, range->start));
		if (on_conflict == CONFLICT_SKIP && is_skipped(undo, &conflicting, step))
			continue;
		if (step->kind == DML_INSERT)
			apply_insert(writer, step, &moving);
		else
			apply_to_row(undo, writer, step, &moving);
		count++;
	}
	undo_write_end(writer);
	progress_end(progress);
	MemoryContextSwitchTo(caller);

	if (nconflicting > 0)
		ereport(NOTICE,
				on_conflict == CONFLICT_SKIP ?
				errmsg_plural("skipped %ld row in conflict", "skipped %ld rows in conflict",
							  nconflicting, nconflicting) :
				errmsg_plural("overwrote %ld row in conflict", "overwrote %ld rows in conflict",
							  nconflicting, nconflicting));
	return count;
}

/*
 * Undo the requested changes, and return their number.  Their tables stay
 * locked against writers until the transaction ends.
 */
int64
flashback_apply(const UndoRequest *request)
{
	Undo	   *undo = undo_open(request);
	UndoTriggers *triggers = undo_triggers_create(undo);
	int			level = NewGUCNestLevel();
	int64		count;
	ListCell   *cell;

	/* Whoever lacks a right must not get to hold up writers. */
	foreach(cell, undo->tables)
		require_rights(lfirst(cell));
	become_replica(triggers->replica_table);
	undo_lock_tables(triggers->locked_tables);

	/* Only now can no trigger be added. */
	triggers = undo_triggers_create(undo);
	become_replica(triggers->replica_table);
	run_all(triggers->before);

	CommandCounterIncrement();
	PushCopiedSnapshot(GetTransactionSnapshot());
	UpdateActiveSnapshotCommandId();
	undo_access_open(undo);
	count = apply_steps(undo);
	undo_access_close(undo);
	PopActiveSnapshot();

	check_constraints(triggers);
	run_all(triggers->after);
	AtEOXact_GUC(true, level);
	undo_close(undo);
	return count;
}

/* Add the rows that have no conflict of their own, but are skipped with one that has. */
static void
preview_linked_rows(Undo *undo, const Conflicting *conflicting, const Preview *preview)
{
	MemoryContext caller = MemoryContextSwitchTo(undo->step_context);
	UndoStep   *step;

	undo_begin_pass(undo, PASS_CHECK);
	while ((step = undo_next(undo)) != NULL)
	{
		UndoConflict conflict = {.kind = ROW_LINKED, .step = step, .column = -1};

		if (step->is_first && is_skipped(undo, conflicting, step) &&
			hash_search(conflicting->rows, &step->row_id, HASH_FIND, NULL) == NULL)
			add_preview_row(preview, &conflict);
	}
	MemoryContextSwitchTo(caller);
}

/* Put the rows of conflicts() in a tuplestore.  This writes nothing and blocks no writer. */
void
flashback_preview(const UndoRequest *request, Tuplestorestate *store, TupleDesc descriptor)
{
	Undo	   *undo = undo_open(request);
	Preview		preview = {store, descriptor, session_timezone};
	Conflicting conflicting;
	ListCell   *cell;

	foreach(cell, undo->tables)
	{
		const UndoTable *table = lfirst(cell);

		require_privilege(table->desc, ACL_SELECT, "SELECT", table_columns(table->desc, true));
		require_access(table->desc);
	}

	PushActiveSnapshot(GetTransactionSnapshot());
	undo_access_open(undo);
	conflicting = find_conflicts(undo, &preview);
	if (undo->moves_keys && hash_get_num_entries(conflicting.rows) > 0)
		preview_linked_rows(undo, &conflicting, &preview);
	undo_access_close(undo);
	PopActiveSnapshot();
	undo_close(undo);
}
