/*
 * range_defer.c
 *	  In a worker: leaving the bulk of a large transaction in the WAL until it commits.
 *
 * The reorder buffer copies every change, and spills what does not fit with
 * three system calls for each.  A slot has no choice, but a range holds its WAL.
 * So for a long run of ordinary row changes we queue only where it is, and
 * range_reread.c reads it again when the transaction is replayed.
 *
 * The output is the same as long as these hold for each deferred stretch:
 *
 * - Every row change of its transaction or subtransaction within it is
 *   deferred.  None is dropped by the producer's filter.
 * - None needs the reorder buffer: no TOAST chunk waits for it, it is no step of
 *   a speculative insertion, and its table is no user catalog table.
 * - Nothing else is queued for the top-level transaction within it.  So it ends
 *   before any other record of that transaction which the decoder heeds, and
 *   before any commit that hands a new catalog snapshot to all transactions.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "range/range_callback.h"
#include "range/range_defer.h"
#include "range/range_reread.h"
#include "range/row_record.h"
#include "range/user_catalog.h"

/* A transaction is large from this much WAL on, or a share of the buffer. */
#define LARGE_BYTES ((uint64) 1024 * 1024)
#define LARGE_SHARE_OF_BUFFER 16

/* So many ordinary records in a row are decoded before the rest is deferred. */
#define RECORDS_BEFORE_DEFERRING 16

/* Reading again is not worth it if a stretch is mostly other WAL. */
#define MAX_BYTES_PER_ROW 2048
#define BYTES_ALLOWED_ANYWAY (32 * 1024)

typedef struct Transaction
{
	TransactionId top;			/* hash key */
	uint64		bytes;			/* of its ordinary records so far */
	bool		has_chunks;		/* that wait for their row */
	int			run_length;		/* ordinary records of stretch.xid, decoded */
	uint64		deferred_rows;	/* 0 unless the stretch is open */
	WalStretch	stretch;
} Transaction;

static LogicalDecodingContext *decoding;
static uint64 large_bytes;
static HTAB *transactions;
static Transaction *latest;		/* of the latest record that had one */
static int	latest_rows;		/* in that record */
static int	open_stretches;

/* Call once, after range_callback_init(). */
void
range_defer_init(LogicalDecodingContext *context)
{
	decoding = context;
	large_bytes = Min(LARGE_BYTES, (uint64) logical_decoding_work_mem * 1024 / LARGE_SHARE_OF_BUFFER);
	transactions = hash_table_create("pg_slotctl runs", sizeof(TransactionId), sizeof(Transaction),
									 TopMemoryContext);
}

static void
replay_stretch(ReorderBufferTXN *transaction, XLogRecPtr lsn, const void *stretch, Size size)
{
	range_reread(decoding->reorder, transaction, stretch);
}

static void
end_run(Transaction *transaction)
{
	if (transaction->deferred_rows > 0)
	{
		range_callback_queue(transaction->stretch.xid, transaction->stretch.first, replay_stretch,
							 &transaction->stretch, sizeof(WalStretch));
		open_stretches--;
	}
	transaction->deferred_rows = 0;
	transaction->run_length = 0;
}

/* Will the snapshot builder queue a new snapshot for every open transaction? */
static bool
commits_catalog_change(XLogReaderState *record)
{
	xl_xact_parsed_commit commit;

	ParseCommitRecord(XLogRecGetInfo(record), (xl_xact_commit *) XLogRecGetData(record), &commit);
	for (int i = 0; i < commit.nsubxacts; i++)
	{
		if (ReorderBufferXidHasCatalogChanges(decoding->reorder, commit.subxacts[i]))
			return true;
	}
	return (commit.xinfo & XACT_XINFO_HAS_INVALS) != 0 ||
		ReorderBufferXidHasCatalogChanges(decoding->reorder, wal_ended_xid(record));
}

static void
forget(Transaction *transaction)
{
	end_run(transaction);
	(void) hash_search(transactions, &transaction->top, HASH_REMOVE, NULL);
	latest = NULL;
}

/* Acts on a record that concerns all transactions, whoever wrote it. */
static void
see_global_event(XLogReaderState *record)
{
	const xl_running_xacts *running = wal_running_xacts(record);
	HASH_SEQ_STATUS scan;
	Transaction *transaction;

	if (running == NULL && !(open_stretches > 0 && wal_is_commit(record) && commits_catalog_change(record)))
		return;

	hash_seq_init(&scan, transactions);
	while ((transaction = hash_seq_search(&scan)) != NULL)
	{
		/*
		 * One that a crash has ended leaves the reorder buffer at this
		 * record.
		 */
		if (running == NULL)
			end_run(transaction);
		else if (TransactionIdPrecedes(transaction->top, running->oldestRunningXid))
			forget(transaction);
	}
}

static inline Transaction *
find_transaction(TransactionId top, HASHACTION action)
{
	bool		found;

	if (latest != NULL && latest->top == top)
		return latest;

	latest = hash_search(transactions, &top, action, &found);
	if (latest != NULL && !found)
		*latest = (Transaction) {.top = top};
	return latest;
}

/* Can a record that changes no rows have something queued for its transaction? */
static inline bool
is_heeded(XLogReaderState *record)
{
	return XLogRecGetRmid(record) == RM_XACT_ID || XLogRecGetRmid(record) == RM_LOGICALMSG_ID ||
		wal_is_heap2(record, XLOG_HEAP2_NEW_CID) ||
		(XLogRecGetRmid(record) == RM_HEAP_ID &&
		 (XLogRecGetInfo(record) & XLOG_HEAP_OPMASK) != XLOG_HEAP_LOCK);
}

/*
 * To be shown every record, before anything is queued for it.  Returns true for
 * an ordinary row change of this worker's share, which must then be passed to
 * range_defer_record().
 */
bool
range_defer_see_record(XLogReaderState *record, TransactionId top, bool is_mine)
{
	TransactionId xid = XLogRecGetXid(record);
	Transaction *transaction;
	RowRecord	rows;
	bool		is_ordinary;

	if (XLogRecGetRmid(record) == RM_XACT_ID || XLogRecGetRmid(record) == RM_STANDBY_ID)
		see_global_event(record);

	if (!TransactionIdIsValid(top))
		return false;
	if (!is_mine || !row_record_read(record, &rows))
	{
		if (is_mine && is_heeded(record) && (transaction = find_transaction(top, HASH_FIND)) != NULL)
		{
			end_run(transaction);
			if (wal_ended_xid(record) == top)
				forget(transaction);
		}
		return false;
	}

	transaction = find_transaction(top, HASH_ENTER);
	is_ordinary = rows.count > 0 && !transaction->has_chunks;
	transaction->has_chunks = rows.is_chunk || (transaction->has_chunks && !rows.takes_chunks);
	if (!is_ordinary || xid != transaction->stretch.xid)
		end_run(transaction);
	transaction->stretch.xid = xid;
	latest_rows = rows.count;
	return is_ordinary;
}

static bool
may_defer(const Transaction *transaction, XLogReaderState *record)
{
	XLogRecPtr	held = MyReplicationSlot->data.restart_lsn;
	RelFileLocator locator;

	if (transaction->deferred_rows > 0 && record->ReadRecPtr - transaction->stretch.first >
		transaction->deferred_rows * MAX_BYTES_PER_ROW + BYTES_ALLOWED_ANYWAY)
		return false;

	/*
	 * Other WAL could be removed meanwhile, or would be fetched a second
	 * time.
	 */
	if (XLogRecPtrIsInvalid(held) || held > record->ReadRecPtr)
		return false;

	XLogRecGetBlockTag(record, 0, &locator, NULL, NULL);
	return locator_database(locator) == MyDatabaseId && !user_catalog_may_be_changed_by(record) &&
		(decoding->callbacks.filter_by_origin_cb == NULL ||
		 !filter_by_origin_cb_wrapper(decoding, XLogRecGetOrigin(record)));
}

/*
 * Takes an ordinary row change, and whether the producer's filter wants it.
 * Returns true if it has been deferred, and so is not to be decoded.
 */
bool
range_defer_record(XLogReaderState *record, bool is_wanted)
{
	Transaction *transaction = latest;

	if (is_wanted && transaction->bytes < large_bytes)
	{
		transaction->bytes += XLogRecGetTotalLen(record);
		return false;
	}
	if (!is_wanted || !may_defer(transaction, record))
	{
		end_run(transaction);
		return false;
	}
	if (transaction->run_length < RECORDS_BEFORE_DEFERRING)
	{
		transaction->run_length++;
		return false;
	}

	if (transaction->deferred_rows == 0)
	{
		transaction->stretch.first = record->ReadRecPtr;
		open_stretches++;
	}
	transaction->stretch.last = record->ReadRecPtr;
	transaction->deferred_rows += latest_rows;
	return true;
}
