/*
 * undo_script.c
 *	  The function undo(): an undo as a script of plain SQL.
 *
 * The script is one transaction, and needs no extension where it runs.  Any
 * statement that could touch other than one row is wrapped in a block that
 * then raises an error, which turns the closing COMMIT into a rollback.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "append.h"
#include "compat.h"
#include "constraint_check.h"
#include "literal.h"
#include "undo.h"
#include "undo_guard.h"

PG_FUNCTION_INFO_V1(slotctl_undo);

static void
put_line(ReturnSetInfo *result, const char *line)
{
	Datum		value = CStringGetTextDatum(line);
	bool		isnull = false;

	tuplestore_putvalues(result->setResult, result->setDesc, &value, &isnull);
}

static void
put_lines(ReturnSetInfo *result, List *lines)
{
	ListCell   *cell;

	foreach(cell, lines)
		put_line(result, strVal(lfirst(cell)));
}

static void
put_setting(ReturnSetInfo *result, const char *name, const char *value)
{
	put_line(result, psprintf("SET LOCAL %s = '%s';", name, value));
}

/* Put a DO statement, quoted with a tag that its body does not hold. */
static void
put_block(ReturnSetInfo *result, const StringInfoData *body)
{
	const char *tag = "$undo$";
	StringInfoData line;

	for (int i = 1; strstr(body->data, tag) != NULL; i++)
	{
		CHECK_FOR_INTERRUPTS();
		tag = psprintf("$undo%d$", i);
	}

	initStringInfo(&line);
	append_constant(&line, "DO ");
	append_bytes(&line, tag, strlen(tag));
	append_constant(&line, " #variable_conflict use_column ");
	append_bytes(&line, body->data, body->len);
	append_constant(&line, " ");
	append_bytes(&line, tag, strlen(tag));
	appendStringInfoChar(&line, ';');
	put_line(result, line.data);
}

static void
append_option(StringInfo out, const char *name, const char *value)
{
	append_bytes(out, name, strlen(name));
	literal_write(out, value, strlen(value));
}

/* Append the rest of a block after its IF condition. */
static void
append_raise(StringInfo out, int sqlstate, const char *message, const char *detail,
			 const char *hint)
{
	append_option(out, " THEN RAISE SQLSTATE ", unpack_sql_state(sqlstate));
	append_option(out, " USING MESSAGE = ", message);
	append_option(out, ", DETAIL = ", detail);
	if (hint != NULL)
		append_option(out, ", HINT = ", hint);
	appendStringInfoString(out, "; END IF; END");
}

static void
put_statement(ReturnSetInfo *result, const Statement *statement, const ChangeRow *change)
{
	StringInfoData sql;

	initStringInfo(&sql);
	if (statement->kind == STATEMENT_INSERT)
	{
		statement_write(&sql, statement, NULL);
		put_line(result, sql.data);
		return;
	}

	append_constant(&sql, "DECLARE n bigint; BEGIN\n  ");
	statement_write(&sql, statement, NULL);
	append_constant(&sql, "\n  GET DIAGNOSTICS n = ROW_COUNT; IF n <> 1");
	append_raise(&sql, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
				 psprintf(UNDO_CONFLICT_MESSAGE, statement->table->sql_name),
				 psprintf(UNDO_CONFLICT_DETAIL, change->xid, LSN_FORMAT_ARGS(change->lsn)), NULL);
	put_block(result, &sql);
}

static void
put_check(ReturnSetInfo *result, const ConstraintCheck *check)
{
	StringInfo	body = makeStringInfo();

	if (check->lock != NULL)
		put_line(result, check->lock);
	appendStringInfo(body, "BEGIN IF EXISTS (\n  %s\n  )", check->query);
	append_raise(body, check->sqlstate, check->message, check->detail, CONSTRAINT_CHECK_HINT);
	put_block(result, body);
}

static void
put_opening(ReturnSetInfo *result, const UndoGuard *guard)
{
	put_line(result, "BEGIN;");

	/* The checks must see what others have committed meanwhile. */
	if (guard->constraints != NIL)
		put_line(result, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;");

	/* The script reaches the caller in this encoding. */
	put_setting(result, "client_encoding", pg_get_client_encoding_name());
	for (const FixedSetting *setting = reading_settings; setting->name; setting++)
		put_setting(result, setting->name, setting->value);
	if (guard->replica_table != NULL)
		put_setting(result, "session_replication_role", "replica");
	put_lines(result, guard->before);
}

Datum
slotctl_undo(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Undo	   *undo;
	UndoGuard  *guard;
	Statement  *statement;
	const ChangeRow *change;
	ListCell   *cell;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	undo = undo_open(fcinfo, AccessShareLock);
	guard = undo_guard_create(undo_tables(undo));

	put_opening(result, guard);
	while ((statement = undo_next(undo, &change)) != NULL)
		put_statement(result, statement, change);
	foreach(cell, undo_guard_checks(guard))
		put_check(result, lfirst(cell));
	put_lines(result, guard->after);
	put_line(result, "COMMIT;");

	undo_close(undo);
	return (Datum) 0;
}
