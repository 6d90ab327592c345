/*
 * restart_plan.c
 *	  Choosing where decoding must restart to be exact from a position on.
 *
 * Walking back from the position takes at most three marks:
 *
 *	 read mark ------- restart mark ------- newest mark ------- position
 *
 * each of which precedes the next, that is, all transactions that ran at one
 * had ended by the next.  A transaction that commits after the position
 * therefore began after the restart mark, and decoding from there sees it
 * whole.  The catalog snapshot at the restart mark depends only on
 * transactions that began after the read mark; snapshot_seed.c makes it from them.
 * At a quiet mark nothing ran, so the walk ends there.
 *
 * Any running-transactions record can serve as a mark.  txn_lsn_time finds
 * ours without reading WAL; the server's own are found by reading it.  A
 * server writes none in its first seconds, but the shutdown checkpoint before
 * them is a quiet mark too, unless a prepared transaction lived through it.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "catalog/pg_control.h"
#include "utils/snapmgr.h"

#include "restart/restart_plan.h"
#include "wal/wal_reader.h"

/*
 * Takes the marks from the position backward.  True once the plan is complete.
 */
static bool
plan_extend(MarkChain *chain, const Mark *mark, RestartPlan *plan)
{
	if (chain->length > 0 && !mark_precedes(mark, &chain->last))
		return false;
	chain->last = *mark;
	chain->length++;

	plan->read_lsn = mark->lsn;
	if (chain->length < MARK_CHAIN_LENGTH)
	{
		plan->restart_lsn = mark->lsn;
		plan->xmin = mark->xmin;
		plan->snapshot = mark_is_quiet(mark) && !mark->is_shutdown ? SNAPSHOT_QUIET : SNAPSHOT_BUILT;
	}
	return chain->length == MARK_CHAIN_LENGTH || mark_is_quiet(mark);
}

/* What the record says as a mark; false if it is of no kind that can be one. */
bool
restart_plan_mark_of_record(XLogReaderState *record, Mark *mark)
{
	const xl_running_xacts *running = wal_running_xacts(record);

	if (running != NULL)
	{
		*mark = (Mark) {.xmin = running->oldestRunningXid, .xmax = running->nextXid};
	}
	else if (wal_is_xlog(record, XLOG_CHECKPOINT_SHUTDOWN))
	{
		TransactionId next = XidFromFullTransactionId(((CheckPoint *) XLogRecGetData(record))->nextXid);

		*mark = (Mark) {.xmin = next, .xmax = next, .is_shutdown = true};
	}
	else
		return false;
	mark->lsn = record->ReadRecPtr;
	return true;
}

/*
 * Did a prepared transaction live through the shutdown?  If so, it ends later,
 * or is still running at the next running-transactions record or now.
 */
static bool
transaction_survived(const Mark *shutdown)
{
	TransactionId oldest = GetNonHistoricCatalogSnapshot(RelationRelationId)->xmin;
	XLogReaderState *reader = wal_open(shutdown->lsn, wal_now());

	while (wal_next(reader))
	{
		const xl_running_xacts *running = wal_running_xacts(reader);
		TransactionId ended = wal_ended_xid(reader);

		if (running != NULL || (TransactionIdIsValid(ended) && TransactionIdPrecedes(ended, shutdown->xmax)))
		{
			oldest = running != NULL ? running->oldestRunningXid : ended;
			break;
		}
	}
	wal_close(reader);
	return TransactionIdPrecedes(oldest, shutdown->xmax);
}

static bool
next_logged_mark(XLogReaderState *reader, bool with_shutdowns, Mark *mark)
{
	wal_skim(reader, SKIM_DATA);
	while (wal_next(reader))
	{
		if (restart_plan_mark_of_record(reader, mark) &&
			(!mark->is_shutdown || (with_shutdowns && !transaction_survived(mark))))
			return true;
	}
	return false;
}

static bool
plan_from_marks(XLogRecPtr position, RestartPlan *plan)
{
	MarkScan   *scan = marks_from_lsn(position, BackwardScanDirection);
	MarkChain	chain = {0};
	bool		complete = false;
	Mark		mark;

	while (!complete && marks_next(scan, &mark))
		complete = plan_extend(&chain, &mark, plan);
	marks_end(scan);
	return complete;
}

char *
snapshot_file_path(XLogRecPtr lsn)
{
	return psprintf("pg_logical/snapshots/%X-%X.snap", LSN_FORMAT_ARGS(lsn));
}

/* Has the server's snapshot builder left its state for this record on disk? */
bool
snapshot_file_exists(XLogRecPtr restart_lsn)
{
	struct stat status;

	return stat(snapshot_file_path(restart_lsn), &status) == 0;
}

/* WAL can only be read forward, so this steps back a segment at a time. */
static bool
plan_from_wal(XLogRecPtr position, RestartPlan *plan)
{
	XLogRecPtr	oldest = wal_oldest();
	XLogRecPtr	to = lsn_min(position + 1, wal_now());
	MarkChain	chain = {0};
	bool		complete = false;
	bool		can_borrow = false;
	Mark		unread = {0};	/* the earliest mark with no snapshot file */

	while (!complete && to > oldest)
	{
		XLogRecPtr	from = wal_segment_start(to - 1);
		XLogReaderState *reader = wal_open(from, to);
		List	   *marks = NIL;
		Mark		mark;

		while (next_logged_mark(reader, true, &mark))
			marks = lappend(marks, memcpy(palloc(sizeof(Mark)), &mark, sizeof(Mark)));
		wal_close(reader);

		for (int i = list_length(marks) - 1; i >= 0 && !complete; i--)
		{
			const Mark *next = list_nth(marks, i);
			bool		lacks_restart = chain.length < MARK_CHAIN_LENGTH - 1;

			complete = plan_extend(&chain, next, plan);
			if (!lacks_restart)
				continue;
			if (!snapshot_file_exists(next->lsn))
				unread = *next;
			else if (chain.length == MARK_CHAIN_LENGTH - 1)
				can_borrow = XLogRecPtrIsInvalid(unread.lsn) || mark_precedes(next, &unread);
		}
		list_free_deep(marks);
		to = from;
	}

	/*
	 * A slot that has read past the restart mark has left the snapshot there.
	 * For the later files that are needed too, see snapshot_seed.c.
	 */
	if (complete || !can_borrow)
		return complete;
	plan->snapshot = SNAPSHOT_BORROWED;
	return true;
}

/* False if the source does not reach back far enough. */
bool
restart_plan_make(XLogRecPtr position, PlanSource source, RestartPlan *plan)
{
	if (source == PLAN_FROM_MARKS)
		return plan_from_marks(position, plan);
	return plan_from_wal(position, plan);
}

static XLogRecPtr
end_of_first_chain(XLogRecPtr from, TransactionId min_xmin, bool with_shutdowns)
{
	XLogReaderState *reader = wal_open(from, wal_now());
	MarkChain	chain = {0};
	bool		complete = false;
	Mark		mark;

	wal_report_progress(reader, "looking for a consistent point");
	while (!complete && next_logged_mark(reader, with_shutdowns, &mark))
	{
		if (TransactionIdFollowsOrEquals(mark.xmin, min_xmin))
			complete = mark_chain_extend(&chain, &mark);
	}
	wal_close(reader);
	return complete ? chain.last.lsn : InvalidXLogRecPtr;
}

/*
 * The first position that can be planned from the WAL after "from", using
 * only records whose xmin is at least min_xmin, if that is valid.
 * InvalidXLogRecPtr if there is none yet.
 */
XLogRecPtr
restart_plan_first_position(XLogRecPtr from, TransactionId min_xmin)
{
	return end_of_first_chain(from, min_xmin, true);
}

/* Where the server's builder, unaided, is consistent; invalid if not yet. */
XLogRecPtr
restart_plan_consistent_point(XLogRecPtr from)
{
	return end_of_first_chain(from, InvalidTransactionId, false);
}
