/*
 * restart_plan.c
 *	  Choosing where decoding must restart to be exact from a position on.
 *
 * One mark "precedes" another if every transaction that ran at the first had
 * ended by the second.  Walking back from the position takes at most three:
 *
 *	 read mark ------- restart mark ------- newest mark ------- position
 *
 * Each precedes the next, which gives the two invariants of a plan:
 *
 * 1. A transaction that commits at or after the position began after the
 *	  restart mark.  Decoding from there sees all of it.
 * 2. A transaction that ran at the restart mark began after the read mark.  So
 *	  the WAL from the read mark on is enough to build the catalog snapshot of
 *	  the restart mark, as snapshot_seed.c does.
 *
 * At a quiet mark no transaction ran.  It serves as all the marks that are
 * still missing, so the walk ends there.
 *
 * Any running-transactions record can serve as a mark.  Ours are found in
 * txn_lsn_time, and the server's own by reading the WAL.  A server writes none
 * in its first seconds, but the shutdown checkpoint before them is a quiet mark
 * too, unless a prepared transaction lived through it.
 *
 * A plan only says what is needed.  restart_point.c reserves that, and verifies
 * that it still exists.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "catalog/pg_control.h"
#include "utils/snapmgr.h"

#include "restart/restart_plan.h"
#include "restart/snapshot_file.h"
#include "wal/wal_reader.h"

/*
 * To be called with each mark in turn, from the position backward.  Returns
 * true once the plan is complete.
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

/*
 * Fills in *mark from a running-transactions record or a shutdown checkpoint.
 * Returns false for any other record.
 */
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

/* Reads on to the next record that can serve as a mark; false at the end. */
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

/* WAL can only be read forward, so this steps back a segment at a time. */
static bool
plan_from_wal(XLogRecPtr position, XLogRecPtr oldest, RestartPlan *plan)
{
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
	 * The WAL of the read mark is gone, but another slot that has read past
	 * the restart mark may have left the snapshot there.
	 */
	if (complete || !can_borrow || !snapshot_file_is_trustworthy(plan->restart_lsn))
		return complete;
	plan->snapshot = SNAPSHOT_BORROWED;
	return true;
}

/*
 * Plans the restart for a position, from our marks or from the WAL itself.
 * Returns false, leaving *plan undefined, if that source does not go back far
 * enough.  Nothing is reserved.
 */
bool
restart_plan_make(XLogRecPtr position, PlanSource source, RestartPlan *plan)
{
	if (source == PLAN_FROM_MARKS)
		return plan_from_marks(position, plan);
	return plan_from_wal(position, source == PLAN_FROM_PG_WAL ? wal_oldest() : wal_oldest_readable(), plan);
}

/* The last mark of the first complete chain after "from"; invalid if none. */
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
 * Returns the first position that can be planned from the WAL after "from", or
 * InvalidXLogRecPtr if there is none yet.  If min_xmin is valid, only records
 * whose xmin is at least that are used.
 */
XLogRecPtr
restart_plan_first_position(XLogRecPtr from, TransactionId min_xmin)
{
	return end_of_first_chain(from, min_xmin, true);
}

/*
 * Returns where the server's snapshot builder becomes consistent by itself if
 * it starts at "from", or InvalidXLogRecPtr if that point is not written yet.
 */
XLogRecPtr
restart_plan_consistent_point(XLogRecPtr from)
{
	return end_of_first_chain(from, InvalidTransactionId, false);
}
