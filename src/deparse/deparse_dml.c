/*
 * deparse_dml.c
 *	  SQL that inserts, updates or deletes exactly one row.
 *
 * A statement names its table with ONLY, and finds its row by the key or else
 * by picking one ctid.  Where the values at hand cannot tell which of several
 * rows is meant, it fails when it runs.  Names are quoted and values are
 * literals, so neither can turn into SQL, and no literal spans lines.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "base/append.h"
#include "base/compat.h"
#include "deparse/deparse_dml.h"
#include "deparse/value_text.h"

/* A statement that mentions no column yet. */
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

/* Write a value where its type follows from the context. */
static void
write_value(StringInfo out, const Column *column, const ValueText *value,
			DmlParameters *parameters)
{
	if (parameters != NULL)
	{
		parameters->types[parameters->count] = column->type.oid;
		parameters->values[parameters->count] = value;
		appendStringInfo(out, "$%d", ++parameters->count);
		return;
	}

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
write_output_condition(StringInfo out, const Column *column, const ValueText *value,
					   DmlParameters *parameters)
{
	if (value->length == 0)
		appendStringInfo(out, "%s IS NOT NULL AND ", column->sql_name);
	appendStringInfo(out, "pg_catalog.format('%%s', %s) = pg_catalog.format('%%s', ", column->sql_name);
	write_value(out, column, value, parameters);
	appendStringInfo(out, "::%s)%s", column->sql_type, column->loose_collation ? " COLLATE \"C\"" : "");
}

/* Write a condition that holds for this value and for no other. */
static void
write_exact_condition(StringInfo out, const Column *column, const ValueText *value,
					  DmlParameters *parameters)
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
		write_output_condition(out, column, value, parameters);
		return;
	}

	write_name(out, column);
	if (comparison == COMPARE_EQUAL)
	{
		append_constant(out, " = ");
		write_value(out, column, value, parameters);
		return;
	}

	append_constant(out, "::text = ");
	if (parameters == NULL)
		literal_write(out, value->data, value->length);
	else
	{
		write_value(out, column, value, parameters);
		append_constant(out, "::text");
	}
}

/* Write a condition on a column of the key that its index can serve. */
static void
write_key_condition(StringInfo out, const Column *column, const ValueText *value,
					DmlParameters *parameters)
{
	if (column->comparison == COMPARE_EQUAL || column->key_operator == NULL ||
		value->data == NULL)
	{
		write_exact_condition(out, column, value, parameters);
		return;
	}

	write_name(out, column);
	if (column->is_domain)
		appendStringInfo(out, "::%s", column->sql_type);
	appendStringInfo(out, " %s ", column->key_operator);
	write_value(out, column, value, parameters);
	appendStringInfo(out, "::%s", column->sql_type);
}

/* Does the statement find its row by the table's key? */
bool
dml_matches_key(const DmlStatement *statement)
{
	const TableDesc *table = statement->table;

	for (int i = 0; i < table->ncolumns; i++)
	{
		if (table->columns[i].in_key && statement->match[i] == NULL)
			return false;
	}
	return table->has_key;
}

/*
 * Might the statement take another row for its own, if that has changed since?
 * It is so where there is no key, and some values are not known.
 */
bool
dml_is_vague(const DmlStatement *statement)
{
	return OidIsValid(statement->address.file_number) && !statement->matches_all &&
		!dml_matches_key(statement);
}

/* Write the conditions on the matched columns, after any written already. */
static void
write_conditions(StringInfo out, const DmlStatement *statement, bool by_key, bool any,
				 DmlParameters *parameters)
{
	for (int i = 0; i < statement->table->ncolumns; i++)
	{
		const Column *column = &statement->table->columns[i];

		if (statement->match[i] == NULL)
			continue;

		if (any)
			append_constant(out, " AND ");
		else
			append_constant(out, " WHERE ");
		any = true;
		if (by_key && column->in_key)
			write_key_condition(out, column, statement->match[i], parameters);
		else
			write_exact_condition(out, column, statement->match[i], parameters);
	}
}

static void
write_system_value(StringInfo out, Oid type, const char *string, DmlParameters *parameters)
{
	Column		column = {.type.oid = type};
	ValueText  *value = palloc(sizeof(ValueText));

	*value = (ValueText)
	{
		string, strlen(string)
	};
	write_value(out, &column, value, parameters);
}

/* Write a subquery for the row if it is still where the change put it. */
static void
write_address_lookup(StringInfo out, const DmlStatement *statement, DmlParameters *parameters)
{
	const RowAddress *address = &statement->address;

	appendStringInfo(out, "(SELECT ctid FROM ONLY %s WHERE ctid = ", statement->table->sql_name);
	write_system_value(out, TIDOID,
					   psprintf("(%u,%u)", BlockIdGetBlockNumber(&address->tid.ip_blkid),
								address->tid.ip_posid), parameters);
	append_constant(out, " AND xmin = ");
	write_system_value(out, XIDOID, psprintf("%u", address->xmin), parameters);
	write_conditions(out, statement, false, true, parameters);
	append_constant(out, ")");
}

static void
write_where(StringInfo out, const DmlStatement *statement, DmlParameters *parameters)
{
	const TableDesc *table = statement->table;
	bool		has_address = statement->address.file_number == table->file_number;

	if (dml_matches_key(statement))
	{
		write_conditions(out, statement, true, false, parameters);
		return;
	}

	append_constant(out, " WHERE ctid = ");
	if (statement->address_only)
	{
		if (has_address)
			write_address_lookup(out, statement, parameters);
		else
			append_constant(out, "NULL");
		return;
	}

	if (has_address)
	{
		append_constant(out, "coalesce(");
		write_address_lookup(out, statement, parameters);
		append_constant(out, ", ");
	}

	/* With no LIMIT, a second matching row is an error. */
	appendStringInfo(out, "(SELECT ctid FROM ONLY %s", table->sql_name);
	write_conditions(out, statement, false, false, parameters);
	appendStringInfoString(out, statement->matches_all ? " LIMIT 1)" : ")");
	if (has_address)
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
write_insert(StringInfo out, const DmlStatement *statement, DmlParameters *parameters)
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
		write_value(out, &table->columns[i], statement->assign[i], parameters);
		any = true;
	}
	appendStringInfoCharMacro(out, ')');
}

static void
write_delete(StringInfo out, const DmlStatement *statement, DmlParameters *parameters)
{
	append_constant(out, "DELETE FROM ONLY ");
	append_bytes(out, statement->table->sql_name, statement->table->sql_name_length);
	write_where(out, statement, parameters);
}

/* Update a row by deleting it and inserting it again. */
static void
write_replacement(StringInfo out, const DmlStatement *statement,
				  DmlParameters *parameters)
{
	const TableDesc *table = statement->table;
	const char *separator = " ";

	append_constant(out, "WITH gone AS (");
	write_delete(out, statement, parameters);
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
			write_value(out, column, statement->assign[i], parameters);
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

/* Is this an update that is written as a DELETE and an INSERT? */
bool
dml_replaces_row(const DmlStatement *statement)
{
	return statement->kind == DML_UPDATE && settable_column(statement) == NULL;
}

static void
write_update(StringInfo out, const DmlStatement *statement, DmlParameters *parameters)
{
	const TableDesc *table = statement->table;
	const Column *settable = settable_column(statement);
	bool		any = false;

	if (settable == NULL)
	{
		write_replacement(out, statement, parameters);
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
		write_value(out, column, statement->assign[i], parameters);
		any = true;
	}

	if (!any)
		appendStringInfo(out, "%s = %s", settable->sql_name, settable->sql_name);
	write_where(out, statement, parameters);
}

/* Append a statement's SQL: with literals, or with parameters if given room. */
void
dml_deparse(StringInfo out, const DmlStatement *statement, DmlParameters *parameters)
{
	switch (statement->kind)
	{
		case DML_INSERT:
			write_insert(out, statement, parameters);
			break;
		case DML_UPDATE:
			write_update(out, statement, parameters);
			break;
		case DML_DELETE:
			write_delete(out, statement, parameters);
			break;
	}
	appendStringInfoCharMacro(out, ';');	/* which also terminates it */
}
