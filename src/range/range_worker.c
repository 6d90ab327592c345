/*
 * range_worker.c
 *	  The background worker that decodes a share of a range.
 *
 * Its slot is ephemeral and never gets a position, so it holds the range while
 * the worker lives, leaves nothing behind, and is nobody's witness.  The pass
 * that builds the snapshot goes straight on to give output, so no snapshot
 * file is needed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "libpq/pqmq.h"
#include "mb/pg_wchar.h"
#include "pgstat.h"
#include "replication/decode.h"
#include "replication/message.h"
#include "replication/snapbuild.h"
#include "storage/shm_toc.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "base/bgw.h"
#include "base/compat.h"
#include "base/hash_table.h"
#include "base/pause.h"
#include "range/range_shm.h"
#include "range/range_worker.h"
#include "restart/restart_point.h"
#include "restart/snapshot_seed.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "slot/slot_write.h"
#include "wal/wal_reader.h"

/* Batches start small, so that the first rows come at once, and then double. */
#define FIRST_BATCH_SIZE 1024
#define FULL_BATCH_SIZE (256 * 1024)

/* The caller hears from us at least once for this much WAL. */
#define REPORT_DISTANCE (256 * 1024)

/*
 * The builder forgets old catalog commits only at running-transactions
 * records, where it also writes a file.  It is shown one after this many
 * commands that changed the catalogs, at an LSN where no record starts so that
 * no slot uses the file: see snapshot_seed.c.
 */
#define COMMANDS_PER_SNAPSHOT_FILE 256

typedef struct Subtransaction
{
	TransactionId xid;
	TransactionId top;
} Subtransaction;

static RangeShared *shared;
static shm_mq_handle *queue;
static uint32 my_share;
static uint32 shares;

static RestartPlan plan;
static XLogRecPtr redo_lsn;
static RecordWatcher watcher;
static void *watcher_arg;
static LogicalDecodingContext *decoding;
static HTAB *subtransactions;
static int	catalog_commands;

static StringInfoData batch;
static int	batch_size = FIRST_BATCH_SIZE;
static int	row_start;
static XLogRecPtr reported_lsn;
static XLogRecPtr reached_lsn;

PGDLLEXPORT void slotctl_decoder_main(Datum argument);

XLogRecPtr
range_end(void)
{
	return shared->end;
}

/* Every transaction of the range began after this. */
XLogRecPtr
range_restart_lsn(void)
{
	return plan.restart_lsn;
}

/* Where the checkpoint before that began; InvalidXLogRecPtr if no mark tells. */
XLogRecPtr
range_redo_lsn(void)
{
	return redo_lsn;
}

/* Holds more WAL if it can.  Returns the first LSN from lsn on that is there. */
XLogRecPtr
range_hold_wal(XLogRecPtr lsn)
{
	return slot_reserve_wal_if_possible(lsn);
}

static void
send_batch(XLogRecPtr reached, bool is_last)
{
	*(BatchHeader *) batch.data = (BatchHeader) {reached, is_last};

	/* If the caller has gone, it has all that it wanted. */
	if (shm_mq_send(queue, batch.len, batch.data, false, true) != SHM_MQ_SUCCESS)
		proc_exit(0);
	batch.len = BATCH_HEADER_SIZE;
	reported_lsn = reached;
}

/* Returns the buffer to which the row is to be appended; its end is aligned. */
StringInfo
range_begin_row(void)
{
	row_start = batch.len;
	enlargeStringInfo(&batch, ROW_HEADER_SIZE);
	batch.len += ROW_HEADER_SIZE;
	return &batch;
}

void
range_end_row(void)
{
	XLogRecPtr	lsn = decoding->reader->ReadRecPtr;

	*(RowHeader *) (batch.data + row_start) =
		(RowHeader) {lsn, batch.len - row_start - ROW_HEADER_SIZE};
	enlargeStringInfo(&batch, MAXIMUM_ALIGNOF);
	batch.len = MAXALIGN(batch.len);
	if (batch.len >= batch_size)
	{
		send_batch(lsn, false);
		batch_size = Min(2 * batch_size, FULL_BATCH_SIZE);
	}
}

/* With two_phase_at invalid, a prepared transaction comes whole at its commit. */
LogicalDecodingContext *
range_use_plugin(const char *plugin, List *options, XLogRecPtr two_phase_at,
				 LogicalOutputPluginWriterWrite write)
{
	slot_set_plugin(plugin, two_phase_at);
	decoding = snapshot_seed_begin(&plan, shared->start, shared->end, false, options, write);
	decoding->twophase &= !XLogRecPtrIsInvalid(two_phase_at);
	decoding->streaming = false;
	return decoding;
}

/* Loads no library.  The startup and shutdown callbacks are not called. */
LogicalDecodingContext *
range_use_callbacks(const OutputPluginCallbacks *callbacks)
{
	decoding = snapshot_seed_begin(&plan, shared->start, shared->end, true, NIL, NULL);
	decoding->fast_forward = false;
	decoding->callbacks = *callbacks;
	decoding->callbacks.shutdown_cb = NULL;
	return decoding;
}

/* The top-level transaction that a record belongs to, if any. */
static TransactionId
top_transaction(XLogReaderState *record)
{
	TransactionId ended = wal_ended_xid(record);
	TransactionId xid = TransactionIdIsValid(ended) ? ended : XLogRecGetXid(record);
	TransactionId top = XLogRecGetTopXid(record);
	Subtransaction *known;

	/* A subtransaction names it in its first record only. */
	if (TransactionIdIsValid(top))
		((Subtransaction *) hash_search(subtransactions, &xid, HASH_ENTER, NULL))->top = top;
	if (hash_get_num_entries(subtransactions) == 0)
		return xid;

	known = hash_search(subtransactions, &xid, HASH_FIND, NULL);
	top = known != NULL ? known->top : xid;
	if (TransactionIdIsValid(ended))
	{
		TransactionId *subxids;

		for (int i = wal_ended_subxids(record, &subxids) - 1; i >= 0; i--)
			(void) hash_search(subtransactions, &subxids[i], HASH_REMOVE, NULL);
		(void) hash_search(subtransactions, &xid, HASH_REMOVE, NULL);
	}
	return top;
}

/*
 * Each run of consecutive transactions gives one to every worker, in an order
 * that varies so that a workload's rhythm cannot send all big ones to one.
 */
static bool
is_dealt_to_me(TransactionId top)
{
	return !TransactionIdIsValid(top) ||
		((uint64) top + murmurhash32(top / shares)) % shares == my_share;
}

static inline bool
is_mine(XLogReaderState *record)
{
	static TransactionId latest_xid = InvalidTransactionId;
	static bool latest_is_mine = true;

	if (shares == 1)
		return true;

	if (XLogRecGetRmid(record) == RM_XACT_ID)
		return is_dealt_to_me(top_transaction(record));

	/* Most records just continue the transaction of the one before. */
	if (XLogRecGetXid(record) != latest_xid)
	{
		latest_xid = XLogRecGetXid(record);
		latest_is_mine = is_dealt_to_me(top_transaction(record));
	}

	/* This kind of message comes out at once, whoever wrote it. */
	if (XLogRecGetRmid(record) == RM_LOGICALMSG_ID &&
		!((xl_logical_message *) XLogRecGetData(record))->transactional)
		return my_share == 0;
	return latest_is_mine;
}

static void
pass_running_xacts(xl_running_xacts *running)
{
	snapshot_seed_observe(decoding);
	if (catalog_commands >= COMMANDS_PER_SNAPSHOT_FILE)
	{
		SnapBuildProcessRunningXacts(decoding->snapshot_builder, decoding->reader->ReadRecPtr + 1, running);
		catalog_commands = 0;
	}
	ReorderBufferAbortOld(decoding->reorder, running->oldestRunningXid);
}

/* Sets the one watcher, from the next record on.  A callback may do this. */
void
range_watch(RecordWatcher function, void *arg)
{
	watcher = function;
	watcher_arg = arg;
}

/* False if the filter ends the range. */
static bool
process_record(XLogReaderState *record, RecordFilter filter, void *arg)
{
	RecordVerdict verdict = RECORD_SKIP;

	if (watcher != NULL)
		watcher(record, watcher_arg);
	if (is_mine(record))
		verdict = filter != NULL ? filter(record, arg) : RECORD_DECODE;
	if (verdict == RECORD_STOP)
		return false;

	if (wal_is_xact(record, XLOG_XACT_INVALIDATIONS))
		catalog_commands++;
	if (XLogRecGetRmid(record) == RM_STANDBY_ID && wal_running_xacts(record) != NULL)
		pass_running_xacts(wal_running_xacts(record));
	else if (verdict == RECORD_SKIP || XLogRecGetRmid(record) == RM_XLOG_ID)
		snapshot_seed_observe(decoding);
	else
		LogicalDecodingProcessRecord(decoding, record);
	return true;
}

/* Decodes this worker's share.  Returns the position up to which it has read. */
XLogRecPtr
range_decode(RecordFilter filter, void *arg)
{
	XLogReaderState *reader = decoding->reader;

	/* Nothing that was looked up as of today may be taken for the past. */
	InvalidateSystemCaches();

	while (wal_next(reader) && process_record(reader, filter, arg))
	{
		reached_lsn = Max(reached_lsn, reader->EndRecPtr);
		if (reader->ReadRecPtr >= reported_lsn + REPORT_DISTANCE &&
			(shares > 1 || batch.len > (int) BATCH_HEADER_SIZE))
			send_batch(reader->EndRecPtr, false);
	}
	return reached_lsn;
}

static shm_mq_handle *
attach_queue(dsm_segment *segment, shm_toc *toc, uint64 key)
{
	shm_mq	   *shared_queue = shm_toc_lookup(toc, key, false);

	shm_mq_set_sender(shared_queue, MyProc);
	return shm_mq_attach(shared_queue, segment, NULL);
}

static void
become_like_caller(const char *settings)
{
	if (!BecomeLockGroupMember(shared->caller, shared->caller_pid))
		proc_exit(0);
	BackgroundWorkerInitializeConnectionByOid(shared->database, shared->login_role,
											  BGWORKER_BYPASS_ALLOWCONN);
	SetCurrentRoleId(shared->current_role, shared->is_superuser);
	bgw_set_option("default_transaction_isolation", "read committed", PGC_S_SESSION);
	bgw_set_option("transaction_timeout", "0", PGC_S_SESSION);

	StartTransactionCommand();

	/* The caller converts our reports, whatever the role's own default is. */
	(void) SetClientEncoding(GetDatabaseEncoding());
	while (*settings != '\0')
	{
		const char *value = settings + strlen(settings) + 1;

		bgw_set_option(settings, value, PGC_S_SESSION);
		settings = value + strlen(value) + 1;
	}
	CommitTransactionCommand();
}

static void
reserve_and_verify(void)
{
	RestartRequest target = {.position = shared->start, .end = shared->end};
	Mark		mark = {0};
	RestartPoint point;

	StartTransactionCommand();
	slot_create_ephemeral(psprintf(OWN_SLOT_PREFIX "range_%d", MyProcPid), OWN_PLUGIN);
	point = restart_point_find(&target);
	if (point.refusal != NULL)
	{
		ReplicationSlotRelease();
		restart_point_refuse(&target, point.refusal);
	}
	plan = point.plan;
	(void) marks_first(marks_from_lsn(plan.restart_lsn, BackwardScanDirection), &mark);
	redo_lsn = mark.redo;
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
}

static void
wait_for_share(int number)
{
	initStringInfo(&batch);
	batch.len = BATCH_HEADER_SIZE;
	reached_lsn = shared->start;
	send_batch(shared->start, false);

	while ((shares = pg_atomic_fetch_add_u32(&shared->shares, 0)) == 0)
		pause_for_latch(NO_TIMEOUT);
	my_share = shared->share[number];
	subtransactions = hash_table_create("pg_slotctl subtransactions", sizeof(TransactionId),
										sizeof(Subtransaction), TopMemoryContext);
}

void
slotctl_decoder_main(Datum argument)
{
	StringInfoData arguments = {0};
	RangeProducer producer;
	dsm_segment *segment;
	shm_toc    *toc;
	int			number;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	memcpy(&number, MyBgworkerEntry->bgw_extra, sizeof(number));

	segment = dsm_attach(DatumGetUInt32(argument));
	if (segment == NULL)
		return;
	toc = shm_toc_attach(RANGE_MAGIC, dsm_segment_address(segment));
	shared = shm_toc_lookup(toc, RANGE_KEY_SHARED, false);
	queue = attach_queue(segment, toc, RANGE_KEY_ROWS(number));
	pq_redirect_to_shm_mq(segment, attach_queue(segment, toc, RANGE_KEY_ERRORS(number)));

	/* Before we take on the caller's dynamic_library_path. */
	producer = (RangeProducer) load_external_function("pg_slotctl", NameStr(shared->producer),
													  true, NULL);
	become_like_caller(shm_toc_lookup(toc, RANGE_KEY_SETTINGS, false));
	pgstat_report_activity(STATE_RUNNING, psprintf("decoding %X/%X to %X/%X",
												   LSN_FORMAT_ARGS(shared->start),
												   LSN_FORMAT_ARGS(shared->end)));
	reserve_and_verify();
	wait_for_share(number);

	arguments.data = shm_toc_lookup(toc, RANGE_KEY_ARGUMENTS, false);
	arguments.len = shared->arguments_length;
	producer(&arguments);

	if (decoding != NULL)
		FreeDecodingContext(decoding);
	ReplicationSlotRelease();
	send_batch(reached_lsn, true);
}
