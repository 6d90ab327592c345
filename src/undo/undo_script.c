/*
 * undo_script.c
 *	  An undo or a redo as a script of plain SQL.
 *
 * The script is one transaction, and needs no extension where it runs.  It is
 * several times the size of the WAL that it undoes, so lines are made in small
 * batches as they are asked for.  A script that an error cuts short has no
 * COMMIT.
 *
 * Unless conflicts are errors, the script goes through the rows twice.  First
 * it records those that are in conflict in a temporary table, so that it can
 * then skip every step of such a row.
 *
 * The functions behind a table's constraints and indexes must find their usual
 * settings, so the script changes few.  In particular it keeps the search path,
 * and only puts pg_catalog first.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"

#include "base/compat.h"
#include "base/type_parts.h"
#include "undo/undo_constraints.h"
#include "undo/undo_lock.h"
#include "undo/undo_script.h"
#include "undo/undo_sql.h"
#include "undo/undo_triggers.h"

/* Changing the settings for a batch costs about as much as a few lines. */
#define BATCH_BYTES 65536

struct UndoScript
{
	Undo	   *undo;
	UndoTriggers *triggers;
	bool		is_finished;	/* is the COMMIT among the lines? */
	MemoryContext line_context; /* reset for each batch */
	List	   *lines;
	int			next_line;
	Size		batch_bytes;
	StringInfoData half_move;	/* see undo_sql_begin_move(); else empty */
};

/* The script reaches its server by way of the client, which must not change it. */
static void
check_encoding(const char *line, int length)
{
	const char *converted = pg_server_to_client(line, length);

	if (converted != line && strcmp(pg_client_to_server(converted, strlen(converted)), line) != 0)
		ereport(ERROR,
				errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
				errmsg("the script has characters that client encoding \"%s\" would turn into others",
					   pg_get_client_encoding_name()),
				errhint("Make the script with client_encoding set to %s.", GetDatabaseEncodingName()));
}

static void
add_line(UndoScript *script, const char *line)
{
	int			length = strlen(line);
	MemoryContext caller;

	check_encoding(line, length);
	caller = MemoryContextSwitchTo(script->line_context);
	script->lines = lappend(script->lines, memcpy(palloc(length + 1), line, length + 1));
	script->batch_bytes += length;
	MemoryContextSwitchTo(caller);
}

static void
add_lines(UndoScript *script, List *lines)
{
	ListCell   *cell;

	foreach(cell, lines)
		add_line(script, strVal(lfirst(cell)));
}

static void
add_block(UndoScript *script, const char *comment, const char *body)
{
	add_line(script, psprintf("-- %s\n%s", comment, undo_sql_block(body)));
}

static void
add_setting(UndoScript *script, const char *name, const char *value)
{
	StringInfo	line = makeStringInfo();

	appendStringInfo(line, "SET LOCAL %s = ", name);
	literal_write(line, value, strlen(value));
	appendStringInfoChar(line, ';');
	add_line(script, line->data);
}

/* A TypeVisitor that sets *arg if reading the text of a value can give a different one. */
static bool
find_inexact_text(Form_pg_type type, AttrNumber field, void *arg)
{
	*(bool *) arg |= type->oid == TSQUERYOID || type->oid == XMLOID;
	return true;
}

/* By itself, an xml value is written as it is stored. */
static bool
changes_as_text(Oid type)
{
	bool		result = false;

	if (type != XMLOID)
		type_parts_walk(type, find_inexact_text, &result);
	return result;
}

static void
warn_of_text(const UndoTable *table)
{
	for (int i = 0; i < table->desc->ncolumns; i++)
	{
		const Column *column = &table->desc->columns[i];

		if (column_is_insertable(column) && (table->inserts || bms_is_member(i + 1, table->updated)) &&
			changes_as_text(column->type.oid))
			ereport(WARNING,
					errcode(ERRCODE_WARNING),
					errmsg("the script may alter values of column %s of table %s",
						   column->sql_name, table->desc->sql_name),
					errdetail("Written as text, a tsquery can be regrouped, and xml inside another type can lose its declaration."),
					errhint("slotctl.flashback() restores values exactly."));
	}
}

static void
add_opening(UndoScript *script)
{
	Undo	   *undo = script->undo;
	bool		checks_rows = undo->request.on_conflict != CONFLICT_ERROR;
	UndoTriggers *triggers = script->triggers;
	bool		needs_locks = checks_rows || triggers->constraints != NIL;

	add_line(script, "BEGIN;");

	/*
	 * The checks must see what others committed while we waited for the
	 * locks.
	 */
	if (needs_locks)
		add_line(script, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;");

	add_setting(script, "client_encoding", pg_get_client_encoding_name());
	add_setting(script, "array_nulls", "on");
	add_setting(script, "extra_float_digits", "3");
	add_setting(script, "lc_monetary", locale_monetary);
	add_setting(script, "row_security", "off");
	add_setting(script, "xmloption", "content");
	if (triggers->replica_table != NULL)
		add_setting(script, "session_replication_role", "replica");
	if (undo->tables == NIL)
		return;

	add_block(script, "Put pg_catalog first on the search path.",
			  "BEGIN PERFORM pg_catalog.set_config('search_path', pg_catalog.rtrim(\n"
			  "  pg_catalog.concat('pg_catalog, ', pg_catalog.current_setting('search_path')), ', '), true); END");
	add_block(script, "Lock out other writers, backing off before any deadlock.",
			  undo_lock_block(triggers->locked_tables, needs_locks));
	add_lines(script, triggers->before);
	if (checks_rows)
		add_line(script, "CREATE TABLE " UNDO_CONFLICTS_TABLE
				 " (group_id bigint, row_id bigint, PRIMARY KEY (group_id, row_id));");
}

static void
add_conflict_count(UndoScript *script)
{
	add_line(script,
			 undo_sql_block(psprintf("DECLARE n bigint := count(*) FROM " UNDO_CONFLICTS_TABLE "; BEGIN\n"
									 "  IF n > 0 THEN RAISE NOTICE '%s %% %% in conflict', n, CASE n WHEN 1 THEN 'row' ELSE 'rows' END; END IF; END",
									 script->undo->request.on_conflict == CONFLICT_SKIP ? "skipped" : "overwrote")));
}

static void
add_closing(UndoScript *script)
{
	ListCell   *cell;

	foreach(cell, undo_triggers_checks(script->triggers))
	{
		const ConstraintCheck *check = lfirst(cell);
		StringInfo	body = makeStringInfo();

		appendStringInfo(body, "BEGIN IF EXISTS (\n  %s\n  ) THEN ", check->query);
		undo_sql_raise(body, check->sqlstate, psprintf("the %s would violate %s", script->undo->verb, check->name),
					   check->detail, CONSTRAINT_CHECK_HINT);
		appendStringInfoString(body, "; END IF; END");
		add_line(script, undo_sql_block(body->data));
	}

	add_lines(script, script->triggers->after);
	if (script->undo->request.on_conflict != CONFLICT_ERROR && script->undo->tables != NIL)
	{
		add_conflict_count(script);
		add_line(script, "DROP TABLE " UNDO_CONFLICTS_TABLE ";");
	}
	add_line(script, "COMMIT;");
	script->is_finished = true;
}

/* Add what a step of PASS_SCRIPT completes.  NULL stands for the end of the pass. */
static void
add_step(UndoScript *script, UndoStep *step)
{
	Undo	   *undo = script->undo;
	bool		ends_move = step != NULL && step->moved_from != NULL;

	if (script->half_move.len > 0)
		add_line(script, undo_sql_end_move(&script->half_move, undo, ends_move ? step : NULL));

	if (step == NULL)
		add_closing(script);
	else if (undo_keeps_ignored(step))
		undo_sql_begin_move(&script->half_move, undo, step);
	else if (!ends_move)
		add_line(script, undo_sql_step(undo, step));
}

static void
add_batch(UndoScript *script)
{
	Undo	   *undo = script->undo;
	MemoryContext caller = MemoryContextSwitchTo(undo->step_context);
	int			level = push_writing_settings();

	MemoryContextReset(script->line_context);
	script->lines = NIL;
	script->next_line = 0;
	script->batch_bytes = 0;

	while (script->batch_bytes < BATCH_BYTES && !script->is_finished)
	{
		UndoStep   *step = undo_next(undo);
		const char *line;

		if (undo->pass != PASS_CHECK)
			add_step(script, step);
		else if (step == NULL)
			undo_begin_pass(undo, PASS_SCRIPT);
		else if ((line = undo_sql_check(undo, step)) != NULL)
			add_line(script, line);
	}
	AtEOXact_GUC(true, level);
	MemoryContextSwitchTo(caller);
}

/* Read the changes for a script, as undo_open() does, and with the same lifetime. */
UndoScript *
undo_script_open(const UndoRequest *request)
{
	Undo	   *undo = undo_open(request);
	MemoryContext caller = MemoryContextSwitchTo(undo->context);
	UndoScript *script = palloc0(sizeof(UndoScript));
	ListCell   *cell;

	script->undo = undo;
	script->line_context = AllocSetContextCreate(undo->context, "pg_slotctl script", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&script->half_move);
	script->triggers = undo_triggers_create(undo);
	foreach(cell, undo->tables)
		warn_of_text(lfirst(cell));
	add_opening(script);

	/* The first check must already name its row's group. */
	MemoryContextSwitchTo(undo->step_context);
	if (request->on_conflict != CONFLICT_ERROR && undo->moves_keys)
	{
		undo_begin_pass(undo, PASS_CHECK);
		while (undo_next(undo) != NULL)
			continue;
	}
	undo_begin_pass(undo, request->on_conflict == CONFLICT_ERROR ? PASS_SCRIPT : PASS_CHECK);
	MemoryContextSwitchTo(caller);
	return script;
}

/* The next statement, which is valid until the next call; NULL at the end. */
const char *
undo_script_next(UndoScript *script)
{
	if (script->next_line == list_length(script->lines))
	{
		if (script->is_finished)
			return NULL;
		add_batch(script);
	}
	return list_nth(script->lines, script->next_line++);
}

/* Release a script, whether or not it has been read to its end. */
void
undo_script_close(UndoScript *script)
{
	undo_close(script->undo);
}
