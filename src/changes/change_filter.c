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
 * transaction that is kept, the count is queued as a message, under the
 * subtransaction that made them in case that is rolled back.
 *
 * TOAST.  Chunks wait for the row that they belong to, and would be given to
 * the wrong one if that were dropped, so it never is.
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
#include "wal/wal_record.h"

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

/* A transaction, or a subtransaction, which has only the first two fields. */
typedef struct OpenTransaction
{
	TransactionId xid;			/* hash key */
	TransactionId top;
	bool		is_wanted;
	bool		has_ddl;
	bool		has_chunks;		/* that wait for their row */
	TransactionId dropped_xid;	/* whose changes have been dropped */
	int64		ndropped;		/* and not yet accounted for */
} OpenTransaction;

/* The rows that a heap record changes. */
typedef struct RecordRows
{
	ChangeOp	op;
	int			count;			/* 0 if the record must be kept */
	bool		is_chunk;
	bool		takes_chunks;	/* no chunk before it waits any longer */
} RecordRows;

static const ChangeQuery *query;
static uint32 other_ops;
static LogicalDecodingContext *decoding;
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
 * transactions that the query does not ask for.  Returns false if no record can
 * be dropped; change_filter_record() must then not be called.
 */
bool
change_filter_init(const ChangeQuery *change_query, uint32 ops_of_others,
				   LogicalDecodingContext *context)
{
	query = change_query;
	other_ops = ops_of_others;
	decoding = context;
	if (query->tables != NULL ? !table_filter_is_settled(query->tables) :
		query->ops == ALL_OPS && query->nxids < 0 &&
		query->schema_names == NIL && query->table_names == NIL)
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

static OpenTransaction *
enter_transaction(TransactionId xid, TransactionId top)
{
	bool		found;
	OpenTransaction *entry = hash_search(transactions, &xid, HASH_ENTER, &found);

	if (!found)
		*entry = (OpenTransaction) {xid, top, change_query_has_xid(query, top)};
	return entry;
}

/* The top-level transaction of a record's. */
static OpenTransaction *
top_transaction(TransactionId xid)
{
	TransactionId top;

	if (latest_transaction != NULL && latest_transaction->xid == xid)
		return latest_transaction;

	latest_transaction = enter_transaction(xid, xid);
	top = latest_transaction->top;
	if (top != xid)
		latest_transaction = enter_transaction(top, top);
	return latest_transaction;
}

static void
forget_transaction(TransactionId xid)
{
	OpenTransaction *entry = hash_search(transactions, &xid, HASH_REMOVE, NULL);
	TransactionId top = entry != NULL ? entry->top : xid;

	entry = top != xid ? hash_search(transactions, &top, HASH_FIND, NULL) : NULL;
	if (entry != NULL && entry->dropped_xid == xid)
		entry->ndropped = 0;
	latest_transaction = NULL;
}

/* Queue the count just ahead of a record, at an LSN that no real message has. */
static void
account_for_dropped(OpenTransaction *transaction, XLogReaderState *record)
{
	if (transaction->ndropped > 0)
		ReorderBufferQueueMessage(decoding->reorder, transaction->dropped_xid, NULL,
								  record->ReadRecPtr - 1, true, "",
								  sizeof(int64), (char *) &transaction->ndropped);
	transaction->ndropped = 0;
}

/* How many dropped changes a transactional message stands for; usually none. */
int64
change_filter_count(XLogRecPtr lsn, const char *message)
{
	int64		count = 0;

	if (lsn != MAXALIGN64(lsn))
		memcpy(&count, message, sizeof(count));
	return count;
}

static RecordRows
insert_rows(uint8 flags, int count, bool is_last)
{
	bool		is_chunk = (flags & XLH_INSERT_ON_TOAST_RELATION) != 0;
	bool		is_decoded = (flags & XLH_INSERT_CONTAINS_NEW_TUPLE) != 0;

	/* A speculative insertion becomes a change only with a later record. */
	if (is_chunk || !is_decoded || (flags & XLH_INSERT_IS_SPECULATIVE))
		count = 0;
	return (RecordRows) {OP_INSERT, count, is_chunk, is_last && is_decoded && !is_chunk};
}

/* False for a record that has no bearing on the numbering of changes. */
static bool
read_record(XLogReaderState *record, RecordRows *rows)
{
	char	   *data = XLogRecGetData(record);

	*rows = (RecordRows) {0};
	if (XLogRecGetRmid(record) == RM_HEAP2_ID)
	{
		xl_heap_multi_insert *multi = (xl_heap_multi_insert *) data;

		if (!wal_is_heap2(record, XLOG_HEAP2_MULTI_INSERT))
			return false;
		*rows = insert_rows(multi->flags, multi->ntuples, multi->flags & XLH_INSERT_LAST_IN_MULTI);
		return true;
	}

	switch (XLogRecGetInfo(record) & XLOG_HEAP_OPMASK)
	{
		case XLOG_HEAP_INSERT:
			*rows = insert_rows(((xl_heap_insert *) data)->flags, 1, true);
			return true;
		case XLOG_HEAP_UPDATE:
		case XLOG_HEAP_HOT_UPDATE:
			*rows = (RecordRows) {OP_UPDATE, 1, false, true};
			return true;
		case XLOG_HEAP_DELETE:
			rows->op = OP_DELETE;
			rows->count = (((xl_heap_delete *) data)->flags & XLH_DELETE_IS_SUPER) == 0;
			return true;
		case XLOG_HEAP_TRUNCATE:
			return true;
		default:
			return false;
	}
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

static void
see_transaction_record(XLogReaderState *record)
{
	TransactionId ended = wal_ended_xid(record);

	if (TransactionIdIsValid(ended))
	{
		TransactionId *subxids;

		for (int i = wal_ended_subxids(record, &subxids) - 1; i >= 0; i--)
			forget_transaction(subxids[i]);
		forget_transaction(ended);
	}
	else if (wal_is_xact(record, XLOG_XACT_INVALIDATIONS) &&
			 TransactionIdIsValid(XLogRecGetXid(record)))
	{
		OpenTransaction *transaction = top_transaction(XLogRecGetXid(record));

		account_for_dropped(transaction, record);
		transaction->has_ddl = true;
	}
}

/* To be shown every record first.  Returns true if it is to be dropped. */
bool
change_filter_record(XLogReaderState *record)
{
	TransactionId xid = XLogRecGetXid(record);
	RmgrId		manager = XLogRecGetRmid(record);
	OpenTransaction *transaction;
	RecordRows	rows;
	bool		drop;

	/* A subtransaction names its top-level one in its first record only. */
	if (TransactionIdIsValid(XLogRecGetTopXid(record)))
		(void) enter_transaction(xid, XLogRecGetTopXid(record));

	if (manager == RM_XACT_ID)
		see_transaction_record(record);

	/* A real message takes the LSN of its end, which ours must not precede. */
	if (manager == RM_LOGICALMSG_ID && TransactionIdIsValid(xid))
		account_for_dropped(top_transaction(xid), record);
	if ((manager != RM_HEAP_ID && manager != RM_HEAP2_ID) || !read_record(record, &rows))
		return false;

	transaction = top_transaction(xid);
	drop = rows.count > 0 && !transaction->has_ddl && !transaction->has_chunks &&
		is_unwanted(transaction, record, rows.op);
	transaction->has_chunks = rows.is_chunk || (transaction->has_chunks && !rows.takes_chunks);

	if (!drop || transaction->dropped_xid != xid)
		account_for_dropped(transaction, record);
	if (drop)
	{
		transaction->dropped_xid = xid;
		transaction->ndropped += rows.count;
	}
	return drop;
}
