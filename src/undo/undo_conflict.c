/*
 * undo_conflict.c
 *	  Describing conflicts, in messages and as rows.
 *
 * A row is named by its key, or by all of its compared values if it has none.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "base/append.h"
#include "base/compat.h"
#include "deparse/row_json.h"
#include "undo/undo_access.h"
#include "undo/undo_conflict.h"

/* An error has a line for at most this many columns. */
#define MAX_LINES 10

static void
append_value(StringInfo out, Column *column, NullableDatum value)
{
	ValueRoom	room;
	ValueText	text = value.isnull ? (ValueText) {"null", 4} : value_text_in(&column->type, value.value, &room);

	if (text.length <= UNDO_SHOWN_BYTES)
		append_bytes(out, text.data, text.length);
	else
	{
		append_bytes(out, text.data, pg_mbcliplen(text.data, text.length, UNDO_SHOWN_BYTES));
		append_constant(out, "...");
	}
}

static char *
show_value(Column *column, NullableDatum value)
{
	StringInfoData out;

	initStringInfo(&out);
	append_value(&out, column, value);
	return pnstrdup(out.data, out.len);
}

/* Append the names of some columns, with commas between them. */
void
undo_append_names(StringInfo out, const TableDesc *table, const bool *columns)
{
	int			start = out->len;

	for (int i = 0; i < table->ncolumns; i++)
	{
		if (!columns[i])
			continue;
		if (out->len > start)
			append_constant(out, ", ");
		append_bytes(out, table->columns[i].sql_name, table->columns[i].sql_name_length);
	}
}

/* Append the values of some columns, as "(a, b)=(1, 2)". */
void
undo_append_values(StringInfo out, const TableDesc *table, const RowImage *image, const bool *columns)
{
	bool		any = false;

	append_constant(out, "(");
	undo_append_names(out, table, columns);
	append_constant(out, ")=(");
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (!columns[i])
			continue;
		if (any)
			append_constant(out, ", ");
		append_value(out, &table->columns[i], row_image_value(image, i));
		any = true;
	}
	appendStringInfoCharMacro(out, ')');	/* which also terminates it */
}

/* The columns that name the row in a version of the step. */
static const bool *
naming_columns(const UndoStep *step, const RowImage *image)
{
	const TableDesc *table = step->table->desc;
	bool	   *columns = palloc(table->ncolumns * sizeof(bool));

	for (int i = 0; i < table->ncolumns; i++)
	{
		columns[i] = undo_is_key_column(&table->columns[i]);
		if (columns[i] && !image->known[i])
			return image->known;
	}
	return OidIsValid(table->key_index) ? columns : image->known;
}

/* Append the values that name the row in a version of the step, in the same form. */
void
undo_append_row(StringInfo out, const UndoStep *step, const RowImage *version)
{
	undo_append_values(out, step->table->desc, version, naming_columns(step, version));
}

static const RowImage *
named_version(const UndoConflict *conflict)
{
	return conflict->kind == ROW_IN_THE_WAY || conflict->step->kind == DML_INSERT ?
		&conflict->step->to : &conflict->step->from;
}

static char *
show_row(const UndoConflict *conflict)
{
	StringInfoData out;

	initStringInfo(&out);
	undo_append_row(&out, conflict->step, named_version(conflict));
	return out.data;
}

static char *
describe_conflict(const UndoConflict *conflict)
{
	const UndoStep *step = conflict->step;
	const char *row = show_row(conflict);
	const char *writer = psprintf("transaction %u at %X/%X", step->change->xid,
								  LSN_FORMAT_ARGS(step->change->lsn));
	Column	   *column = conflict->column >= 0 ? &step->table->desc->columns[conflict->column] : NULL;

	if (column != NULL)
		return psprintf("In row %s, %s left column %s as (%s), but %s (%s).", row, writer, column->sql_name,
						show_value(column, row_image_value(&step->from, conflict->column)),
						conflict->kind == ROW_CHANGED ? "it is now" :
						psprintf("transaction %u then set it to", conflict->later_xid),
						show_value(column, conflict->found));

	switch (conflict->kind)
	{
		case ROW_AMBIGUOUS:
			return psprintf("Several rows could be the row %s that %s wrote.", row, writer);
		case ROW_REPLACED:
			return psprintf("After %s wrote row %s, transaction %u gave its key to another row.",
							writer, row, conflict->later_xid);
		case ROW_IN_THE_WAY:
			return psprintf("Another row has the key %s that %s gave up.", row, writer);
		default:
			return psprintf(step->by_key ? "Row %s, which %s wrote, is gone." :
							"Row %s, which %s wrote, has been changed or deleted.", row, writer);
	}
}

/* The detail of an error about a list of one step's UndoConflicts. */
char *
undo_conflict_detail(List *conflicts)
{
	StringInfoData detail;

	initStringInfo(&detail);
	for (int i = 0; i < Min(list_length(conflicts), MAX_LINES); i++)
		appendStringInfo(&detail, "%s%s", i > 0 ? "\n" : "", describe_conflict(list_nth(conflicts, i)));
	return detail.data;
}

/* Raise that error. */
void
undo_conflict_raise(List *conflicts)
{
	const UndoConflict *first = linitial(conflicts);

	ereport(ERROR,
			errcode(first->kind == ROW_AMBIGUOUS ? ERRCODE_CARDINALITY_VIOLATION :
					ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(UNDO_CONFLICT_MESSAGE, "undo", first->step->table->desc->sql_name),
			errdetail_internal("%s", undo_conflict_detail(conflicts)),
			errhint(UNDO_CONFLICT_HINT));
}

static Datum
row_jsonb(const JsonLayout *layout, const RowImage *image, const bool *columns)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);
	row_json_write(&out, layout, image->values, image->isnull, columns);
	SET_VARSIZE(out.data, out.len);
	return PointerGetDatum(out.data);
}

static Datum
value_jsonb(const JsonLayout *layout, const TableDesc *table, int i, NullableDatum value)
{
	RowImage	image;

	row_image_create(&image, table->ncolumns);
	image.values[i] = value.value;
	image.isnull[i] = value.isnull;
	image.known[i] = true;
	return DirectFunctionCall2(jsonb_object_field, row_jsonb(layout, &image, image.known),
							   CStringGetTextDatum(table->columns[i].name));
}

/*
 * Fill in a row of conflicts().  Times are shown in the given zone; otherwise
 * the settings for writing must be in force.
 */
void
undo_conflict_values(const UndoConflict *conflict, pg_tz *zone, Datum *values, bool *isnull)
{
	enum
	{
		SCHEMA_NAME, TABLE_NAME, KEY, COLUMN_NAME, EXPECTED, FOUND, XID
	};
	const UndoStep *step = conflict->step;
	TableDesc  *table = step->table->desc;
	const JsonLayout *layout = row_json_layout(table, zone);
	const RowImage *version = named_version(conflict);
	int			i = conflict->column;

	memset(isnull, false, CONFLICT_COLUMNS * sizeof(bool));
	values[SCHEMA_NAME] = CStringGetTextDatum(table->schema_name);
	values[TABLE_NAME] = CStringGetTextDatum(table->table_name);
	values[KEY] = row_jsonb(layout, version, naming_columns(step, version));
	values[XID] = TransactionIdGetDatum(step->change->xid);
	if (i >= 0)
	{
		values[COLUMN_NAME] = CStringGetTextDatum(table->columns[i].name);
		values[EXPECTED] = value_jsonb(layout, table, i, row_image_value(&step->from, i));
		values[FOUND] = value_jsonb(layout, table, i, conflict->found);
		return;
	}

	isnull[COLUMN_NAME] = true;
	isnull[EXPECTED] = conflict->kind == ROW_IN_THE_WAY || conflict->kind == ROW_LINKED;
	isnull[FOUND] = conflict->found_row == NULL;
	if (!isnull[EXPECTED])
		values[EXPECTED] = row_jsonb(layout, &step->from, step->from.known);
	if (!isnull[FOUND])
		values[FOUND] = row_jsonb(layout, conflict->found_row, conflict->found_row->known);
}
