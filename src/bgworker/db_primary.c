/*
 * db_primary.c
 *	  A cycle on a primary: write a mark and move the keeper.
 *
 * A standby trusts the horizon in the newest mark to say which catalog rows
 * still exist.  So a mark never names a horizon older than what the keeper
 * holds, and the keeper lets go of rows only after a mark that allows it has
 * been flushed.  It even waits one mark longer, so that a standby has moved its
 * slots before replay removes the rows that they held.
 *
 * Each server keeps its own WAL, so the keeper lets go of that without a mark.
 * This is how the window ages on an idle cluster, with nothing being written.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "bgworker/activity.h"
#include "bgworker/db_primary.h"
#include "bgworker/horizon.h"
#include "bgworker/standby_wakeup.h"
#include "failover/slot_publish.h"
#include "history/keeper.h"
#include "history/store_cleanup.h"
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

/*
 * Acquires the keeper and chooses its horizon.  A missing keeper is created, and
 * holds the latest checkpoint and everything from now on.
 */
static HorizonChoice
begin_cycle(const CycleOrder *order)
{
	bool		had_keeper = keeper_read(MyDatabaseId) != NULL;

	if (keeper_acquire())
		return horizon_choose(order->retention_cutoff, order->release_lsn);

	keeper_create(GetRedoRecPtr());

	/* The first mark comes after this, so its xmin is no older. */
	slot_reserve_catalog(GetLatestSnapshot()->xmin);
	return horizon_begin(had_keeper);
}

/*
 * Where the page images start that changes after the horizon may need.  A
 * promoted standby goes on from its last restartpoint, which can be older
 * than the checkpoint that the old primary's marks name.
 */
static XLogRecPtr
oldest_redo(const Mark *horizon)
{
	Mark		promoted = {.redo = GetRedoRecPtr()};
	XLogRecPtr	redo;

	if (horizon->lsn < timeline_begin())
		(void) marks_first(marks_from_lsn(timeline_begin(), ForwardScanDirection), &promoted);
	redo = Min(horizon->redo, promoted.redo);
	return wal_is_present(redo) ? redo : horizon->lsn;
}

/* Thins a long window, but not the marks that its oldest position needs. */
static void
thin_window(const Mark *horizon, const Mark *previous)
{
	MarkChain	chain;

	CommandCounterIncrement();
	if (marks_find_chain(horizon->lsn, &chain))
		marks_thin(chain.last.lsn, previous->time);
}

/* Inserts the mark and commits.  Returns the xmin that the keeper may move to. */
static TransactionId
publish(Mark *mark, const HorizonChoice *choice, List *published, List *current)
{
	const Mark *horizon = &choice->mark;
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
	mark->horizon_xmin = slot_publish_hold(published, current, choice->xmin);
	keeper_move(InvalidXLogRecPtr, InvalidXLogRecPtr, older_xid(held, mark->horizon_xmin));

	activity_count_own_transaction();
	store_freeze();
	if (is_first)
		marks_delete_foreign();
	marks_trim(previous.horizon_lsn, horizon->lsn);
	if (!is_first && !keeper_is_limited_to_pg_wal())
		thin_window(horizon, &previous);
	slot_publish_write(published, current);
	mark_insert(mark);
	CommitTransactionCommand();
	StartTransactionCommand();
	standby_wakeup_send();

	return older_xid(previous.horizon_xmin, mark->horizon_xmin);
}

/*
 * Could xmin pass its greatest age before the next mark is due, when one more
 * mark would move it on to "next"?
 *
 * An xmin takes one mark to become the horizon's and another to reach the
 * keeper.  After a burst of transactions, nothing else may come to cause those.
 */
static bool
xmin_lags(TransactionId xmin, TransactionId next)
{
	return ReadNextTransactionId() - xmin > keeper_max_xid_age() - keeper_xids_per_mark() &&
		TransactionIdPrecedes(xmin, next);
}

/*
 * Runs a cycle, and fills in what it finds in *result.  The caller is in a
 * transaction and holds history_lock(); this may commit the transaction and
 * start another.
 */
void
db_primary_cycle(const CycleOrder *order, CycleResult *result)
{
	List	   *published = slot_publish_read();
	HorizonChoice choice = begin_cycle(order);
	bool		has_horizon = !XLogRecPtrIsInvalid(choice.mark.lsn);
	List	   *current;
	TransactionId xmin;
	XLogRecPtr	redo;

	window_state_write(MyDatabaseId, &choice.state, ERROR);
	slot_meta_write(NameStr(MyReplicationSlot->data.name), (SlotMeta) {.role = SLOT_ORIGINAL});

	current = slot_publish_gather(published);
	redo = has_horizon ? oldest_redo(&choice.mark) : GetRedoRecPtr();
	xmin = MyReplicationSlot->data.catalog_xmin;

	if (order->mark || !has_horizon || choice.is_releasing ||
		slot_publish_is_outdated(published, current, order->active_lsn))
	{
		Mark		mark;

		mark_log(&mark);
		if (!has_horizon)
		{
			choice.mark = mark;
			choice.xmin = mark.xmin;
		}
		xmin = publish(&mark, &choice, published, current);
		result->mark_lsn = mark.lsn;
		result->needs_mark = choice.is_releasing ||
			xmin_lags(choice.xmin, mark.xmin) || xmin_lags(xmin, mark.horizon_xmin);
	}

	keeper_move(choice.mark.lsn, redo, xmin);
	ReplicationSlotRelease();
	result->awaited_xmin = window_read().awaited_xmin;
}
