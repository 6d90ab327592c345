/*
 * undo_ignore.c
 *	  The argument ignore_columns.
 *
 * Names are those of today.  A table stands for its partitions and inheritance
 * children too.  A name that applies to nothing is an error, because a typing
 * mistake would otherwise let the undo overwrite the column that was meant.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "undo/undo_ignore.h"

#define NAME_HINT "Write a name as in SQL, as column or table.column, with double quotes where it needs them."

/* The tables that the qualifier of a name stands for. */
static List *
qualified_tables(List *parts, const char *typed)
{
	char	   *schema = list_length(parts) == 3 ? linitial(parts) : NULL;
	Oid			relid = RangeVarGetRelid(makeRangeVar(schema, list_nth(parts, list_length(parts) - 2), -1),
										 NoLock, false);

	if (get_attnum(relid, llast(parts)) <= 0)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" in ignore_columns does not exist", typed),
				errhint(NAME_HINT));
	return find_all_inheritors(relid, NoLock, NULL);
}

/* Returns false if the table has no such column. */
static bool
ignore_column(UndoTable *table, const char *name)
{
	AttrNumber	attnum = get_attnum(table->relid, name);

	if (attnum <= 0)
		return false;
	if (undo_is_key_column(&table->desc->columns[attnum - 1]))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot ignore column %s of table %s",
					   table->desc->columns[attnum - 1].sql_name, table->desc->sql_name),
				errdetail("It is part of the key by which rows are found."),
				errhint("To ignore it in other tables only, write table.column."));

	table->ignored[attnum - 1] = table->has_ignored = true;
	return true;
}

/* Mark the columns that these names stand for in a list of described UndoTables. */
void
undo_ignore_columns(List *tables, List *names)
{
	ListCell   *name_cell;
	ListCell   *cell;

	foreach(name_cell, names)
	{
		const char *typed = lfirst(name_cell);
		List	   *parts;
		List	   *relids = NIL;
		bool		applies = false;

		CHECK_FOR_INTERRUPTS();
		if (!SplitIdentifierString(pstrdup(typed), '.', &parts) || parts == NIL || list_length(parts) > 3)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_NAME),
					errmsg("invalid column name \"%s\" in ignore_columns", typed),
					errhint(NAME_HINT));
		if (list_length(parts) > 1)
			relids = qualified_tables(parts, typed);

		foreach(cell, tables)
		{
			UndoTable  *table = lfirst(cell);

			if (relids == NIL || list_member_oid(relids, table->relid))
				applies |= ignore_column(table, llast(parts));
		}

		if (!applies && relids == NIL && tables != NIL)
			ereport(ERROR,
					errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" in ignore_columns does not exist in any table that the undo writes to",
						   typed),
					errhint(NAME_HINT));
	}
}

/*
 * A row that is moved back to another partition keeps what it has in ignored
 * columns.  Returns the column of step->moved_from that gives its value to column
 * i of the inserted row, or -1 if that gets its old value.
 */
int
undo_ignore_source(const UndoStep *step, int i)
{
	const UndoTable *source = step->moved_from;
	const Column *column = &step->table->desc->columns[i];

	if (!step->table->ignored[i] || !column_is_insertable(column))
		return -1;

	for (int j = 0; j < source->desc->ncolumns; j++)
	{
		const Column *other = &source->desc->columns[j];

		/* A partition that has been detached since may differ. */
		if (source->ignored[j] && column_is_insertable(other) && strcmp(other->name, column->name) == 0 &&
			other->type.oid == column->type.oid && other->typmod == column->typmod)
			return j;
	}
	return -1;
}
