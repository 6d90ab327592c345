/*
 * dml_serialize.c
 *	  Carrying a statement from a table as it was to the table as it is today.
 *
 * A decoder packs the statement, and an undo unpacks it.  Columns are known by
 * number, which outlives renaming, and each value says what its type was.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "parser/parse_coerce.h"

#include "base/append.h"
#include "base/compat.h"
#include "deparse/dml_serialize.h"

/* Precedes each value of a packed statement. */
typedef struct PackedValue
{
	int16		column;
	bool		is_match;
	Oid			type;
	int32		typmod;
	TypeFingerprint fingerprint;
	int32		length;			/* -1 for null */
} PackedValue;

static void
pack_values(StringInfo out, const TableDesc *table, const ValueText **values, bool is_match)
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
		packed.fingerprint = table->columns[i].fingerprint;
		packed.length = values[i]->data != NULL ? values[i]->length : -1;
		append_bytes(out, &packed, sizeof(packed));
		if (packed.length > 0)
			append_bytes(out, values[i]->data, packed.length);
	}
}

/* Append a statement in a form that dml_deserialize() reads. */
void
dml_serialize(StringInfo out, const DmlStatement *statement)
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
	TypeFingerprint fingerprint = column->fingerprint;

	if (fingerprint.newest_label != packed->fingerprint.newest_label)
		fingerprint = type_fingerprint(type, packed->fingerprint.newest_label);
	if (fingerprint.hash != packed->fingerprint.hash)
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
match_added_columns(DmlStatement *statement, int ncolumns_then)
{
	for (int i = ncolumns_then; i < statement->table->ncolumns; i++)
	{
		const Column *column = &statement->table->columns[i];

		if (statement->kind == DML_DELETE && column_is_insertable(column))
			statement->match[i] = &column->missing;
	}
}

/*
 * Read a packed statement, which fills the rest of "in", for its table as it
 * is today.  Values point into the buffer.  Those of columns dropped since are
 * left out.
 */
DmlStatement *
dml_deserialize(StringInfo in, const TableDesc *today)
{
	DmlStatement *statement = dml_create(pq_getmsgbyte(in), today);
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

	if (lost_match && !statement->matches_all && !dml_matches_key(statement))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot undo changes to table %s", today->sql_name),
				errdetail("A column that tells its rows apart has been dropped since."),
				errhint("slotctl.changes() shows the old values."));
	return statement;
}
