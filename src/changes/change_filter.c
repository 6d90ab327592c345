/*
 * change_filter.c
 *	  Dropping the records of unwanted changes before they are reassembled.
 *
 * This only saves work; the callbacks filter again.  It must not alter any row
 * that is left, which takes care in three places.
 *
 * Names.  A record is judged by the catalogs as they are at its place in the
 * WAL.  That is how its transaction sees them unless it has changed them
 * itself, so nothing of a transaction is dropped after its first DDL.
 *
 * Numbers.  Dropped changes are counted.  Before the next record of their
 * transaction that is kept, the count is queued as a callback, under the
 * subtransaction that made them in case that is rolled back.
 *
 * TOAST.  Chunks wait for the row that they belong to, and would be given to
 * the wrong one if that were dropped, so it never is.
 *
 * There is one case in which dropping is a must: where the range is proven only
 * for its own tables (see restart/proof_scope.c).  Every record of another table
 * is then dropped, with its chunks, and without a look at the catalogs.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/xact.h"
#include "replication/snapbuild.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "changes/change_filter.h"
#include "changes/historic_catalog.h"
#include "range/range_callback.h"
#include "range/range_worker.h"
#include "range/row_record.h"

/* Looking a file up costs as much as decoding about this many records. */
#define RECORDS_PER_LOOKUP 32

typedef enum FileKind
{
	FILE_UNKNOWN,
	FILE_OTHER,					/* not that of a user's table */
	FILE_WANTED,
	FILE_UNWANTED
} FileKind;

typedef struct KnownFile
{
	RelFileLocator locator;		/* hash key */
	FileKind	kind;
	int			nrecords;		/* seen while it was unknown */
} KnownFile;

/* A top-level transaction. */
typedef struct OpenTransaction
{
	TransactionId xid;			/* hash key */
	bool		is_wanted;
	bool		has_ddl;
	bool		has_chunks;		/* that wait for their row */
	TransactionId dropped_xid;	/* whose changes have been dropped */
	int64		ndropped;		/* and not yet accounted for */
} OpenTransaction;

static const ChangeQuery *query;
static uint32 other_ops;
static LogicalDecodingContext *decoding;
static int64 *number_of_change;
static HTAB *files;
static KnownFile *latest_file;
static bool files_stale = true;
static HTAB *transactions;
static OpenTransaction *latest_transaction;

static void
on_relation_change(Datum argument, Oid relid)
{
	files_stale = true;
}

static void
on_schema_change(Datum argument, int cache, uint32 hash)
{
	files_stale = true;
}

/*
 * Call once in a worker.  ops_of_others are the operations to keep from
 * transactions that the query does not ask for.  During replay, the number of
 * dropped changes is added to *change_number at the place where they were.
 *
 * Returns false if no record can be dropped; change_filter_record() must then
 * not be called.
 */
bool
change_filter_init(const ChangeQuery *change_query, uint32 ops_of_others,
				   LogicalDecodingContext *context, int64 *change_number)
{
	number_of_change = change_number;
	query = change_query;
	other_ops = ops_of_others;
	decoding = context;
	if (query->tables != NULL ? !table_filter_is_settled(query->tables) :
		query->ops == ALL_OPS && query->nxids < 0 &&
		query->schema_names == NIL && query->table_names == NIL && query->root_names == NIL)
		return false;

	transactions = hash_table_create("pg_slotctl transactions", sizeof(TransactionId),
									 sizeof(OpenTransaction), TopMemoryContext);
	CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	CacheRegisterSyscacheCallback(NAMESPACEOID, on_schema_change, (Datum) 0);
	return true;
}

static FileKind
look_up_file(RelFileLocator locator)
{
	MemoryContext caller = CurrentMemoryContext;
	FileKind	kind = FILE_UNWANTED;
	TableVersion table;
	Oid			relid;

	SetupHistoricSnapshot(SnapBuildGetOrBuildSnapshot(decoding->snapshot_builder), NULL);
	StartTransactionCommand();

	relid = historic_catalog_read_file(&table, locator_tablespace(locator), locator_number(locator));
	if (!OidIsValid(relid))
		kind = FILE_OTHER;
	else if (change_query_has_table(query, relid, NameStr(table.schema), NameStr(table.name)))
		kind = FILE_WANTED;

	TeardownHistoricSnapshot(false);
	AbortCurrentTransaction();
	MemoryContextSwitchTo(caller);
	return kind;
}

static FileKind
file_kind(RelFileLocator locator)
{
	if (unlikely(files_stale))
	{
		hash_destroy(files);
		files = hash_table_create("pg_slotctl files", sizeof(RelFileLocator), sizeof(KnownFile),
								  TopMemoryContext);
		latest_file = NULL;
		files_stale = false;
	}

	if (latest_file == NULL || memcmp(&latest_file->locator, &locator, sizeof(locator)) != 0)
	{
		bool		found;

		latest_file = hash_search(files, &locator, HASH_ENTER, &found);
		if (!found)
			*latest_file = (KnownFile) {.locator = locator};
	}

	if (latest_file->kind == FILE_UNKNOWN && ++latest_file->nrecords >= RECORDS_PER_LOOKUP)
		latest_file->kind = look_up_file(locator);
	return latest_file->kind;
}

static inline OpenTransaction *
get_transaction(TransactionId top)
{
	bool		found;

	if (latest_transaction != NULL && latest_transaction->xid == top)
		return latest_transaction;

	latest_transaction = hash_search(transactions, &top, HASH_ENTER, &found);
	if (!found)
		*latest_transaction = (OpenTransaction) {top, change_query_has_xid(query, top)};
	return latest_transaction;
}

static void
count_dropped(ReorderBufferTXN *transaction, XLogRecPtr lsn, const void *count, Size size)
{
	*number_of_change += *(const int64 *) count;
}

/* Queue the count just ahead of a record, which may be another subtransaction's. */
static void
account_for_dropped(OpenTransaction *transaction, XLogReaderState *record)
{
	if (transaction->ndropped > 0)
		range_callback_queue(transaction->dropped_xid, record->ReadRecPtr - 1, count_dropped,
							 &transaction->ndropped, sizeof(int64));
	transaction->ndropped = 0;
}

static inline ChangeOp
change_op_of(enum ReorderBufferChangeType action)
{
	return action == REORDER_BUFFER_CHANGE_INSERT ? OP_INSERT :
		action == REORDER_BUFFER_CHANGE_UPDATE ? OP_UPDATE : OP_DELETE;
}

static bool
is_unwanted(const OpenTransaction *transaction, XLogReaderState *record, ChangeOp op)
{
	RelFileLocator locator;
	FileKind	kind;

	XLogRecGetBlockTag(record, 0, &locator, NULL, NULL);
	kind = locator_database(locator) == MyDatabaseId ? file_kind(locator) : FILE_OTHER;
	if (kind != FILE_WANTED)
		return kind == FILE_UNWANTED;

	return ((transaction->is_wanted ? query->ops : other_ops) & OP_BIT(op)) == 0;
}

/* Is the record about a table outside the proof?  If so, counts its changes. */
static bool
is_unproven(XLogReaderState *record, int *count)
{
	RelFileLocator locator;
	FileProof	proof;
	RowRecord	rows;

	if (wal_is_truncate(record))
	{
		*count = ((xl_heap_truncate *) XLogRecGetData(record))->nrelids;
		return !proven_set_has_truncate(range_proven(), record);
	}
	if (!wal_changes_rows(record))
		return false;

	XLogRecGetBlockTag(record, 0, &locator, NULL, NULL);
	if (locator_database(locator) != MyDatabaseId)
		return false;
	proof = proven_set_file(range_proven(), locator_tablespace(locator), locator_number(locator));

	/* The only other record confirms a speculative insertion. */
	*count = proof == FILE_UNPROVEN_OTHER ? 0 : row_record_read(record, &rows) ? rows.count : 1;
	return proof != FILE_PROVEN;
}

static void
add_dropped(OpenTransaction *transaction, XLogReaderState *record, int count)
{
	if (transaction->dropped_xid != XLogRecGetXid(record))
		account_for_dropped(transaction, record);
	transaction->dropped_xid = XLogRecGetXid(record);
	transaction->ndropped += count;
}

/* What a subtransaction that is rolled back had dropped does not count. */
static void
see_subtransaction_abort(OpenTransaction *transaction, XLogReaderState *record)
{
	TransactionId *subxids;
	bool		is_gone = transaction->dropped_xid == XLogRecGetXid(record);

	for (int i = wal_ended_subxids(record, &subxids) - 1; i >= 0; i--)
		is_gone |= transaction->dropped_xid == subxids[i];
	if (is_gone)
		transaction->ndropped = 0;
}

static void
see_transaction_record(XLogReaderState *record, TransactionId top)
{
	TransactionId ended = wal_ended_xid(record);

	if (ended == top)
	{
		(void) hash_search(transactions, &top, HASH_REMOVE, NULL);
		latest_transaction = NULL;
	}
	else if (TransactionIdIsValid(ended))
		see_subtransaction_abort(get_transaction(top), record);
	else if (wal_is_xact(record, XLOG_XACT_INVALIDATIONS))
	{
		OpenTransaction *transaction = get_transaction(top);

		account_for_dropped(transaction, record);
		transaction->has_ddl = true;
	}
}

/*
 * To be shown every record of the worker's share, with its top-level
 * transaction, before anything else is queued for it.  Returns true if the
 * record is to be dropped.
 */
bool
change_filter_record(XLogReaderState *record, TransactionId top)
{
	RmgrId		manager = XLogRecGetRmid(record);
	OpenTransaction *transaction;
	RowRecord	rows;
	bool		drop;

	if (!TransactionIdIsValid(top))
		return false;
	if (manager == RM_XACT_ID)
		see_transaction_record(record, top);

	/* A message takes the LSN of its end, which a later count would precede. */
	if (manager == RM_LOGICALMSG_ID)
		account_for_dropped(get_transaction(top), record);
	if (manager != RM_HEAP_ID && manager != RM_HEAP2_ID)
		return false;

	transaction = get_transaction(top);
	if (range_proven() != NULL && is_unproven(record, &rows.count))
	{
		add_dropped(transaction, record, rows.count);
		return true;
	}

	/* No care is needed with a transaction of which no row change is wanted. */
	if (!transaction->is_wanted && other_ops == 0)
		return wal_changes_rows(record);
	if (!row_record_read(record, &rows))
		return false;

	drop = rows.count > 0 && !transaction->has_ddl && !transaction->has_chunks &&
		is_unwanted(transaction, record, change_op_of(rows.action));
	transaction->has_chunks = rows.is_chunk || (transaction->has_chunks && !rows.takes_chunks);

	if (drop)
		add_dropped(transaction, record, rows.count);
	else
		account_for_dropped(transaction, record);
	return drop;
}
