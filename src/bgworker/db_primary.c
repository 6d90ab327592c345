/*
 * db_primary.c
 *	  A cycle on a primary: write a mark and move the keeper.
 *
 * A standby takes the floor in the newest mark for the truth about which
 * catalog rows exist.  So a floor is never older than what the keeper holds
 * when it is published, and the keeper gives up rows only after a floor that
 * allows it has been flushed.  It even waits one mark longer, so that a
 * standby has moved its slots before replay removes what they held.
 *
 * WAL is each server's own affair.  The keeper lets go of it without a mark,
 * which is how the window ages on an idle cluster with nothing being written.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "bgworker/activity.h"
#include "bgworker/db_primary.h"
#include "bgworker/standby_wakeup.h"
#include "failover/slot_publish.h"
#include "history/keeper.h"
#include "history/window.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "wal/timelines.h"
#include "wal/wal_segments.h"

static TransactionId
older_xid(TransactionId a, TransactionId b)
{
	return TransactionIdPrecedes(a, b) ? a : b;
}

/* Makes a keeper that holds everything from now on, and the latest checkpoint. */
static void
start_keeper(void)
{
	keeper_create(GetRedoRecPtr());

	/* The first mark comes after this, so its xmin is no older. */
	slot_reserve_catalog(GetLatestSnapshot()->xmin);
}

/*
 * The oldest mark that the window should need, as far as the acquired keeper
 * holds it and may go on holding it.  False if no mark so far will do.
 */
static bool
choose_horizon(Mark *horizon)
{
	const ReplicationSlot *keeper = slot_read_acquired();
	TimestampTz cutoff = GetCurrentTimestamp() - (int64) slotctl_history_retention * USECS_PER_SEC;
	XLogRecPtr	from = lsn_max(keeper->data.confirmed_flush, keeper_oldest_allowed());
	RestartPlan plan;
	Mark		aged;

	if (!slot_is_usable(keeper))
		return false;
	if (marks_first(marks_from_time(cutoff, BackwardScanDirection), &aged) && aged.lsn > from &&
		restart_plan_make(aged.lsn, PLAN_FROM_MARKS, &plan))
		from = Max(from, plan.read_lsn);
	return window_first_mark(from, keeper->data.catalog_xmin, horizon);
}

/*
 * Where the page images start that changes after the floor may need.  A
 * promoted standby goes on from its last restartpoint, which can be older
 * than the checkpoint that the old primary's marks name.
 */
static XLogRecPtr
oldest_redo(const Mark *horizon)
{
	Mark		promoted = {.redo = GetRedoRecPtr()};

	if (horizon->lsn < timeline_begin())
		(void) marks_first(marks_from_lsn(timeline_begin(), ForwardScanDirection), &promoted);
	return Min(horizon->redo, promoted.redo);
}

/* Inserts the mark and commits.  Returns the xmin that the keeper may move to. */
static TransactionId
publish(Mark *mark, const Mark *horizon, List *published, List *current)
{
	Mark		previous = {.horizon_lsn = horizon->lsn};
	bool		is_first = !slot_is_usable(MyReplicationSlot);
	TransactionId held;

	/* A new keeper must be on disk before anyone relies on it. */
	if (is_first)
		keeper_move(horizon->lsn, horizon->redo, horizon->xmin);
	held = MyReplicationSlot->data.catalog_xmin;
	if (!marks_newest(&previous) || TransactionIdPrecedes(previous.horizon_xmin, held))
		previous.horizon_xmin = held;

	mark->horizon_lsn = horizon->lsn;
	mark->horizon_xmin = slot_publish_hold(published, current, horizon->xmin);
	keeper_move(InvalidXLogRecPtr, InvalidXLogRecPtr, older_xid(held, mark->horizon_xmin));

	activity_count_own_transaction();
	if (is_first)
		marks_delete_foreign();
	marks_trim(previous.horizon_lsn, horizon->lsn);
	slot_publish_write(published, current);
	mark_insert(mark);
	CommitTransactionCommand();
	StartTransactionCommand();
	standby_wakeup_send();

	return older_xid(previous.horizon_xmin, mark->horizon_xmin);
}

/*
 * Called in a transaction with history_lock() held; may commit it and start
 * another.  The first two arguments are as in CycleOrder.
 */
void
db_primary_cycle(bool must_mark, XLogRecPtr active_lsn, CycleResult *result)
{
	List	   *published = slot_publish_read();
	List	   *current;
	TransactionId xmin;
	XLogRecPtr	redo;
	Mark		horizon;
	bool		has_horizon;

	if (!keeper_acquire())
		start_keeper();
	slot_meta_write(NameStr(MyReplicationSlot->data.name), (SlotMeta) {.role = SLOT_ORIGINAL});

	current = slot_publish_gather(published);
	has_horizon = choose_horizon(&horizon);
	redo = has_horizon ? oldest_redo(&horizon) : GetRedoRecPtr();
	xmin = MyReplicationSlot->data.catalog_xmin;

	if (must_mark || !has_horizon || slot_publish_is_outdated(published, current, active_lsn))
	{
		Mark		mark;

		mark_log(&mark);
		if (!has_horizon)
			horizon = mark;
		xmin = publish(&mark, &horizon, published, current);
		result->mark_lsn = mark.lsn;
	}

	keeper_move(horizon.lsn, redo, xmin);
	ReplicationSlotRelease();
	result->awaited_xmin = window_read().awaited_xmin;
}
