/*
 * db_standby.c
 *	  The cycle of a standby, and the promotion check that ends its time as one.
 *
 * A standby has a keeper of its own, which moves with the primary's horizon,
 * and synced slots, which failover/slot_sync.c looks after.
 *
 * The slots that this server published while it was the primary become synced
 * slots too, but only once a mark of another primary has arrived.  HA tools
 * start a crashed primary as a standby and then promote it, and its slots are
 * then still the real ones.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/settings.h"
#include "bgworker/db_standby.h"
#include "failover/slot_sync.h"
#include "history/keeper.h"
#include "restart/verify_horizon.h"
#include "restart/verify_standby.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "wal/wal_reader.h"

/* Makes a keeper.  Returns the oldest LSN from which it has WAL and rewrite mappings. */
static XLogRecPtr
start_keeper(void)
{
	XLogRecPtr	lsn = wal_first_record(lsn_max(slot_reserve_oldest_lsn(), keeper_oldest_allowed()));

	keeper_create(lsn);
	return verify_mappings_since(lsn);
}

/*
 * Sets the catalog_xmin of the acquired keeper, which backends trust.  After
 * lowering it, read the primary's horizon again, and back off if that has
 * advanced meanwhile.
 */
static void
hold_horizon(TransactionId horizon_xmin)
{
	TransactionId held = MyReplicationSlot->data.catalog_xmin;
	const char *why_not;

	if (standby_keeper_lacks_xmin())
		horizon_xmin = InvalidTransactionId;
	else if (!TransactionIdIsValid(horizon_xmin))
		return;
	keeper_move(InvalidXLogRecPtr, InvalidXLogRecPtr, horizon_xmin);

	if (TransactionIdIsValid(horizon_xmin) &&
		(!TransactionIdIsValid(held) || TransactionIdPrecedes(horizon_xmin, held)))
	{
		TransactionId again = verify_standby_horizon(&why_not);

		if (!TransactionIdIsValid(again) || TransactionIdFollows(again, horizon_xmin))
			keeper_move(InvalidXLogRecPtr, InvalidXLogRecPtr, again);
	}
}

/* Moves the keeper to the primary's horizon, within this server's own limit. */
static void
move_standby_keeper(const Mark *newest, TransactionId horizon_xmin)
{
	XLogRecPtr	from = lsn_max(newest->horizon_lsn, keeper_oldest_allowed());
	Mark		horizon;

	if (!keeper_acquire())
		from = lsn_max(from, start_keeper());
	slot_meta_write(NameStr(MyReplicationSlot->data.name), (SlotMeta) {.role = SLOT_SYNCED});

	if (!marks_first(marks_from_lsn(from, ForwardScanDirection), &horizon))
		horizon.redo = horizon.lsn = wal_first_record(lsn_max(from, MyReplicationSlot->data.restart_lsn));

	/* After a promotion, page images count from our own last restartpoint. */
	keeper_move(horizon.lsn, lsn_min(horizon.redo, GetRedoRecPtr()),
				MyReplicationSlot->data.catalog_xmin);
	hold_horizon(horizon_xmin);
	ReplicationSlotRelease();
}

/*
 * Reads what the newest mark has published.  False if this database has none.
 *
 * The slots are read before the horizon.  Against a newer horizon they can only
 * seem less safe, and the mark that brought it also brings another cycle.
 */
static bool
begin_sync(SyncContext *sync, Mark *newest)
{
	const char *why_not;

	sync->published = slot_publish_read();
	if (!marks_newest(newest))
		return false;
	sync->newest_mark = newest->lsn;
	sync->horizon_xmin = verify_standby_horizon(&why_not);
	sync->spare_imported = standby_guards_slots();
	sync->abandoned = !sync->after_promotion && !TransactionIdIsValid(sync->horizon_xmin) &&
		wal_now() - newest->lsn > history_max_bytes();
	return true;
}

/* Did this server write the newest mark itself, as a primary? */
static bool
was_last_primary(const SyncContext *sync)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);

	return keeper != NULL && TransactionIdIsValid(sync->horizon_xmin) &&
		slot_meta_read(NameStr(keeper->data.name)).role == SLOT_ORIGINAL &&
		sync->newest_mark < slot_meta_as_of(NameStr(keeper->data.name));
}

/*
 * Brings this database's keeper and synced slots up to the newest mark.  The
 * caller is in a transaction and holds history_lock().
 */
void
db_standby_cycle(CycleResult *result)
{
	SyncContext sync = {.how.cheap_only = true};
	Mark		newest;

	/* Rows without a mark of this database were copied from a template. */
	if (!begin_sync(&sync, &newest) || was_last_primary(&sync))
		return;

	/* The keeper goes first, to get a slot and to hold what new slots need. */
	if (keeper_read(MyDatabaseId) == NULL)
		move_standby_keeper(&newest, sync.horizon_xmin);
	slot_sync_update(&sync);
	move_standby_keeper(&newest, sync.horizon_xmin);
	result->horizon_xmin = sync.horizon_xmin;
}

/* The names of this database's slots, keeper included, that have the role. */
static List *
slots_in_role(SlotRole role)
{
	List	   *names = NIL;
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		ReplicationSlot *slot = lfirst(cell);

		if (slot->data.database == MyDatabaseId && slot_meta_read(NameStr(slot->data.name)).role == role)
			names = lappend(names, NameStr(slot->data.name));
	}
	return names;
}

/* From here on the slots are the real ones, and no cycle may drop or move them. */
static void
make_original(SlotRole role)
{
	ListCell   *cell;

	foreach(cell, slots_in_role(role))
	{
		SlotMeta	meta = slot_meta_read(lfirst(cell));

		meta.role = SLOT_ORIGINAL;
		slot_meta_write(lfirst(cell), meta);
	}
}

/*
 * If this database was following until now, applies the last mark that came
 * and checks every slot once more.  New connections wait meanwhile.
 */
void
db_standby_check_promotion(void)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);
	SyncContext sync = {.after_promotion = true};
	Mark		newest;

	if (slots_in_role(SLOT_SYNCED) == NIL)
		return;

	/* From promotion on, the horizon is only as good as our own hold on it. */
	if (begin_sync(&sync, &newest))
	{
		sync.how.trust_horizon = keeper != NULL && slot_is_usable(keeper) &&
			TransactionIdIsValid(keeper->data.catalog_xmin);
		slot_sync_update(&sync);
	}

	if (!sync.how.trust_horizon || !TransactionIdIsValid(sync.horizon_xmin))
		(void) keeper_drop();
	else if (keeper_acquire())
	{
		keeper_move(InvalidXLogRecPtr, InvalidXLogRecPtr, sync.horizon_xmin);
		ReplicationSlotRelease();
	}
	make_original(SLOT_IMPORTED);
	make_original(SLOT_SYNCED);
}

/*
 * For a database whose history has been turned off: drops its synced slots,
 * which would only go stale and hold WAL.
 */
void
db_standby_stop(bool in_recovery)
{
	SyncContext sync = {.after_promotion = !in_recovery, .abandoned = in_recovery};

	sync.spare_imported = !in_recovery || standby_guards_slots();
	slot_sync_review_unpublished(&sync);
}
