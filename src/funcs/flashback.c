/*
 * flashback.c
 *	  The function flashback(): an undo applied in the caller's transaction.
 *
 * It runs what undo() would print, with the caller's rights, but with values as
 * parameters so that rows which are alike share a plan.  Any failure is an
 * error, and so takes all of it back.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "funcs/change_args.h"
#include "undo/undo.h"
#include "undo/undo_constraints.h"
#include "undo/undo_triggers.h"

PG_FUNCTION_INFO_V1(slotctl_flashback);

/*
 * Plans are dropped after this many statements.  That bounds their number, and
 * replaces those made when a table that we are filling was still empty.
 */
#define STATEMENTS_PER_PLANNING 1000

typedef struct PreparedStatement
{
	char	   *sql;
	SPIPlanPtr	plan;
} PreparedStatement;

typedef struct Flashback
{
	MemoryContext plan_context;
	List	   *prepared;
	int64		count;			/* of changes undone */
	const DmlStatement *statement;	/* the one being run */
	const ChangeRow *change;
} Flashback;

static void
require_privilege(const TableDesc *table, AclMode mode, const char *name)
{
	if (pg_class_aclcheck(table->relid, GetUserId(), mode) == ACLCHECK_OK ||
		(mode != ACL_DELETE &&
		 pg_attribute_aclcheck_all(table->relid, GetUserId(), mode, ACLMASK_ANY) == ACLCHECK_OK))
		return;

	ereport(ERROR,
			errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for table %s", table->sql_name),
			errdetail("Undoing its changes takes the %s privilege.", name));
}

/* The executor enforces these too, but does not say which one is missing. */
static void
require_privileges(const UndoTable *table)
{
	if (table->inserts)
		require_privilege(table->desc, ACL_INSERT, "INSERT");
	if (table->updates)
		require_privilege(table->desc, ACL_UPDATE, "UPDATE");
	if (table->deletes)
		require_privilege(table->desc, ACL_DELETE, "DELETE");
	if (table->updates || table->deletes)
		require_privilege(table->desc, ACL_SELECT, "SELECT");
}

static void
become_replica(const char *table)
{
	/* Below ERROR, a refusal is returned. */
	if (set_config_option("session_replication_role", "replica",
						  superuser() ? PGC_SUSET : PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, DEBUG1, false) == 0)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to set parameter \"session_replication_role\""),
				errdetail("Table %s has triggers, rules or foreign keys, which must not act again during an undo.",
						  table),
				errhint("Run this as a superuser or, from PostgreSQL 15 on, GRANT SET ON PARAMETER session_replication_role."));
}

static void
run_sql(const char *sql)
{
	int			status = SPI_execute(sql, false, 0);

	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(status));
}

static void
run_all(List *statements)
{
	ListCell   *cell;

	foreach(cell, statements)
		run_sql(strVal(lfirst(cell)));
}

static SPIPlanPtr
prepare(const char *sql, int nparameters, Oid *types)
{
	MemoryContext caller = CurrentMemoryContext;
	SPIPlanPtr	plan = SPI_prepare_cursor(sql, nparameters, types, CURSOR_OPT_GENERIC_PLAN);

	if (plan == NULL)
		elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));
	MemoryContextSwitchTo(caller);
	return plan;
}

/* Like the constraint's triggers, look past the transaction's own snapshot. */
static void
run_check(const ConstraintCheck *check)
{
	int			status;

	if (check->lock != NULL)
		run_sql(check->lock);

	status = SPI_execute_snapshot(prepare(check->query, 0, NULL), NULL, NULL,
								  GetLatestSnapshot(), InvalidSnapshot, false, false, 1);
	if (status != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\": %s", check->query, SPI_result_code_string(status));
	if (SPI_processed > 0)
		ereport(ERROR,
				errcode(check->sqlstate),
				errmsg_internal("%s", check->message),
				errdetail_internal("%s", check->detail),
				errhint(CONSTRAINT_CHECK_HINT));
}

static void
drop_plans(Flashback *flashback)
{
	ListCell   *cell;

	foreach(cell, flashback->prepared)
		SPI_freeplan(((PreparedStatement *) lfirst(cell))->plan);
	flashback->prepared = NIL;
	MemoryContextReset(flashback->plan_context);
}

static SPIPlanPtr
find_plan(Flashback *flashback, const char *sql, int nparameters, Oid *types)
{
	PreparedStatement *prepared;
	MemoryContext caller;
	SPIPlanPtr	plan;
	ListCell   *cell;

	foreach(cell, flashback->prepared)
	{
		prepared = lfirst(cell);
		if (strcmp(prepared->sql, sql) == 0)
			return prepared->plan;
	}

	plan = prepare(sql, nparameters, types);
	caller = MemoryContextSwitchTo(flashback->plan_context);
	prepared = palloc(sizeof(PreparedStatement));
	prepared->sql = pstrdup(sql);
	prepared->plan = plan;
	flashback->prepared = lappend(flashback->prepared, prepared);
	MemoryContextSwitchTo(caller);
	return plan;
}

static Datum
read_value(Oid type, const ValueText *value)
{
	Oid			function;
	Oid			parameter;

	getTypeInputInfo(type, &function, &parameter);
	return OidInputFunctionCall(function, pnstrdup(value->data, value->length), parameter, -1);
}

/* Run a statement, and return the number of rows that it touched. */
static uint64
run_statement(Flashback *flashback, const DmlStatement *statement)
{
	int			room = dml_max_parameters(statement->table);
	DmlParameters parameters = {
		.types = palloc(room * sizeof(Oid)),
		.values = palloc(room * sizeof(ValueText *))
	};
	Datum	   *values = palloc0(room * sizeof(Datum));
	char	   *nulls = palloc(room);
	StringInfo	sql = makeStringInfo();
	int			status;

	dml_deparse(sql, statement, &parameters);
	for (int i = 0; i < parameters.count; i++)
	{
		nulls[i] = parameters.values[i]->data == NULL ? 'n' : ' ';
		if (parameters.values[i]->data != NULL)
			values[i] = read_value(parameters.types[i], parameters.values[i]);
	}

	status = SPI_execute_plan(find_plan(flashback, sql->data, parameters.count, parameters.types),
							  values, nulls, false, 0);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql->data, SPI_result_code_string(status));
	return SPI_processed;
}

static void
describe_change(void *argument)
{
	const Flashback *flashback = argument;

	errcontext("undoing the %s at %X/%X on table %s by transaction %u",
			   change_op_names[flashback->change->op], LSN_FORMAT_ARGS(flashback->change->lsn),
			   flashback->statement->table->sql_name, flashback->change->xid);
}

static void
undo_change(Flashback *flashback)
{
	ErrorContextCallback callback = {error_context_stack, describe_change, flashback};
	uint64		nrows;

	if (dml_replaces_row(flashback->statement))
	{
		require_privilege(flashback->statement->table, ACL_DELETE, "DELETE");
		require_privilege(flashback->statement->table, ACL_INSERT, "INSERT");
	}

	error_context_stack = &callback;
	nrows = run_statement(flashback, flashback->statement);
	error_context_stack = callback.previous;

	if (nrows != 1)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg(UNDO_CONFLICT_MESSAGE, flashback->statement->table->sql_name),
				errdetail(UNDO_CONFLICT_DETAIL, flashback->change->xid,
						  LSN_FORMAT_ARGS(flashback->change->lsn)),
				errhint(UNDO_CONFLICT_HINT));

	if (++flashback->count % STATEMENTS_PER_PLANNING == 0)
		drop_plans(flashback);
}

Datum
slotctl_flashback(PG_FUNCTION_ARGS)
{
	Flashback	flashback = {0};
	Undo	   *undo;
	UndoTriggers *triggers;
	ChangeQuery query;
	int			settings_level;
	ListCell   *cell;

	PreventCommandIfReadOnly("flashback()");
	SPI_connect();
	flashback.plan_context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl plans",
												   ALLOCSET_SMALL_SIZES);

	change_args_read(&query, fcinfo, ERROR);
	change_args_read_xids(&query, fcinfo, 3);
	undo = undo_open(&query, RowExclusiveLock);
	foreach(cell, undo_tables(undo))
		require_privileges(lfirst(cell));

	settings_level = push_reading_settings();
	triggers = undo_triggers_create(undo_tables(undo));
	if (triggers->replica_table != NULL)
		become_replica(triggers->replica_table);
	run_all(triggers->before);

	while ((flashback.statement = undo_next(undo, &flashback.change)) != NULL)
		undo_change(&flashback);

	foreach(cell, undo_triggers_checks(triggers))
		run_check(lfirst(cell));
	run_all(triggers->after);

	AtEOXact_GUC(true, settings_level);
	undo_close(undo);
	SPI_finish();
	PG_RETURN_INT64(flashback.count);
}
