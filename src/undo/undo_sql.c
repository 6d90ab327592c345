/*
 * undo_sql.c
 *	  The SQL for one step of an undo.
 *
 * Any statement that could touch other than one row is wrapped in a block that
 * then raises an error.  The settings for writing must be in force.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/append.h"
#include "undo/undo_conflict.h"
#include "undo/undo_ignore.h"
#include "undo/undo_rows.h"
#include "undo/undo_sql.h"

/* A DO statement, quoted with a tag that its body does not hold. */
char *
undo_sql_block(const char *body)
{
	const char *tag = "$undo$";
	StringInfoData line;

	for (int i = 1; strstr(body, tag) != NULL; i++)
	{
		CHECK_FOR_INTERRUPTS();
		tag = psprintf("$undo%d$", i);
	}

	initStringInfo(&line);
	append_constant(&line, "DO ");
	append_bytes(&line, tag, strlen(tag));
	append_constant(&line, " #variable_conflict use_column ");
	append_bytes(&line, body, strlen(body));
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

/* Append a RAISE statement, less its semicolon.  It ends with the detail. */
void
undo_sql_raise(StringInfo out, int sqlstate, const char *message, const char *detail, const char *hint)
{
	append_option(out, "RAISE SQLSTATE ", unpack_sql_state(sqlstate));
	append_option(out, " USING MESSAGE = ", message);
	if (hint != NULL)
		append_option(out, ", HINT = ", hint);
	append_option(out, ", DETAIL = ", detail);
}

static const ValueText *
print_value(const UndoStep *step, const RowImage *image, int i)
{
	ValueText  *text = palloc0(sizeof(ValueText));

	if (!image->isnull[i])
		*text = value_text(&step->table->desc->columns[i].type, image->values[i]);
	return text;
}

/* A statement that finds the step's row, and compares its values if "guarded". */
static DmlStatement *
make_statement(const UndoStep *step, bool guarded)
{
	const TableDesc *table = step->table->desc;
	DmlStatement *statement = dml_create(step->kind, table);

	statement->qualifies_operators = true;
	statement->is_guarded = guarded && !step->is_remainder;
	statement->matches_all = step->matches_all;
	statement->address = step->address;
	statement->search = step->search;
	if (step->by_key && !table->has_key)
		statement->preferred = palloc0(table->ncolumns * sizeof(ValueText *));

	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		if ((guarded && step->compared[i]) || (step->by_key && undo_is_key_column(column)))
			statement->match[i] = print_value(step, &step->from, i);
		if (statement->preferred != NULL && step->from.known[i] && !column->is_generated)
			statement->preferred[i] = print_value(step, &step->from, i);
		if (step->assigned[i])
			statement->assign[i] = print_value(step, &step->to, i);
	}
	return statement;
}

static void
append_exists(StringInfo out, const DmlStatement *statement)
{
	appendStringInfo(out, "EXISTS (SELECT FROM ONLY %s", statement->table->sql_name);
	dml_deparse_where(out, statement);
	appendStringInfoChar(out, ')');
}

/*
 * A statement that records a step of PASS_CHECK if it has a conflict when the
 * script runs.  NULL if it cannot have one.
 */
char *
undo_sql_check(Undo *undo, const UndoStep *step)
{
	StringInfoData sql;

	if (step->conflicts == NIL && step->present == NULL && step->absent == NULL)
		return NULL;

	initStringInfo(&sql);
	appendStringInfo(&sql, "INSERT INTO " UNDO_CONFLICTS_TABLE " SELECT %lld, %lld",
					 (long long) undo_rows_group(undo, step->row_id), (long long) step->row_id);
	if (step->conflicts == NIL && step->present != NULL)
	{
		appendStringInfoString(&sql, " WHERE NOT ");
		append_exists(&sql, make_statement(step->present, true));
	}
	if (step->conflicts == NIL && step->absent != NULL)
	{
		appendStringInfoString(&sql, step->present != NULL ? " OR " : " WHERE ");
		append_exists(&sql, make_statement(step->absent, false));
	}
	appendStringInfoString(&sql, " ON CONFLICT DO NOTHING;");
	return sql.data;
}

/* Append a RAISE that names the row and its expected values, and looks up those it has. */
static void
append_conflict(StringInfo out, const Undo *undo, const UndoStep *step)
{
	const TableDesc *table = step->table->desc;
	const char *message = psprintf(UNDO_CONFLICT_MESSAGE, undo->verb, table->sql_name);
	const char *change = psprintf("%s transaction %u at %X/%X", undo->request.is_redo ? "before" : "after",
								  step->change->xid, LSN_FORMAT_ARGS(step->change->lsn));
	const char *separator = "";

	if (step->conflicts != NIL || !step->by_key)
	{
		undo_sql_raise(out, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message,
					   step->conflicts != NIL ? undo_conflict_detail(step->conflicts) :
					   psprintf("No row has %s, as one had %s.", undo_describe_row(step), change), NULL);
		return;
	}

	undo_sql_raise(out, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message,
				   psprintf("Row %s had %s %s, but now ", undo_describe_row(step),
							undo_describe_values(step, step->compared), change), NULL);
	appendStringInfoString(out, " || coalesce((SELECT 'has ' || pg_catalog.format('%s.', ROW(");
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (!step->compared[i])
			continue;
		appendStringInfo(out, "%s%s", separator, table->columns[i].sql_name);
		separator = ", ";
	}
	appendStringInfo(out, ")) FROM ONLY %s", table->sql_name);
	dml_deparse_where(out, make_statement(step, false));
	appendStringInfoString(out, "), 'is gone.')");
}

/* Append a statement that inserts the row which an update step should have found. */
static void
append_reinsertion(StringInfo out, const UndoStep *step)
{
	DmlStatement *statement = dml_create(DML_INSERT, step->table->desc);

	for (int i = 0; i < step->table->desc->ncolumns; i++)
	{
		if (step->to.known[i])
			statement->assign[i] = print_value(step, &step->to, i);
	}
	dml_deparse(out, statement);
}

/* Append the statements of a block that updates or deletes a row. */
static void
append_write(StringInfo out, const Undo *undo, UndoStep *step)
{
	bool		overwrites = undo_overwrites(undo, step);
	bool		is_replaced = undo_row_is_replaced(step);

	if (step->conflicts != NIL && (!overwrites || is_replaced))
	{
		/* With no such row today, an overwrite has nothing to fear. */
		appendStringInfoString(out, "IF ");
		if (overwrites)
			append_exists(out, make_statement(step, false));
		else
			appendStringInfoString(out, "true");
		appendStringInfoString(out, " THEN ");
		append_conflict(out, undo, step);
		appendStringInfoString(out, "; END IF;\n  ");
	}
	step->conflicts = NIL;

	dml_deparse(out, make_statement(step, !overwrites));
	if (overwrites && step->kind == DML_DELETE)
		return;

	append_constant(out, "\n  GET DIAGNOSTICS n = ROW_COUNT; IF n <> 1 THEN ");
	if (overwrites && undo_knows_old_row(step))
		append_reinsertion(out, step);
	else
	{
		append_conflict(out, undo, step);
		append_constant(out, ";");
	}
	appendStringInfoString(out, " END IF;");
}

/* Append a block's start.  Raises an error if the step is certain to fail. */
static void
append_opening(StringInfo out, Undo *undo, const UndoStep *step)
{
	if (step->conflicts != NIL && undo->request.on_conflict == CONFLICT_ERROR)
		undo_conflict_raise(step->conflicts);

	append_constant(out, "DECLARE n bigint; ");
	if (undo_keeps_ignored(step))
		append_constant(out, "moved record; ");
	append_constant(out, "BEGIN\n  ");
	if (undo->request.on_conflict == CONFLICT_SKIP)
		appendStringInfo(out, "IF EXISTS (SELECT FROM " UNDO_CONFLICTS_TABLE " WHERE group_id = %lld) THEN RETURN; END IF;\n  ",
						 (long long) undo_rows_group(undo, step->row_id));
}

/* The statement for a step.  Raises an error if it is certain to fail. */
char *
undo_sql_step(Undo *undo, UndoStep *step)
{
	StringInfoData sql;

	initStringInfo(&sql);
	if (step->kind == DML_INSERT && step->conflicts == NIL && undo->request.on_conflict != CONFLICT_SKIP)
	{
		dml_deparse(&sql, make_statement(step, false));
		return sql.data;
	}

	append_opening(&sql, undo, step);
	if (step->kind == DML_INSERT)
		dml_deparse(&sql, make_statement(step, false));
	else
		append_write(&sql, undo, step);
	appendStringInfoString(&sql, " END");
	return undo_sql_block(sql.data);
}

/*
 * Where undo_keeps_ignored(), both halves of a move share a block, so that a
 * variable can carry the values over.  This starts it in an empty buffer.
 */
void
undo_sql_begin_move(StringInfo block, Undo *undo, UndoStep *step)
{
	const TableDesc *table = step->table->desc;
	const char *separator = "SELECT ";

	append_opening(block, undo, step);
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (!step->table->ignored[i])
			continue;
		appendStringInfo(block, "%s%s AS c%d", separator, table->columns[i].sql_name, i + 1);
		separator = ", ";
	}
	appendStringInfo(block, " INTO moved FROM ONLY %s", table->sql_name);
	dml_deparse_where(block, make_statement(step, !undo_overwrites(undo, step)));
	append_constant(block, ";\n  ");
	append_write(block, undo, step);
}

/* Returns the whole statement, and empties the buffer.  "step" is NULL if no second half came. */
char *
undo_sql_end_move(StringInfo block, const Undo *undo, const UndoStep *step)
{
	char	   *result;

	if (step != NULL)
	{
		DmlStatement *statement = make_statement(step, false);

		statement->expressions = palloc0(step->table->desc->ncolumns * sizeof(char *));
		for (int i = 0; i < step->table->desc->ncolumns; i++)
		{
			static const ValueText null = {0};
			int			source = undo_ignore_source(step, i);

			if (source < 0)
				continue;
			statement->assign[i] = &null;
			statement->expressions[i] = psprintf("moved.c%d", source + 1);
		}

		/* An overwrite may have had nothing to delete. */
		append_constant(block, "\n  ");
		if (undo->request.on_conflict == CONFLICT_OVERWRITE)
		{
			append_constant(block, "IF NOT FOUND THEN ");
			dml_deparse(block, make_statement(step, false));
			append_constant(block, " RETURN; END IF;\n  ");
		}
		dml_deparse(block, statement);
	}
	appendStringInfoString(block, " END");
	result = undo_sql_block(block->data);
	resetStringInfo(block);
	return result;
}
