/*
 * deparse_dml.c
 *	  SQL that inserts, updates or deletes exactly one row.
 *
 * A statement names its table with ONLY, and finds its row by the key or else
 * by picking one ctid.  Where the values at hand cannot tell which of several
 * rows is meant, it fails when it runs.  Names are quoted and values are
 * literals, so neither can turn into SQL, and no literal spans lines.
 *
 * Statements assume that pg_catalog comes first on the search path.  Even so,
 * an operator in a later schema wins if it fits the operand types better than
 * the built-in one.  With qualifies_operators, every operator to which that
 * could happen is written with its schema.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "base/append.h"
#include "base/compat.h"
#include "deparse/deparse_dml.h"
#include "deparse/value_text.h"

#define IS_OWN_ROW "age(xmin) <= 0"

/* Allocate a statement that mentions no column yet. */
DmlStatement *
dml_create(DmlKind kind, const TableDesc *table)
{
	DmlStatement *statement = palloc0(sizeof(DmlStatement) + 2 * table->ncolumns * sizeof(ValueText *));

	statement->kind = kind;
	statement->table = table;
	statement->match = (const ValueText **) (statement + 1);
	statement->assign = statement->match + table->ncolumns;
	return statement;
}

static inline void
write_name(StringInfo out, const Column *column)
{
	append_bytes(out, column->sql_name, column->sql_name_length);
}

static inline void
write_plain_literal(StringInfo out, const ValueText *value)
{
	char	   *next;

	make_room(out, value->length + 2);
	next = out->data + out->len;
	out->len += value->length + 2;
	next[0] = next[value->length + 1] = '\'';
	copy_bytes(next + 1, value->data, value->length);
}

/* Write a value where its type follows from the context. */
static void
write_value(StringInfo out, const Column *column, const ValueText *value)
{
	if (value->data == NULL)
	{
		append_constant(out, "NULL");
		return;
	}

	switch (column->type.oid)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
			append_bytes(out, value->data, value->length);
			break;
		case XMLOID:
			/* A plain literal would be read according to xmloption. */
			append_constant(out, "XMLPARSE(CONTENT ");
			literal_write(out, value->data, value->length);
			appendStringInfoChar(out, ')');
			break;
		default:
			if (value->is_plain)
				write_plain_literal(out, value);
			else
				literal_write(out, value->data, value->length);
			break;
	}
}

static bool
is_zero(const ValueText *value)
{
	return (value->length == 1 && value->data[0] == '0') ||
		(value->length == 2 && memcmp(value->data, "-0", 2) == 0);
}

/* A cast to text can be any code of the type's owner; format() uses none. */
static void
write_output_condition(StringInfo out, const Column *column, const ValueText *value)
{
	if (value->length == 0)
		appendStringInfo(out, "%s IS NOT NULL AND ", column->sql_name);
	appendStringInfo(out, "pg_catalog.format('%%s', %s) = pg_catalog.format('%%s', ", column->sql_name);
	write_value(out, column, value);
	appendStringInfo(out, "::%s)%s", column->sql_type, column->loose_collation ? " COLLATE \"C\"" : "");
}

/* Does pg_catalog have an equality operator for exactly the column's type? */
static bool
has_own_equality(const Column *column)
{
	Oid			type = column->type.oid;

	return !column->is_domain && type < FirstNormalObjectId && type != VARCHAROID && type != CIDROID;
}

/* Write a condition that holds for this value and for no other. */
static void
write_exact_condition(StringInfo out, const Column *column, const ValueText *value, bool qualify)
{
	Comparison	comparison = column->comparison;

	if (value->data == NULL)
	{
		/* IS NULL also holds for a composite whose fields all are. */
		write_name(out, column);
		appendStringInfoString(out, column->type.is_composite ?
							   " IS NOT DISTINCT FROM NULL" : " IS NULL");
		return;
	}

	if (comparison == COMPARE_FLOAT)
		comparison = is_zero(value) ? COMPARE_TEXT : COMPARE_EQUAL;

	if (comparison == COMPARE_OUTPUT)
	{
		write_output_condition(out, column, value);
		return;
	}

	write_name(out, column);
	if (comparison == COMPARE_EQUAL)
	{
		if (qualify && !has_own_equality(column))
			append_constant(out, " OPERATOR(pg_catalog.=) ");
		else
			append_constant(out, " = ");
		write_value(out, column, value);
		return;
	}

	append_constant(out, "::text = ");
	literal_write(out, value->data, value->length);
}

/*
 * Write a condition on a column of the key that its index can serve.  The key's
 * equality can be looser than ours, as for citext, so a guarded statement that
 * replaces the value compares it exactly as well.
 */
static void
write_key_condition(StringInfo out, const DmlStatement *statement, int i)
{
	const Column *column = &statement->table->columns[i];
	const ValueText *value = statement->match[i];
	bool		qualify = statement->qualifies_operators;

	if (column->comparison == COMPARE_EQUAL || column->key_operator == NULL || value->data == NULL)
	{
		write_exact_condition(out, column, value, qualify);
		return;
	}

	write_name(out, column);
	if (column->is_domain)
		appendStringInfo(out, "::%s", column->sql_type);
	appendStringInfo(out, qualify && strchr(column->key_operator, '(') == NULL ?
					 " OPERATOR(pg_catalog.%s) " : " %s ", column->key_operator);
	write_value(out, column, value);
	appendStringInfo(out, "::%s", column->sql_type);

	if (statement->is_guarded && (statement->kind == DML_DELETE || statement->assign[i] != NULL))
	{
		append_constant(out, " AND ");
		write_exact_condition(out, column, value, qualify);
	}
}

static bool
matches_key(const DmlStatement *statement)
{
	const TableDesc *table = statement->table;

	for (int i = 0; i < table->ncolumns; i++)
	{
		if (table->columns[i].in_key && statement->match[i] == NULL)
			return false;
	}
	return table->has_key;
}

/* Write a condition for each value.  "any" says whether WHERE has been written. */
static void
write_conditions(StringInfo out, const DmlStatement *statement, const ValueText **values,
				 bool by_key, bool any)
{
	for (int i = 0; i < statement->table->ncolumns; i++)
	{
		const Column *column = &statement->table->columns[i];

		if (values[i] == NULL)
			continue;

		if (any)
			append_constant(out, " AND ");
		else
			append_constant(out, " WHERE ");
		any = true;
		if (by_key && column->in_key)
			write_key_condition(out, statement, i);
		else
			write_exact_condition(out, column, values[i], statement->qualifies_operators);
	}
}

/* Write a subquery for the ctid of a row with these values that passes the filter. */
static void
write_lookup(StringInfo out, const DmlStatement *statement, const char *filter,
			 const ValueText **values, bool takes_any)
{
	appendStringInfo(out, "(SELECT ctid FROM ONLY %s", statement->table->sql_name);
	if (filter != NULL)
		appendStringInfo(out, " WHERE %s", filter);
	write_conditions(out, statement, values, false, filter != NULL);

	/* With no LIMIT, a second matching row is an error. */
	appendStringInfoString(out, takes_any ? " LIMIT 1)" : ")");
}

/* Append the WHERE clause that selects the statement's row, with a space before it. */
void
dml_deparse_where(StringInfo out, const DmlStatement *statement)
{
	const RowAddress *address = &statement->address;
	bool		has_address = address->file_number == statement->table->file_number;
	bool		has_choices = has_address || statement->preferred != NULL ||
	statement->search == SEARCH_OWN_ROWS_FIRST;
	const char *filter = statement->search == SEARCH_OWN_ROWS ? IS_OWN_ROW :
	statement->search == SEARCH_UNWRITTEN_ROWS ? "NOT " IS_OWN_ROW : NULL;

	if (matches_key(statement))
	{
		write_conditions(out, statement, statement->match, true, false);
		return;
	}

	append_constant(out, " WHERE ctid = ");
	if (has_choices)
		append_constant(out, "coalesce(");
	if (has_address)
	{
		write_lookup(out, statement,
					 psprintf("ctid = '(%u,%u)' AND xmin = '%u'",
							  BlockIdGetBlockNumber(&address->tid.ip_blkid), address->tid.ip_posid,
							  address->xmin),
					 statement->match, false);
		append_constant(out, ", ");
	}
	if (statement->preferred != NULL)
	{
		write_lookup(out, statement, filter, statement->preferred, true);
		append_constant(out, ", ");
	}
	if (statement->search == SEARCH_OWN_ROWS_FIRST)
	{
		write_lookup(out, statement, IS_OWN_ROW, statement->match, statement->matches_all);
		append_constant(out, ", ");
	}

	if (statement->search == SEARCH_NOWHERE)
		append_constant(out, "NULL");
	else
		write_lookup(out, statement,
					 statement->search == SEARCH_OTHER_WRITERS && has_address ?
					 psprintf("xmin <> '%u'", address->xmin) : filter,
					 statement->match, statement->matches_all);
	if (has_choices)
		append_constant(out, ")");
}

/*
 * Write an INSERT up to its values, for the assigned columns or for all.
 * Returns false, having written just the table, if there is no such column.
 */
static bool
write_insert_head(StringInfo out, const DmlStatement *statement, bool all)
{
	const TableDesc *table = statement->table;
	bool		overriding = false;
	bool		any = false;

	append_constant(out, "INSERT INTO ");
	append_bytes(out, table->sql_name, table->sql_name_length);

	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		if (!column_is_insertable(column) || (!all && statement->assign[i] == NULL))
			continue;
		append_bytes(out, any ? ", " : " (", 2);
		write_name(out, column);
		overriding |= column->is_identity;
		any = true;
	}

	if (any)
		appendStringInfoCharMacro(out, ')');
	if (overriding)
		append_constant(out, " OVERRIDING SYSTEM VALUE");
	return any;
}

static void
write_insert(StringInfo out, const DmlStatement *statement)
{
	const TableDesc *table = statement->table;
	bool		any = false;

	if (!write_insert_head(out, statement, false))
	{
		append_constant(out, " DEFAULT VALUES");
		return;
	}

	append_constant(out, " VALUES (");
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (statement->assign[i] == NULL || !column_is_insertable(&table->columns[i]))
			continue;
		if (any)
			append_constant(out, ", ");
		if (statement->expressions != NULL && statement->expressions[i] != NULL)
			appendStringInfoString(out, statement->expressions[i]);
		else
			write_value(out, &table->columns[i], statement->assign[i]);
		any = true;
	}
	appendStringInfoCharMacro(out, ')');
}

static void
write_delete(StringInfo out, const DmlStatement *statement)
{
	append_constant(out, "DELETE FROM ONLY ");
	append_bytes(out, statement->table->sql_name, statement->table->sql_name_length);
	dml_deparse_where(out, statement);
}

/* Update a row by deleting it and inserting it again. */
static void
write_replacement(StringInfo out, const DmlStatement *statement)
{
	const TableDesc *table = statement->table;
	const char *separator = " ";

	append_constant(out, "WITH gone AS (");
	write_delete(out, statement);
	append_constant(out, " RETURNING *) ");
	(void) write_insert_head(out, statement, true);
	append_constant(out, " SELECT");

	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		if (!column_is_insertable(column))
			continue;
		appendStringInfoString(out, separator);
		separator = ", ";
		if (statement->assign[i] != NULL)
			write_value(out, column, statement->assign[i]);
		else
			write_name(out, column);
	}
	append_constant(out, " FROM gone");
}

/*
 * A column that SET can name.  NULL if there is none, or if the statement
 * assigns to an identity column, which only INSERT can override.
 */
static const Column *
settable_column(const DmlStatement *statement)
{
	const Column *result = NULL;

	for (int i = 0; i < statement->table->ncolumns; i++)
	{
		const Column *column = &statement->table->columns[i];

		if (column->is_identity && statement->assign[i] != NULL)
			return NULL;
		if (result == NULL && column_is_insertable(column) && !column->is_identity)
			result = column;
	}
	return result;
}

static void
write_update(StringInfo out, const DmlStatement *statement)
{
	const TableDesc *table = statement->table;
	const Column *settable = settable_column(statement);
	bool		any = false;

	if (settable == NULL)
	{
		write_replacement(out, statement);
		return;
	}

	append_constant(out, "UPDATE ONLY ");
	append_bytes(out, table->sql_name, table->sql_name_length);
	append_constant(out, " SET ");

	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		if (statement->assign[i] == NULL || !column_is_insertable(column))
			continue;
		if (any)
			append_constant(out, ", ");
		write_name(out, column);
		append_constant(out, " = ");
		write_value(out, column, statement->assign[i]);
		any = true;
	}

	if (!any)
		appendStringInfo(out, "%s = %s", settable->sql_name, settable->sql_name);
	dml_deparse_where(out, statement);
}

/* Append a statement's SQL, with its semicolon. */
void
dml_deparse(StringInfo out, const DmlStatement *statement)
{
	switch (statement->kind)
	{
		case DML_INSERT:
			write_insert(out, statement);
			break;
		case DML_UPDATE:
			write_update(out, statement);
			break;
		case DML_DELETE:
			write_delete(out, statement);
			break;
	}
	appendStringInfoCharMacro(out, ';');	/* which also terminates it */
}
