/*
 * range_decode.c
 *	  In a worker: the loop that shows the range's records to the server's decoder.
 *
 * The pass that builds the snapshot goes straight on to give output, so no
 * snapshot file is needed.  From the restart point on, a record is treated in
 * one of two ways.  It is decoded, as a slot would; or it is only observed,
 * which keeps the catalog snapshot and the caches right and queues no change.
 *
 * Each top-level transaction belongs to one worker, and the others observe it
 * from its first record to its last.  Within its own transactions, a worker
 * observes the changes that the producer's filter drops, and, once the reorder
 * buffer is filling up, those that will not be committed inside the range.
 * The bulk of a large transaction is passed over, and read when it commits.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "replication/decode.h"
#include "replication/message.h"
#include "utils/inval.h"

#include "base/compat.h"
#include "range/range_callback.h"
#include "range/range_decode.h"
#include "range/range_defer.h"
#include "range/range_queue.h"
#include "range/range_spill.h"
#include "range/range_worker.h"
#include "range/range_xacts.h"
#include "range/user_catalog.h"
#include "restart/snapshot_seed.h"
#include "slot/slot_write.h"
#include "wal/wal_reader.h"

/*
 * The snapshot builder forgets old catalog commits only at running-transactions
 * records, where it also writes a file.  It is shown one after this many
 * commands that changed the catalogs.
 */
#define COMMANDS_PER_SNAPSHOT_FILE 256

static RangeShare share;
static LogicalDecodingContext *decoding;
static RecordWatcher watcher;
static void *watcher_arg;
static int	catalog_commands;
static XLogRecPtr reached_lsn;

/* Call once, before the producer. */
void
range_decode_begin(const RangeShare *assigned)
{
	share = *assigned;
	reached_lsn = share.start;
}

/* Call after the producer.  Returns the position up to which it has read. */
XLogRecPtr
range_decode_end(void)
{
	if (decoding != NULL)
		FreeDecodingContext(decoding);
	return reached_lsn;
}

/*
 * Makes the decoding context for an output plugin, which writes in the client's
 * encoding as it does for a slot.  With two_phase_at invalid, a prepared
 * transaction comes whole at its commit.
 */
LogicalDecodingContext *
range_use_plugin(const char *plugin, List *options, XLogRecPtr two_phase_at,
				 LogicalOutputPluginWriterWrite write)
{
	if (SetClientEncoding(share.client_encoding) < 0)
		elog(ERROR, "could not set the client encoding");

	slot_set_plugin(plugin, two_phase_at);
	decoding = snapshot_seed_begin(&share.plan, share.start, share.end, false, options, write);
	decoding->twophase &= !XLogRecPtrIsInvalid(two_phase_at);
	return decoding;
}

/*
 * Makes the decoding context for callbacks of our own.  No library is loaded,
 * and the startup and shutdown callbacks are not called.
 */
LogicalDecodingContext *
range_use_callbacks(const OutputPluginCallbacks *callbacks)
{
	decoding = snapshot_seed_begin(&share.plan, share.start, share.end, true, NIL, NULL);
	decoding->fast_forward = false;
	decoding->callbacks = *callbacks;
	decoding->callbacks.shutdown_cb = NULL;
	return decoding;
}

/* Sets the one watcher, from the next record on.  A callback may do this. */
void
range_watch(RecordWatcher function, void *arg)
{
	watcher = function;
	watcher_arg = arg;
}

static inline bool
is_message(XLogReaderState *record, bool transactional)
{
	return XLogRecGetRmid(record) == RM_LOGICALMSG_ID &&
		((xl_logical_message *) XLogRecGetData(record))->transactional == transactional;
}

/*
 * Each run of consecutive transactions gives one to every worker, in an order
 * that varies so that a workload's rhythm cannot send all big ones to one.
 */
static inline bool
is_mine(XLogReaderState *record, TransactionId top)
{
	static TransactionId latest_top = InvalidTransactionId;
	static bool latest_is_mine = true;

	if (share.count == 1)
		return true;

	/* This kind of message comes out at once, whoever wrote it. */
	if (is_message(record, false))
		return share.number == 0;

	if (top != latest_top)
	{
		latest_top = top;
		latest_is_mine = !TransactionIdIsValid(top) ||
			((uint64) top + murmurhash32(top / share.count)) % share.count == share.number;
	}
	return latest_is_mine;
}

/*
 * Is this a change that cannot be in the output?  Finding that out means
 * reading ahead, which pays only if it can prevent a spill.
 */
static inline bool
is_futile(XLogReaderState *record)
{
	return decoding->reorder->size + XLogRecGetTotalLen(record) >=
		(Size) logical_decoding_work_mem * 1024 / 2 &&
		(wal_changes_rows(record) || is_message(record, true)) &&
		!range_xacts_is_output(XLogRecGetXid(record), record->ReadRecPtr);
}

/*
 * The builder names its file after the LSN that we give it.  No record starts
 * at an odd one, so no slot will use the file.  The range may lie before the
 * WAL that slots hold, where a checkpoint would remove the file while it is
 * being synced, and that is a PANIC.  So the LSN is taken from the end of WAL.
 */
static void
pass_running_xacts(xl_running_xacts *running)
{
	snapshot_seed_observe(decoding);
	if (catalog_commands >= COMMANDS_PER_SNAPSHOT_FILE)
	{
		SnapBuildProcessRunningXacts(decoding->snapshot_builder, wal_end() | 1, running);
		catalog_commands = 0;
	}
	ReorderBufferAbortOld(decoding->reorder, running->oldestRunningXid);
}

static void
decode_record(XLogReaderState *record)
{
	if (is_futile(record))
	{
		/*
		 * A slot shows an empty transaction where only a savepoint had
		 * changes.
		 */
		snapshot_seed_observe(decoding);
		(void) SnapBuildProcessChange(decoding->snapshot_builder, XLogRecGetXid(record),
									  record->ReadRecPtr);
		return;
	}
	user_catalog_see_record(record);
	LogicalDecodingProcessRecord(decoding, record);
}

/* False if the filter ends the range. */
static bool
process_record(XLogReaderState *record, RecordFilter filter, void *arg)
{
	TransactionId top = range_xacts_top(record);
	bool		mine = is_mine(record, top);
	bool		is_deferrable = range_defer_see_record(record, top, mine);
	Size		buffered = decoding->reorder->size;
	RecordVerdict verdict = RECORD_SKIP;

	range_queue_begin_record(record->ReadRecPtr);
	if (watcher != NULL)
		watcher(record, watcher_arg);
	if (mine)
		verdict = filter != NULL ? filter(record, top, arg) : RECORD_DECODE;
	if (verdict == RECORD_STOP)
		return false;
	if (is_deferrable && range_defer_record(record, verdict == RECORD_DECODE))
		return true;

	if (wal_is_xact(record, XLOG_XACT_INVALIDATIONS))
		catalog_commands++;
	if (XLogRecGetRmid(record) == RM_STANDBY_ID && wal_running_xacts(record) != NULL)
		pass_running_xacts(wal_running_xacts(record));
	else if (verdict == RECORD_SKIP || XLogRecGetRmid(record) == RM_XLOG_ID)
		snapshot_seed_observe(decoding);
	else
		decode_record(record);

	if (temp_file_limit >= 0 && !TransactionIdIsValid(wal_ended_xid(record)))
		range_spill_check(decoding->reorder, buffered, record);
	return true;
}

/*
 * Decodes this worker's share of the range, through the context that one of the
 * range_use_* functions has made.  The filter may be NULL.
 */
void
range_decode(RecordFilter filter, void *arg)
{
	XLogReaderState *reader = decoding->reader;

	range_callback_init(decoding->reorder);
	range_defer_init(decoding);
	user_catalog_init(decoding->reorder);
	range_xacts_init(share.start, share.end, share.plan.xmin, decoding->twophase);

	/* Nothing that was looked up as of today may be taken for the past. */
	InvalidateSystemCaches();

	while (wal_next(reader) && process_record(reader, filter, arg))
		reached_lsn = Max(reached_lsn, reader->EndRecPtr);
}
