/*
 * db_primary.c
 *	  A round on a primary: write a mark and move the keeper.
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
	pin_catalog(GetLatestSnapshot()->xmin);
}

/*
 * The oldest mark that the window should need, as far as the acquired keeper
 * holds it and may go on holding it.  False if no mark so far will do.
 */
static bool
choose_floor(Mark *floor)
{
	const ReplicationSlot *keeper = slot_copy_acquired();
	TimestampTz cutoff = GetCurrentTimestamp() - (int64) slotctl_history_retention * USECS_PER_SEC;
	XLogRecPtr	from = lsn_max(keeper->data.confirmed_flush, keeper_oldest_allowed());
	RestartPlan plan;
	Mark		aged;

	if (!slot_is_usable(keeper))
		return false;
	if (marks_first(marks_from_time(cutoff, BackwardScanDirection), &aged) && aged.lsn > from &&
		plan_restart(aged.lsn, PLAN_FROM_MARKS, &plan))
		from = Max(from, plan.read_lsn);
	return window_first_mark(from, keeper->data.catalog_xmin, floor);
}

/*
 * Where the page images start that changes after the floor may need.  A
 * promoted standby goes on from its last restartpoint, which can be older
 * than the checkpoint that the old primary's marks name.
 */
static XLogRecPtr
oldest_redo(const Mark *floor)
{
	Mark		promoted = {.redo = GetRedoRecPtr()};

	if (floor->lsn < timeline_begin())
		(void) marks_first(marks_from_lsn(timeline_begin(), ForwardScanDirection), &promoted);
	return Min(floor->redo, promoted.redo);
}

/* Inserts the mark and commits.  Returns the xmin that the keeper may move to. */
static TransactionId
publish(Mark *mark, const Mark *floor, List *published, List *current)
{
	Mark		previous = {.floor_lsn = floor->lsn};
	bool		is_first = !slot_is_usable(MyReplicationSlot);
	TransactionId held;

	/* A new keeper must be on disk before anyone relies on it. */
	if (is_first)
		keeper_move(floor->lsn, floor->redo, floor->xmin);
	held = MyReplicationSlot->data.catalog_xmin;
	if (!marks_newest(&previous) || TransactionIdPrecedes(previous.floor_xmin, held))
		previous.floor_xmin = held;

	mark->floor_lsn = floor->lsn;
	mark->floor_xmin = carried_hold(published, current, floor->xmin);
	keeper_move(InvalidXLogRecPtr, InvalidXLogRecPtr, older_xid(held, mark->floor_xmin));

	pulse_count_own_transaction();
	if (is_first)
		marks_delete_foreign();
	marks_trim(previous.floor_lsn, floor->lsn);
	carried_write(published, current);
	mark_insert(mark);
	CommitTransactionCommand();
	StartTransactionCommand();
	doorbell_ring();

	return older_xid(previous.floor_xmin, mark->floor_xmin);
}

/*
 * Called in a transaction with history_lock() held; may commit it and start
 * another.  The first two arguments are as in RoundOrder.
 */
void
lead_round(bool must_mark, XLogRecPtr active_lsn, RoundResult *result)
{
	List	   *published = carried_read();
	List	   *current;
	TransactionId xmin;
	XLogRecPtr	redo;
	Mark		floor;
	bool		has_floor;

	if (!keeper_acquire())
		start_keeper();
	slot_note_write(NameStr(MyReplicationSlot->data.name), (SlotNote) {.role = SLOT_ORIGINAL});

	current = carried_gather(published);
	has_floor = choose_floor(&floor);
	redo = has_floor ? oldest_redo(&floor) : GetRedoRecPtr();
	xmin = MyReplicationSlot->data.catalog_xmin;

	if (must_mark || !has_floor || carried_is_outdated(published, current, active_lsn))
	{
		Mark		mark;

		mark_log(&mark);
		if (!has_floor)
			floor = mark;
		xmin = publish(&mark, &floor, published, current);
		result->mark_lsn = mark.lsn;
	}

	keeper_move(floor.lsn, redo, xmin);
	ReplicationSlotRelease();
	result->awaited_xmin = window_read().awaited_xmin;
}
