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

typedef struct PrintedValue
{
	ValueText text;
	ValueRoom	room;
} PrintedValue;

static const ValueText null_text = {0};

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
	append_string(&line, tag);
	append_constant(&line, " #variable_conflict use_column ");
	append_string(&line, body);
	append_constant(&line, " ");
	append_string(&line, tag);
	appendStringInfoChar(&line, ';');
	return line.data;
}

static void
append_option(StringInfo out, const char *name, const char *value)
{
	append_string(out, name);
	literal_write(out, value, strlen(value));
}

/* Append a RAISE statement, less its semicolon.  The detail and the hint may be NULL. */
void
undo_sql_raise(StringInfo out, int sqlstate, const char *message, const char *detail, const char *hint)
{
	append_option(out, "RAISE SQLSTATE ", unpack_sql_state(sqlstate));
	append_option(out, " USING MESSAGE = ", message);
	if (hint != NULL)
		append_option(out, ", HINT = ", hint);
	if (detail != NULL)
		append_option(out, ", DETAIL = ", detail);
}

static const ValueText *
print_value(const UndoStep *step, const RowImage *image, int i)
{
	PrintedValue *printed;

	if (image->isnull[i])
		return &null_text;
	printed = palloc(sizeof(PrintedValue));
	printed->text = value_text_in(&step->table->desc->columns[i].type, image->values[i], &printed->room);
	return &printed->text;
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

/* Append the start of a RAISE for a conflict, up to the detail. */
static void
append_conflict_opening(StringInfo out, const Undo *undo, UndoTable *table)
{
	if (table->conflict_opening == NULL)
	{
		StringInfo	opening = makeStringInfo();

		undo_sql_raise(opening, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
					   psprintf(UNDO_CONFLICT_MESSAGE, undo->verb, table->desc->sql_name), NULL, NULL);
		table->conflict_opening = MemoryContextStrdup(undo->context, opening->data);
	}
	append_string(out, table->conflict_opening);
	append_constant(out, ", DETAIL = ");
}

/* Append the words that say when the row was as the step expects it. */
static void
append_moment(StringInfo out, const Undo *undo, const UndoStep *step)
{
	append_string(out, undo->request.is_redo ? "before" : "after");
	appendStringInfo(out, " transaction %u at %X/%X", step->change->xid, LSN_FORMAT_ARGS(step->change->lsn));
}

/* Append an expression for the end of a sentence about what the row has now. */
static void
append_lookup(StringInfo out, const UndoStep *step)
{
	const TableDesc *table = step->table->desc;

	append_constant(out, "coalesce((SELECT 'has ' || pg_catalog.format('%s.', ROW(");
	undo_append_names(out, table, step->compared);
	append_constant(out, ")) FROM ONLY ");
	append_bytes(out, table->sql_name, table->sql_name_length);
	dml_deparse_where(out, make_statement(step, false));
	append_constant(out, "), 'is gone.')");
}

/* Append a RAISE that names the row and its expected values, and looks up those it has. */
static void
append_conflict(StringInfo out, const Undo *undo, const UndoStep *step)
{
	StringInfoData detail;

	initStringInfo(&detail);
	if (step->conflicts != NIL)
		append_string(&detail, undo_conflict_detail(step->conflicts));
	else if (step->by_key)
	{
		append_constant(&detail, "Row ");
		undo_append_row(&detail, step, &step->from);
		append_constant(&detail, " had ");
		undo_append_values(&detail, step->table->desc, &step->from, step->compared);
		append_constant(&detail, " ");
		append_moment(&detail, undo, step);
		append_constant(&detail, ", but now ");
	}
	else
	{
		append_constant(&detail, "No row has ");
		undo_append_row(&detail, step, &step->from);
		append_constant(&detail, ", as one had ");
		append_moment(&detail, undo, step);
		append_constant(&detail, ".");
	}

	append_conflict_opening(out, undo, step->table);
	literal_write(out, detail.data, detail.len);
	if (step->conflicts == NIL && step->by_key)
	{
		append_constant(out, " || ");
		append_lookup(out, step);
	}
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
			int			source = undo_ignore_source(step, i);

			if (source < 0)
				continue;
			statement->assign[i] = &null_text;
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
