/*
 * snapshot_seed.c
 *	  Giving the server's snapshot builder the catalog snapshot of a restart point.
 *
 * Left to itself, the builder needs three running-transactions records to
 * become consistent, and its snapshot can then still be wrong.  It ignores
 * catalog commits in its first phase and can go on using a snapshot that lacks
 * them, so that columns vanish from rows with no error.
 *
 * The plan tells us two things that the builder does not know: the xmin of the
 * restart point, and that every transaction from that xmin on began after
 * read_lsn.  So we "seed" the builder: we show it a made-up record at read_lsn
 * that has this xmin and no running transactions, which makes it consistent.
 * Then we show it every catalog change and every commit from there on.
 *
 * Before the restart point its snapshot is too new, since it takes transactions
 * older than the xmin for ended while they still run.  That is safe because
 * nothing is decoded or saved with it.  At the restart point they have ended,
 * and the snapshot is exact.
 *
 * A range goes straight on to decode.  For a slot the snapshot is saved as the
 * server's usual file, so that any client can read the slot.  If DDL is running
 * at the restart point, we also write the later files until that DDL has ended,
 * because the slot's reader would write them without it: see snapshot_file.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_control.h"
#include "miscadmin.h"
#include "replication/decode.h"
#include "replication/snapbuild.h"

#include "base/compat.h"
#include "restart/snapshot_file.h"
#include "restart/snapshot_seed.h"
#include "slot/slot_reserve.h"
#include "wal/wal_reader.h"

static void
prepare_write(LogicalDecodingContext *context, XLogRecPtr lsn, TransactionId xid, bool last)
{
	resetStringInfo(context->out);
}

/*
 * When 18 is about to spill a transaction that has been rolled back, it empties
 * it and marks its subtransactions as streamed.  It then reports their abort
 * although streaming is off, and plugins crash on that.
 */
static void
ignore_stream_abort(ReorderBuffer *buffer, ReorderBufferTXN *transaction, XLogRecPtr lsn)
{
}

static void
report_lost_snapshot(const RestartPlan *plan)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("could not find the snapshot file for %X/%X",
				   LSN_FORMAT_ARGS(plan->restart_lsn)),
			errdetail("A checkpoint has just removed it."),
			errhint("Try again."));
}

static void
seed(LogicalDecodingContext *context, const RestartPlan *plan)
{
	xl_running_xacts quiet = {.nextXid = plan->xmin, .oldestRunningXid = plan->xmin};
	int			log_level = log_min_messages;

	/* The builder would log that nothing runs here, which need not be true. */
	log_min_messages = Max(log_level, FATAL);
	SnapBuildProcessRunningXacts(context->snapshot_builder, plan->read_lsn, &quiet);
	log_min_messages = log_level;
}

/*
 * Gives a decoding context that has read nothing yet the exact snapshot of the
 * plan's restart point.  The caller has reserved and verified the plan.
 *
 * context->reader is overwritten with a reader that has just read the record at
 * the restart point, and that wal_next() takes on as far as "end".
 */
void
snapshot_seed_context(LogicalDecodingContext *context, const RestartPlan *plan, XLogRecPtr end)
{
	MemoryContext caller;
	Mark		restart;

	caller = MemoryContextSwitchTo(context->context);
	context->reader = wal_open(plan->read_lsn, Max(end, plan->restart_lsn + 1));
	MemoryContextSwitchTo(caller);
	if (!context->streaming)
		context->reorder->stream_abort = ignore_stream_abort;
	if (plan->snapshot != SNAPSHOT_BORROWED)
		seed(context, plan);

	wal_skim(context->reader, SKIM_DATA);
	while (wal_next(context->reader) && context->reader->ReadRecPtr < plan->restart_lsn)
		snapshot_seed_observe(context);
	wal_skim(context->reader, SKIM_INDEXES);

	if (context->reader->ReadRecPtr != plan->restart_lsn ||
		!restart_plan_mark_of_record(context->reader, &restart) || restart.xmin != plan->xmin)
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the WAL at %X/%X does not match its mark",
					   LSN_FORMAT_ARGS(plan->restart_lsn)),
				errhint("Run slotctl.disable_history(), then slotctl.enable_history()."));

	if (plan->snapshot == SNAPSHOT_BORROWED)
		SnapBuildProcessRunningXacts(context->snapshot_builder, plan->restart_lsn,
									 wal_running_xacts(context->reader));
	if (!DecodingContextReady(context))
		report_lost_snapshot(plan);
}

/*
 * Makes a decoding context for the acquired slot, and seeds it in that way.
 * Output is for the transactions that commit at or after "position", and none is
 * streamed while in progress.  The caller frees the context.
 */
LogicalDecodingContext *
snapshot_seed_begin(const RestartPlan *plan, XLogRecPtr position, XLogRecPtr end,
					bool fast_forward, List *options, LogicalOutputPluginWriterWrite write)
{
	bool		holds_no_wal = XLogRecPtrIsInvalid(MyReplicationSlot->data.restart_lsn);
	LogicalDecodingContext *context;

	/* So it is with a range that starts in the archive. */
	if (holds_no_wal)
		slot_reserve_placeholder(true);
	context = CreateDecodingContext(position, options, fast_forward,
									XL_ROUTINE(.page_read = NULL),
									prepare_write, write, NULL);
	if (holds_no_wal)
		slot_reserve_placeholder(false);
	context->streaming = false;
	XLogReaderFree(context->reader);
	snapshot_seed_context(context, plan, end);
	return context;
}

/* Processes the record as in fast-forward, where a plugin must not be asked. */
static void
process_without_output(LogicalDecodingContext *context)
{
	LogicalDecodeFilterByOriginCB filter_by_origin = context->callbacks.filter_by_origin_cb;
	LogicalDecodeFilterPrepareCB filter_prepare = context->callbacks.filter_prepare_cb;
	bool		fast_forward = context->fast_forward;

	context->fast_forward = true;
	context->callbacks.filter_by_origin_cb = NULL;
	context->callbacks.filter_prepare_cb = NULL;
	LogicalDecodingProcessRecord(context, context->reader);
	context->fast_forward = fast_forward;
	context->callbacks.filter_by_origin_cb = filter_by_origin;
	context->callbacks.filter_prepare_cb = filter_prepare;
}

/*
 * Takes the place of LogicalDecodingProcessRecord() for a record that is to give
 * no output.  The record still counts for the catalog snapshot, and as the
 * start of its transaction, whose LSN a plugin reports for BEGIN.  No snapshot
 * file is read or written.
 */
void
snapshot_seed_observe(LogicalDecodingContext *context)
{
	XLogReaderState *record = context->reader;
	TransactionId xid = XLogRecGetXid(record);

	if (TransactionIdIsValid(XLogRecGetTopXid(record)))
		ReorderBufferAssignChild(context->reorder, XLogRecGetTopXid(record), xid,
								 record->ReadRecPtr);
	ReorderBufferProcessXid(context->reorder, xid, record->ReadRecPtr);

	if (wal_is_heap2(record, XLOG_HEAP2_NEW_CID))
		ReorderBufferXidSetCatalogChanges(context->reorder, xid, record->ReadRecPtr);
	else if (wal_is_xact(record, XLOG_XACT_INVALIDATIONS))
	{
		/* Its commit runs the invalidations only if it has a base snapshot. */
		if (TransactionIdIsValid(xid))
			(void) SnapBuildProcessChange(context->snapshot_builder, xid, record->ReadRecPtr);
		LogicalDecodingProcessRecord(context, record);
	}
	else if (XLogRecGetRmid(record) == RM_XACT_ID)
		process_without_output(context);
}

/* Has a transaction that runs at the current record changed the catalogs? */
static bool
ddl_is_running(LogicalDecodingContext *context)
{
	const xl_running_xacts *running = wal_running_xacts(context->reader);

	for (int i = 0; running != NULL && i < running->xcnt; i++)
	{
		if (ReorderBufferXidHasCatalogChanges(context->reorder, running->xids[i]))
			return true;
	}
	return false;
}

/*
 * From the restart point, writes a file wherever a reader would, until the
 * transactions that ran at that point have ended.
 */
static void
write_later_snapshots(LogicalDecodingContext *context)
{
	XLogReaderState *reader = context->reader;
	TransactionId xmax = wal_running_xacts(reader)->nextXid;

	wal_skim(reader, SKIM_DATA);
	while (wal_next(reader))
	{
		const xl_running_xacts *running = wal_running_xacts(reader);

		if (running != NULL && TransactionIdFollowsOrEquals(running->oldestRunningXid, xmax))
			break;
		if (running != NULL || wal_is_xlog(reader, XLOG_CHECKPOINT_SHUTDOWN) ||
			wal_is_xlog(reader, XLOG_END_OF_RECOVERY))
			snapshot_file_write(context->snapshot_builder, context->reader->ReadRecPtr);
		else
			snapshot_seed_observe(context);
	}
}

/*
 * Leaves the snapshot file from which any reader of the acquired slot becomes
 * consistent at the plan's restart point.  A quiet point needs none.  Raises an
 * error if the plan relies on another slot's file and that has been removed.
 */
void
snapshot_seed_write(const RestartPlan *plan)
{
	LogicalDecodingContext *context;
	XLogRecPtr	position = Max(plan->restart_lsn, MyReplicationSlot->data.confirmed_flush);

	if (plan->snapshot == SNAPSHOT_BUILT)
	{
		context = snapshot_seed_begin(plan, position, wal_now(), true, NIL, NULL);
		snapshot_file_write(context->snapshot_builder, context->reader->ReadRecPtr);
		if (ddl_is_running(context))
			write_later_snapshots(context);
		FreeDecodingContext(context);
	}
	if (plan->snapshot != SNAPSHOT_QUIET && !snapshot_file_exists(plan->restart_lsn))
		report_lost_snapshot(plan);
}
