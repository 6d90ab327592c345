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

#include "base/attempt.h"
#include "base/compat.h"
#include "base/settings.h"
#include "bgworker/db_standby.h"
#include "failover/event_log.h"
#include "failover/promotion.h"
#include "failover/slot_sync.h"
#include "history/keeper.h"
#include "restart/verify_horizon.h"
#include "restart/verify_standby.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "wal/timelines.h"
#include "wal/wal_reader.h"

/* Makes a keeper.  Returns the oldest LSN from which it has WAL and rewrite mappings. */
static XLogRecPtr
start_keeper(void)
{
	XLogRecPtr	lsn = wal_first_record(lsn_max(slot_reserve_oldest_lsn(), keeper_oldest_allowed()));

	/*
	 * Where the horizon can be older, restart_lsn must tell which mappings
	 * exist.
	 */
	if (!keeper_is_limited_to_pg_wal())
		lsn = wal_first_record(verify_mappings_since(lsn));
	keeper_create(lsn);
	return keeper_is_limited_to_pg_wal() ? verify_mappings_since(lsn) : lsn;
}

/*
 * Sets the catalog_xmin of the acquired keeper, which backends trust.  After
 * lowering it, read the primary's horizon again, and back off if that has
 * advanced meanwhile.
 *
 * While the horizon is unknown the keeper holds on, but within the limits: through
 * hot_standby_feedback it holds the primary's catalog rows too.
 */
static void
hold_horizon(const SyncContext *sync)
{
	TransactionId horizon_xmin = sync->horizon_xmin;
	TransactionId held = MyReplicationSlot->data.catalog_xmin;
	const char *why_not;

	if (standby_keeper_lacks_xmin())
		horizon_xmin = InvalidTransactionId;
	else if (!TransactionIdIsValid(horizon_xmin) && !sync->abandoned &&
			 ReadNextTransactionId() - held <= keeper_max_xid_age())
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
move_standby_keeper(const Mark *newest, const SyncContext *sync)
{
	XLogRecPtr	local = keeper_acquire() ? InvalidXLogRecPtr : start_keeper();
	XLogRecPtr	from = newest->horizon_lsn;
	Mark		horizon;

	/* With an archive, the window reaches as far back as the primary's. */
	if (keeper_is_limited_to_pg_wal())
		from = lsn_max(from, lsn_max(local, keeper_oldest_allowed()));
	slot_meta_write(NameStr(MyReplicationSlot->data.name), (SlotMeta) {.role = SLOT_SYNCED});

	if (!marks_first(marks_from_lsn(from, ForwardScanDirection), &horizon))
		horizon.redo = horizon.lsn = wal_first_record(lsn_max(from, MyReplicationSlot->data.restart_lsn));

	/* After a promotion, page images count from our own last restartpoint. */
	keeper_move(horizon.lsn, lsn_min(horizon.redo, GetRedoRecPtr()),
				MyReplicationSlot->data.catalog_xmin);
	hold_horizon(sync);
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
		move_standby_keeper(&newest, &sync);
	slot_sync_update(&sync);
	if (!RecoveryInProgress())
		return;
	move_standby_keeper(&newest, &sync);
	result->horizon_xmin = sync.horizon_xmin;
}

/* The names of this database's slots, the keeper included. */
static List *
slot_names_here(void)
{
	List	   *names = NIL;
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		ReplicationSlot *slot = lfirst(cell);

		if (slot->data.database == MyDatabaseId)
			names = lappend(names, NameStr(slot->data.name));
	}
	return names;
}

/*
 * Has this former primary replayed another primary's marks, with no cycle to
 * notice?  Its slots are then as stale as any synced slot can be.
 */
static bool
was_demoted_unnoticed(const SyncContext *sync, const ReplicationSlot *keeper)
{
	XLogRecPtr	as_of = slot_meta_as_of(NameStr(keeper->data.name));

	return slot_meta_read(NameStr(keeper->data.name)).role == SLOT_ORIGINAL &&
		!XLogRecPtrIsInvalid(as_of) && as_of <= sync->newest_mark && sync->newest_mark < timeline_begin();
}

static bool
has_synced_slots(void)
{
	ListCell   *cell;

	foreach(cell, slot_names_here())
	{
		if (slot_meta_read(lfirst(cell)).role == SLOT_SYNCED)
			return true;
	}
	return false;
}

static void
make_synced(const char *name)
{
	SlotMeta	meta = slot_meta_read(name);

	if (meta.role != SLOT_ORIGINAL)
		return;
	meta.role = SLOT_SYNCED;
	slot_meta_write(name, meta);
}

/* Applies the last mark that came, checks each slot, and settles the keeper. */
static void
check_slots(void)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);
	SyncContext sync = {.after_promotion = true};
	TransactionId keeper_xmin;
	const char *why_not;
	Mark		newest;
	ListCell   *cell;

	sync.marks_are_lost = !begin_sync(&sync, &newest);
	if (sync.marks_are_lost)
		sync.published = NIL;

	if (keeper != NULL && was_demoted_unnoticed(&sync, keeper))
	{
		/* The keeper is last, so that a crash in between changes no answer. */
		foreach(cell, slot_names_here())
		{
			if (!slot_name_is_reserved(lfirst(cell)))
				make_synced(lfirst(cell));
		}
		make_synced(NameStr(keeper->data.name));
	}

	/*
	 * A primary that was only restarted as a standby still has the real
	 * slots.
	 */
	if (!has_synced_slots())
		return;

	/*
	 * From the promotion on, the horizon is only as good as our own hold on
	 * it.
	 */
	sync.how.trust_horizon = keeper != NULL && slot_is_usable(keeper) &&
		TransactionIdIsValid(keeper->data.catalog_xmin);

	/*
	 * Each slot, and the keeper, has held its own catalog rows since the
	 * promotion.  So however late this check comes, it can be judged by the
	 * WAL before that.  The keeper may then claim no more than it has held.
	 */
	keeper_xmin = sync.horizon_xmin;
	if (!TransactionIdIsValid(sync.horizon_xmin) && sync.newest_mark < timeline_begin())
	{
		keeper_xmin = sync.horizon_xmin = verify_standby_horizon_at(timeline_begin(), &why_not);
		if (sync.how.trust_horizon && TransactionIdIsValid(keeper_xmin) &&
			TransactionIdPrecedes(keeper_xmin, keeper->data.catalog_xmin))
			keeper_xmin = keeper->data.catalog_xmin;
	}
	slot_sync_update(&sync);

	if (!sync.how.trust_horizon || !TransactionIdIsValid(keeper_xmin))
		(void) keeper_drop();
	else if (keeper_acquire())
	{
		keeper_move(InvalidXLogRecPtr, InvalidXLogRecPtr, keeper_xmin);
		ReplicationSlotRelease();
	}
}

/* Trouble with the event log must not keep readers waiting.  The next mark reports it. */
static const char *
note_lost_slots(void *arg)
{
	event_log_note_losses();
	return NULL;
}

/*
 * Runs the promotion check, if this database is due for one; see
 * failover/promotion.c.  A primary's cycle must begin with this.  The caller is
 * in a transaction and holds history_lock().
 */
void
db_standby_check_promotion(void)
{
	ListCell   *cell;

	if (!promotion_check_is_due())
		return;

	if (!promotion_check_has_passed(NULL))
	{
		const ReplicationSlot *keeper;

		check_slots();
		(void) attempt_run(note_lost_slots, NULL, NULL);
		keeper = keeper_read(MyDatabaseId);
		if (keeper != NULL)
		{
			slot_meta_set_as_of(NameStr(keeper->data.name), wal_now());
			promotion_make_original(NameStr(keeper->data.name));
		}
		promotion_check_pass(NULL);
	}

	foreach(cell, slot_names_here())
		promotion_make_original(lfirst(cell));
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
