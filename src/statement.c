/*
 * statement.c
 *	  SQL that inserts, updates or deletes exactly one row.
 *
 * A statement names its table with ONLY, and finds its row by the key or else
 * by picking one ctid.  Where the values at hand cannot tell which of several
 * rows is meant, it fails when it runs.  Names are quoted and values are
 * literals, so neither can turn into SQL, and no literal spans lines.
 *
 * A statement can also be packed, and unpacked against the table as it is
 * today.  Columns are then known by number, which outlives renaming.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"

#include "append.h"
#include "compat.h"
#include "statement.h"

/* Precedes each value of a packed statement. */
typedef struct PackedValue
{
	int16		column;
	bool		is_match;
	Oid			type;
	int32		typmod;
	TypePrint	print;
	int32		length;			/* -1 for null */
} PackedValue;

/* A statement that mentions no column yet. */
Statement *
statement_create(StatementKind kind, const TableShape *table)
{
	Statement  *statement = palloc0(sizeof(Statement) + 2 * table->ncolumns * sizeof(ValueText *));

	statement->kind = kind;
	statement->table = table;
	statement->match = (const ValueText **) (statement + 1);
	statement->assign = statement->match + table->ncolumns;
	return statement;
}

/* False if these eight bytes may have a quote, a backslash or a line end. */
static inline bool
is_plain_word(const char *data)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	uint64		word;
	uint64		borrows;

	memcpy(&word, data, sizeof(word));
	borrows = ((word ^ ones * '\'') - ones) | ((word ^ ones * '\\') - ones) |
		(word - ones * ('\r' + 1));
	return (borrows & ~word & ones * 0x80) == 0;
}

/* So many bytes at the start surely need no escape. */
static inline int
plain_prefix(const char *data, int length)
{
	const int	word = sizeof(uint64);
	int			plain = 0;

	while (plain + word <= length && is_plain_word(data + plain))
		plain += word;
	if (plain > 0 && plain + word > length && is_plain_word(data + length - word))
		return length;
	return plain;
}

/*
 * Write a string constant that means the same whatever
 * standard_conforming_strings and backslash_quote are.
 */
void
literal_write(StringInfo out, const char *data, int length)
{
	/* The letter that stands for a byte after a backslash, or after a quote. */
	static const char escapes[256] = {
		['\''] = '\'',['\\'] = '\\',['\n'] = 'n',['\r'] = 'r'
	};
	int			nescapes = 0;
	char	   *next;

	for (int i = plain_prefix(data, length); i < length; i++)
		nescapes += escapes[(unsigned char) data[i]] != '\0';

	make_room(out, Min((Size) length + nescapes + 3, MaxAllocSize));
	next = out->data + out->len;

	if (nescapes == 0)
	{
		*next++ = '\'';
		memcpy(next, data, length);
		next += length;
	}
	else
	{
		if (memchr(data, '\\', length) || memchr(data, '\n', length) ||
			memchr(data, '\r', length))
			*next++ = 'E';
		*next++ = '\'';
		for (int i = 0; i < length; i++)
		{
			char		escape = escapes[(unsigned char) data[i]];

			if (escape != '\0')
				*next++ = escape == '\'' ? '\'' : '\\';
			*next++ = escape != '\0' ? escape : data[i];
		}
	}
	*next++ = '\'';
	*next = '\0';
	out->len = next - out->data;
}

static inline void
write_name(StringInfo out, const Column *column)
{
	append_bytes(out, column->sql_name, column->sql_name_length);
}

/* Write a value where its type follows from the context. */
static void
write_value(StringInfo out, const Column *column, const ValueText *value,
			StatementParameters *parameters)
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
					   StatementParameters *parameters)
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
					  StatementParameters *parameters)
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
					StatementParameters *parameters)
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

static bool
matches_key(const Statement *statement)
{
	const TableShape *table = statement->table;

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
statement_is_vague(const Statement *statement)
{
	return OidIsValid(statement->address.file_number) && !statement->matches_all &&
		!matches_key(statement);
}

/* Write the conditions on the matched columns, after any written already. */
static void
write_conditions(StringInfo out, const Statement *statement, bool by_key, bool any,
				 StatementParameters *parameters)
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
write_system_value(StringInfo out, Oid type, const char *string, StatementParameters *parameters)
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
write_address_lookup(StringInfo out, const Statement *statement, StatementParameters *parameters)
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
write_where(StringInfo out, const Statement *statement, StatementParameters *parameters)
{
	const TableShape *table = statement->table;
	bool		has_address = statement->address.file_number == table->file_number;

	if (matches_key(statement))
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

static inline bool
is_insertable(const Column *column)
{
	return !column->is_dropped && !column->is_generated;
}

/*
 * Write an INSERT up to its values, for the assigned columns or for all.
 * Returns false, having written just the table, if there is no such column.
 */
static bool
write_insert_head(StringInfo out, const Statement *statement, bool all)
{
	const TableShape *table = statement->table;
	bool		overriding = false;
	bool		any = false;

	append_constant(out, "INSERT INTO ");
	append_bytes(out, table->sql_name, table->sql_name_length);

	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		if (!is_insertable(column) || (!all && statement->assign[i] == NULL))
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
write_insert(StringInfo out, const Statement *statement, StatementParameters *parameters)
{
	const TableShape *table = statement->table;
	bool		any = false;

	if (!write_insert_head(out, statement, false))
	{
		append_constant(out, " DEFAULT VALUES");
		return;
	}

	append_constant(out, " VALUES (");
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (statement->assign[i] == NULL || !is_insertable(&table->columns[i]))
			continue;
		if (any)
			append_constant(out, ", ");
		write_value(out, &table->columns[i], statement->assign[i], parameters);
		any = true;
	}
	appendStringInfoCharMacro(out, ')');
}

static void
write_delete(StringInfo out, const Statement *statement, StatementParameters *parameters)
{
	append_constant(out, "DELETE FROM ONLY ");
	append_bytes(out, statement->table->sql_name, statement->table->sql_name_length);
	write_where(out, statement, parameters);
}

/* Update a row by deleting it and inserting it again. */
static void
write_replacement(StringInfo out, const Statement *statement,
				  StatementParameters *parameters)
{
	const TableShape *table = statement->table;
	const char *separator = " ";

	append_constant(out, "WITH gone AS (");
	write_delete(out, statement, parameters);
	append_constant(out, " RETURNING *) ");
	(void) write_insert_head(out, statement, true);
	append_constant(out, " SELECT");

	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		if (!is_insertable(column))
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
settable_column(const Statement *statement)
{
	const Column *result = NULL;

	for (int i = 0; i < statement->table->ncolumns; i++)
	{
		const Column *column = &statement->table->columns[i];

		if (column->is_identity && statement->assign[i] != NULL)
			return NULL;
		if (result == NULL && is_insertable(column) && !column->is_identity)
			result = column;
	}
	return result;
}

/* Is this an update that is written as a DELETE and an INSERT? */
bool
statement_replaces_row(const Statement *statement)
{
	return statement->kind == STATEMENT_UPDATE && settable_column(statement) == NULL;
}

static void
write_update(StringInfo out, const Statement *statement, StatementParameters *parameters)
{
	const TableShape *table = statement->table;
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

		if (statement->assign[i] == NULL || !is_insertable(column))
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
statement_write(StringInfo out, const Statement *statement, StatementParameters *parameters)
{
	switch (statement->kind)
	{
		case STATEMENT_INSERT:
			write_insert(out, statement, parameters);
			break;
		case STATEMENT_UPDATE:
			write_update(out, statement, parameters);
			break;
		case STATEMENT_DELETE:
			write_delete(out, statement, parameters);
			break;
	}
	appendStringInfoCharMacro(out, ';');	/* which also terminates it */
}

static void
pack_values(StringInfo out, const TableShape *table, const ValueText **values, bool is_match)
{
	for (int i = 0; i < table->ncolumns; i++)
	{
		PackedValue packed;

		if (values[i] == NULL)
			continue;

		memset(&packed, 0, sizeof(packed));
		packed.column = i;
		packed.is_match = is_match;
		packed.type = table->columns[i].type.oid;
		packed.typmod = table->columns[i].typmod;
		packed.print = table->columns[i].print;
		packed.length = values[i]->data != NULL ? values[i]->length : -1;
		append_bytes(out, &packed, sizeof(packed));
		if (packed.length > 0)
			append_bytes(out, values[i]->data, packed.length);
	}
}

/* Append a statement in a form that statement_unpack() reads. */
void
statement_pack(StringInfo out, const Statement *statement)
{
	appendStringInfoCharMacro(out, statement->kind);
	appendStringInfoCharMacro(out, statement->matches_all);
	pq_sendint16(out, statement->table->ncolumns);
	append_bytes(out, &statement->address, sizeof(RowAddress));
	pack_values(out, statement->table, statement->match, true);
	pack_values(out, statement->table, statement->assign, false);
}

/* Would the column take the value unrounded, and for what it meant? */
static bool
still_fits(const PackedValue *packed, const Column *column)
{
	Oid			type = column->type.oid;
	TypePrint	print = column->print;

	if (print.newest_label != packed->print.newest_label)
		print = type_print(type, packed->print.newest_label);
	if (print.hash != packed->print.hash)
		return false;

	if (packed->type != type)
		return column->typmod < 0 && IsBinaryCoercible(packed->type, type);
	if (column->typmod < 0 || column->typmod == packed->typmod)
		return true;

	/* A longer limit will do.  A numeric's scale is in the low half. */
	return packed->typmod >= 0 && column->typmod > packed->typmod &&
		(type == VARCHAROID || type == VARBITOID ||
		 (type == NUMERICOID && (uint16) column->typmod == (uint16) packed->typmod));
}

/* A row must not be deleted if a column added since has been given a value. */
static void
match_added_columns(Statement *statement, int ncolumns_then)
{
	for (int i = ncolumns_then; i < statement->table->ncolumns; i++)
	{
		const Column *column = &statement->table->columns[i];

		if (statement->kind == STATEMENT_DELETE && is_insertable(column))
			statement->match[i] = &column->missing;
	}
}

/*
 * Read a packed statement, which fills the rest of "in", for its table as it
 * is today.  Values point into the buffer.  Those of columns dropped since are
 * left out.
 */
Statement *
statement_unpack(StringInfo in, const TableShape *today)
{
	Statement  *statement = statement_create(pq_getmsgbyte(in), today);
	bool		lost_match = false;

	statement->matches_all = pq_getmsgbyte(in);
	match_added_columns(statement, pq_getmsgint(in, 2));
	pq_copymsgbytes(in, (char *) &statement->address, sizeof(RowAddress));

	while (in->cursor < in->len)
	{
		PackedValue packed;
		const Column *column;
		ValueText  *value = palloc0(sizeof(ValueText));

		pq_copymsgbytes(in, (char *) &packed, sizeof(packed));
		if (packed.length >= 0)
			*value = (ValueText)
		{
			pq_getmsgbytes(in, packed.length), packed.length
		};

		if (packed.column >= today->ncolumns)
			elog(ERROR, "table %s has no column %d", today->sql_name, packed.column + 1);
		column = &today->columns[packed.column];

		if (column->is_dropped)
			lost_match |= packed.is_match;
		else if (!still_fits(&packed, column))
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot undo changes to table %s", today->sql_name),
					errdetail("The type of column %s has been changed since.", column->sql_name),
					errhint("slotctl.changes() shows the old values."));
		else if (packed.is_match)
			statement->match[packed.column] = value;
		else
			statement->assign[packed.column] = value;
	}

	if (lost_match && !statement->matches_all && !matches_key(statement))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot undo changes to table %s", today->sql_name),
				errdetail("A column that tells its rows apart has been dropped since."),
				errhint("slotctl.changes() shows the old values."));
	return statement;
}
