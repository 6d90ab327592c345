/*
 * change_query.c
 *	  What a caller asks of the workers that decode changes, and their answer.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/checks.h"
#include "base/compat.h"
#include "base/string_list.h"
#include "changes/change_query.h"
#include "changes/historic_catalog.h"

const char *const change_op_names[CHANGE_OPS] = {
	[OP_INSERT] = "insert",
	[OP_UPDATE] = "update",
	[OP_DELETE] = "delete",
	[OP_TRUNCATE] = "truncate",
	[OP_DDL] = "ddl"
};

/* Ask for every column of changes(), for every row.  The caller sets the range. */
void
change_query_init(ChangeQuery *query)
{
	memset(query, 0, sizeof(ChangeQuery));
	query->highest_asked = PG_UINT64_MAX;
	query->columns = BASIC_COLUMNS;
	query->ops = ALL_OPS;
	query->earliest = DT_NOBEGIN;
	query->latest = DT_NOEND;
	query->nxids = -1;
}

/* Ask only for these transactions.  The array is sorted and kept. */
void
change_query_set_xids(ChangeQuery *query, TransactionId *xids, int count)
{
	qsort(xids, count, sizeof(TransactionId), xidComparator);
	query->xids = xids;
	query->nxids = count;
}

/* Where a transaction is in the query's list; -1 if it is not, or there is none. */
int
change_query_find_xid(const ChangeQuery *query, TransactionId xid)
{
	TransactionId *found = query->nxids <= 0 ? NULL :
	bsearch(&xid, query->xids, query->nxids, sizeof(TransactionId), xidComparator);

	return found != NULL ? found - query->xids : -1;
}

/* Does the query want this top-level transaction, as far as its ID goes? */
bool
change_query_has_xid(const ChangeQuery *query, TransactionId xid)
{
	return query->nxids < 0 || change_query_find_xid(query, xid) >= 0;
}

/* Do the query's conditions on schema_name and table_name allow these? */
bool
change_query_has_name(const ChangeQuery *query, const char *schema, const char *table)
{
	return (query->schema_names == NIL || string_list_has(query->schema_names, schema)) &&
		(query->table_names == NIL || string_list_has(query->table_names, table));
}

/* Must the workers look up each table's root_table? */
bool
change_query_needs_root(const ChangeQuery *query)
{
	return query->root_names != NIL || (query->columns & COLUMN_BIT(CHANGE_ROOT_TABLE)) != 0;
}

/* Does the query's condition on root_table allow this?  NULL if there is none. */
bool
change_query_has_root(const ChangeQuery *query, const char *root)
{
	return query->root_names == NIL || string_list_has(query->root_names, root);
}

/*
 * Does the query want rows of this table, as the historic catalogs show it?
 * Asking has no effect on later answers.
 */
bool
change_query_has_table(const ChangeQuery *query, Oid relid, const char *schema, const char *table)
{
	return (query->tables == NULL || table_filter_includes(query->tables, relid)) &&
		change_query_has_name(query, schema, table) &&
		(query->root_names == NIL || change_query_has_root(query, historic_catalog_root(relid, NULL)));
}

/* What must be proven where no slot has held the catalogs. */
static ProofScope *
make_scope(const ChangeQuery *query)
{
	ProofScope *scope = table_filter_scope(query->tables);
	bool		gives_columns = query->mode == CHANGE_MODE_COLUMNS;

	if ((query->ops & OP_BIT(OP_DDL)) != 0)
		scope->ddl = gives_columns || query->mode == CHANGE_MODE_UNDO ? DDL_USE_REPORTS : DDL_USE_DEPENDS;
	scope->wants_numbers = gives_columns && (query->columns & COLUMN_BIT(CHANGE_NUMBER)) != 0;
	return scope;
}

/*
 * Start workers on a query.  Each row that the reader gives is a ChangeRow.
 * All row data leaves through here, so this is where rights are enforced.
 */
RangeReader *
change_query_open(const ChangeQuery *query)
{
	RangeRequest request = {
		.start = query->start,
		.end = query->end,
		.producer = "slotctl_produce_changes",
		.arguments = makeStringInfo(),
		.scope = make_scope(query),
		.parallel = query->tables == NULL || table_filter_is_settled(query->tables),
		.is_urgent = query->mode == CHANGE_MODE_UNDO
	};

	require_replication();

	pq_sendbytes(request.arguments, (const char *) query, sizeof(ChangeQuery));
	if (query->nxids > 0)
		pq_sendbytes(request.arguments, (char *) query->xids, query->nxids * sizeof(TransactionId));
	string_list_pack(request.arguments, query->schema_names);
	string_list_pack(request.arguments, query->table_names);
	string_list_pack(request.arguments, query->root_names);
	if (query->mode_arguments != NULL)
	{
		pq_sendint32(request.arguments, query->mode_arguments->len);
		pq_sendbytes(request.arguments, query->mode_arguments->data, query->mode_arguments->len);
	}
	if (query->tables != NULL)
		table_filter_pack(request.arguments, query->tables);

	return range_open(&request);
}

/*
 * In a worker, read the query that change_query_open() sent.  The pointers in
 * the copied struct are the caller's, and tell only which parts follow.
 */
void
change_query_unpack(ChangeQuery *query, StringInfo in)
{
	pq_copymsgbytes(in, (char *) query, sizeof(ChangeQuery));
	query->xids = palloc(Max(query->nxids, 0) * sizeof(TransactionId));
	if (query->nxids > 0)
		pq_copymsgbytes(in, (char *) query->xids, query->nxids * sizeof(TransactionId));
	query->schema_names = string_list_unpack(in);
	query->table_names = string_list_unpack(in);
	query->root_names = string_list_unpack(in);
	if (query->mode_arguments != NULL)
	{
		int			length = (int) pq_getmsgint(in, sizeof(int32));

		query->mode_arguments = makeStringInfo();
		appendBinaryStringInfo(query->mode_arguments, pq_getmsgbytes(in, length), length);
	}
	if (query->tables != NULL)
		query->tables = table_filter_unpack(in);
}

static text *
op_text(ChangeOp op)
{
	static text *texts[CHANGE_OPS];

	if (texts[op] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		texts[op] = cstring_to_text(change_op_names[op]);
		MemoryContextSwitchTo(caller);
	}
	return texts[op];
}

/* Give the first ncolumns columns of a row.  The values point into it. */
void
change_row_values(const ChangeRow *row, int ncolumns, Datum *values, bool *isnull)
{
	memset(isnull, false, CHANGE_SCHEMA_NAME * sizeof(bool));
	values[CHANGE_COMMIT_LSN] = LSNGetDatum(row->commit_lsn);
	values[CHANGE_COMMIT_TIME] = TimestampTzGetDatum(row->commit_time);
	values[CHANGE_XID] = TransactionIdGetDatum(row->xid);
	values[CHANGE_NUMBER] = Int64GetDatum(row->number);
	values[CHANGE_LSN] = LSNGetDatum(row->lsn);

	for (int column = CHANGE_SCHEMA_NAME; column < ncolumns; column++)
	{
		text	   *field = column == CHANGE_OP ? op_text(row->op) : change_row_field(row, column);

		values[column] = PointerGetDatum(field);
		isnull[column] = field == NULL;
	}
}

/* Refuse a row type other than the first ncolumns columns of change_log. */
void
change_row_check_descriptor(TupleDesc descriptor, int ncolumns)
{
	static const Oid types[CHANGE_COLUMNS] = {
		LSNOID, TIMESTAMPTZOID, XIDOID, INT8OID, LSNOID, TEXTOID, TEXTOID, TEXTOID,
		JSONBOID, JSONBOID, TEXTOID, TEXTOID, TEXTOID, TEXTOID
	};
	bool		fits = descriptor->natts == ncolumns;

	for (int i = 0; fits && i < ncolumns; i++)
		fits = TupleDescAttr(descriptor, i)->atttypid == types[i];

	if (!fits)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot read changes into columns other than those of slotctl.change_log"),
				errhint("For other columns, create a view over slotctl.change_log."));
}
