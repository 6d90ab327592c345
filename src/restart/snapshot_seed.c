/*
 * snapshot_seed.c
 *	  Giving the server's snapshot builder the catalog snapshot of a restart point.
 *
 * Left to itself the builder needs three running-transactions records to
 * become consistent, and what it then has is not sound: it ignores catalog
 * commits in its first phase, and can go on using a snapshot that lacks them.
 * Columns vanish from rows without an error.
 *
 * We know more than it does: the xmin of the restart point, and that every
 * transaction from that xmin on began after the plan's read_lsn.  So the
 * builder is seeded as if a quiet record with that xmin stood at read_lsn,
 * and is shown every catalog change and commit from there.  Until the restart
 * point its snapshot is too new, since it takes older transactions that still
 * run for ended; nothing is decoded or written with it.  At the restart point
 * they have ended, and the snapshot is exact.
 *
 * A snapshot file also lists the running transactions that have changed the
 * catalogs.  From 16 on, a reader that starts from a file leaves that list out
 * of the files that it writes, and whoever starts from one of those loses the
 * DDL.  So we trust no file that we can build, and we write all the files up
 * to the end of such transactions, as an ordinary slot's first pass has: the
 * server replaces none.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xact.h"
#include "catalog/pg_control.h"
#include "miscadmin.h"
#include "replication/decode.h"
#include "replication/snapbuild.h"
#include "storage/fd.h"

#include "base/compat.h"
#include "restart/snapshot_seed.h"
#include "wal/wal_reader.h"

static void
prepare_write(LogicalDecodingContext *context, XLogRecPtr lsn, TransactionId xid, bool last)
{
	resetStringInfo(context->out);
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
 * Makes a decoding context for the acquired slot that has seen the WAL before
 * the plan's restart point.  Its reader stands on that point, and goes up
 * to "end".  Output is for the transactions after "position".
 */
LogicalDecodingContext *
snapshot_seed_begin(const RestartPlan *plan, XLogRecPtr position, XLogRecPtr end,
					bool fast_forward, List *options, LogicalOutputPluginWriterWrite write)
{
	LogicalDecodingContext *context;
	MemoryContext caller;
	Mark		restart;

	context = CreateDecodingContext(position, options, fast_forward,
									XL_ROUTINE(.page_read = NULL),
									prepare_write, write, NULL);
	XLogReaderFree(context->reader);
	caller = MemoryContextSwitchTo(context->context);
	context->reader = wal_open(plan->read_lsn, Max(end, plan->restart_lsn + 1));
	MemoryContextSwitchTo(caller);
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
 * Shows the builder the current record, of a transaction that is not to be
 * output: only its effect on the catalogs counts.
 */
void
snapshot_seed_observe(LogicalDecodingContext *context)
{
	XLogReaderState *record = context->reader;
	TransactionId xid = XLogRecGetXid(record);

	if (TransactionIdIsValid(XLogRecGetTopXid(record)))
		ReorderBufferAssignChild(context->reorder, XLogRecGetTopXid(record), xid,
								 record->ReadRecPtr);

	if (wal_is_heap2(record, XLOG_HEAP2_NEW_CID))
		ReorderBufferXidSetCatalogChanges(context->reorder, xid, record->ReadRecPtr);
	else if (wal_is_xact(record, XLOG_XACT_INVALIDATIONS))
	{
		/* They are run at its commit, which takes it to have a snapshot. */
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
 * Writes the file for the current record, over any that is there.  It goes by
 * way of an LSN that is this process's own, and that no checkpoint cleans up.
 */
static void
write_snapshot_file(LogicalDecodingContext *context)
{
	XLogRecPtr	spare = PG_UINT64_MAX - MyProcPid;
	char	   *written = snapshot_file_path(spare);

	(void) unlink(written);
	SnapBuildSerializationPoint(context->snapshot_builder, spare);
	(void) durable_rename(written, snapshot_file_path(context->reader->ReadRecPtr), ERROR);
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
			write_snapshot_file(context);
		else
			snapshot_seed_observe(context);
	}
}

/*
 * Leaves the snapshot file from which any reader of the acquired slot becomes
 * consistent at the plan's restart point.  A quiet point needs none.
 */
void
snapshot_seed_write(const RestartPlan *plan)
{
	LogicalDecodingContext *context;
	XLogRecPtr	position = Max(plan->restart_lsn, MyReplicationSlot->data.confirmed_flush);

	if (plan->snapshot == SNAPSHOT_BUILT)
	{
		context = snapshot_seed_begin(plan, position, wal_now(), true, NIL, NULL);
		write_snapshot_file(context);
		if (ddl_is_running(context))
			write_later_snapshots(context);
		FreeDecodingContext(context);
	}
	if (plan->snapshot != SNAPSHOT_QUIET && !snapshot_file_exists(plan->restart_lsn))
		report_lost_snapshot(plan);
}
