/*
 * undo_script.c
 *	  The function undo(): an undo as a script of plain SQL.
 *
 * The script is one transaction, and needs no extension where it runs.  Any
 * statement that could touch other than one row is wrapped in a block that
 * then raises an error, which turns the closing COMMIT into a rollback.
 *
 * It is about twice the size of the WAL that it undoes, so each line is made
 * when it is asked for.  A script that an error cuts short has no COMMIT.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "base/append.h"
#include "base/compat.h"
#include "deparse/value_text.h"
#include "funcs/change_args.h"
#include "undo/undo.h"
#include "undo/undo_constraints.h"
#include "undo/undo_triggers.h"

PG_FUNCTION_INFO_V1(slotctl_undo);

typedef struct Script
{
	Undo	   *undo;			/* NULL once it has given all its statements */
	UndoTriggers *triggers;
	List	   *lines;			/* to be given next, as String nodes */
} Script;

/* A DO statement, quoted with a tag that its body does not hold. */
static char *
do_block(const StringInfoData *body)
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
	return line.data;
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

static char *
statement_line(const DmlStatement *statement, const ChangeRow *change)
{
	StringInfoData sql;

	initStringInfo(&sql);
	if (statement->kind == DML_INSERT)
	{
		dml_deparse(&sql, statement, NULL);
		return sql.data;
	}

	append_constant(&sql, "DECLARE n bigint; BEGIN\n  ");
	dml_deparse(&sql, statement, NULL);
	append_constant(&sql, "\n  GET DIAGNOSTICS n = ROW_COUNT; IF n <> 1");
	append_raise(&sql, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
				 psprintf(UNDO_CONFLICT_MESSAGE, statement->table->sql_name),
				 psprintf(UNDO_CONFLICT_DETAIL, change->xid, LSN_FORMAT_ARGS(change->lsn)), NULL);
	return do_block(&sql);
}

static void
add_line(Script *script, char *line)
{
	script->lines = lappend(script->lines, makeString(line));
}

static void
add_setting(Script *script, const char *name, const char *value)
{
	add_line(script, psprintf("SET LOCAL %s = '%s';", name, value));
}

static void
add_check(Script *script, const ConstraintCheck *check)
{
	StringInfo	body = makeStringInfo();

	if (check->lock != NULL)
		add_line(script, pstrdup(check->lock));
	appendStringInfo(body, "BEGIN IF EXISTS (\n  %s\n  )", check->query);
	append_raise(body, check->sqlstate, check->message, check->detail, CONSTRAINT_CHECK_HINT);
	add_line(script, do_block(body));
}

static void
add_opening(Script *script)
{
	int			settings_level = push_reading_settings();

	script->triggers = undo_triggers_create(undo_tables(script->undo));
	AtEOXact_GUC(true, settings_level);

	add_line(script, "BEGIN;");

	/* The checks must see what others have committed meanwhile. */
	if (script->triggers->constraints != NIL)
		add_line(script, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;");

	/* The script reaches the caller in this encoding. */
	add_setting(script, "client_encoding", pg_get_client_encoding_name());
	for (const FixedSetting *setting = reading_settings; setting->name; setting++)
		add_setting(script, setting->name, setting->value);
	if (script->triggers->replica_table != NULL)
		add_setting(script, "session_replication_role", "replica");
	script->lines = list_concat(script->lines, script->triggers->before);
}

static void
add_closing(Script *script)
{
	int			settings_level = push_reading_settings();
	ListCell   *cell;

	foreach(cell, undo_triggers_checks(script->triggers))
		add_check(script, lfirst(cell));
	AtEOXact_GUC(true, settings_level);

	script->lines = list_concat(script->lines, script->triggers->after);
	add_line(script, "COMMIT;");
}

/* Also called by the executor, if the query ends before the script does. */
static void
close_undo(Datum argument)
{
	Script	   *script = (Script *) DatumGetPointer(argument);

	undo_close(script->undo);
	script->undo = NULL;
}

/* NULL at the end.  May leave another memory context current. */
static const char *
next_line(Script *script, ExprContext *context)
{
	const char *line;

	if (script->lines == NIL && script->undo != NULL)
	{
		const ChangeRow *change;
		const DmlStatement *statement = undo_next(script->undo, &change);

		if (statement != NULL)
			return statement_line(statement, change);

		add_closing(script);
		UnregisterExprContextCallback(context, close_undo, PointerGetDatum(script));
		close_undo(PointerGetDatum(script));
	}
	if (script->lines == NIL)
		return NULL;

	line = strVal(linitial(script->lines));
	script->lines = list_delete_first(script->lines);
	return line;
}

Datum
slotctl_undo(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller = CurrentMemoryContext;
	FuncCallContext *call;
	const char *line;

	if (SRF_IS_FIRSTCALL())
	{
		Script	   *script;
		ChangeQuery query;

		call = SRF_FIRSTCALL_INIT();
		MemoryContextSwitchTo(call->multi_call_memory_ctx);
		call->user_fctx = script = palloc0(sizeof(Script));
		change_args_read(&query, fcinfo, ERROR);
		change_args_read_xids(&query, fcinfo, 3);
		script->undo = undo_open(&query, AccessShareLock);
		RegisterExprContextCallback(result->econtext, close_undo, PointerGetDatum(script));
		add_opening(script);
	}

	call = SRF_PERCALL_SETUP();
	line = next_line(call->user_fctx, result->econtext);
	MemoryContextSwitchTo(caller);
	if (line == NULL)
		SRF_RETURN_DONE(call);
	SRF_RETURN_NEXT(call, CStringGetTextDatum(line));
}
