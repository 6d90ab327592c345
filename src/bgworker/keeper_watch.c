/*
 * keeper_watch.c
 *	  What the launcher itself does for keepers, without entering a database.
 *
 * The limits hold even when no worker can run, because none is free or the
 * database is locked.  Making a keeper hold less needs no knowledge of marks,
 * since the window is derived from the keeper, so the launcher does it then.
 *
 * A burst of WAL can still pass max_slot_wal_keep_size between two ticks, and a
 * checkpoint then invalidates the keeper.  With an archive that loses no WAL,
 * but it would lose days of catalog rows.  So the launcher holds those in a
 * second slot too, the catalog guard, which has no restart_lsn and so is never
 * invalidated.  It is temporary, and cannot outlast the launcher.
 *
 * The guard's invariant: its catalog_xmin has been held without a break.  It
 * takes an older xmin only from a keeper that is still valid after the guard
 * has begun to hold it.  keeper_acquire() relies on that to revive a keeper.
 */
#include "postgres.h"

#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "bgworker/archive_check.h"
#include "bgworker/catalog_churn.h"
#include "bgworker/downtime.h"
#include "bgworker/keeper_watch.h"
#include "history/keeper.h"
#include "history/window_state.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "slot/slot_write.h"
#include "wal/wal_archive.h"
#include "wal/wal_reader.h"

static bool has_keepers = false;

/* In recovery, when the primary was last heard from; otherwise 0. */
static TimestampTz replayed_at = 0;
static XLogRecPtr replayed_lsn = InvalidXLogRecPtr;

/* To be called when the launcher starts. */
void
keeper_watch_start(void)
{
	downtime_load();
	catalog_churn_load();
}

/* To be called when the launcher exits. */
void
keeper_watch_stop(void)
{
	if (has_keepers)
		downtime_note_alive(true);
	catalog_churn_save();
}

static List *
read_keepers(void)
{
	List	   *keepers = NIL;
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		ReplicationSlot *slot = lfirst(cell);

		if (slot_is_keeper(slot) && slot->data.persistency == RS_PERSISTENT)
			keepers = lappend(keepers, slot);
	}
	return keepers;
}

/* Where the oldest window starts, or InvalidXLogRecPtr without one. */
static XLogRecPtr
oldest_horizon(List *keepers)
{
	XLogRecPtr	oldest = InvalidXLogRecPtr;
	ListCell   *cell;

	foreach(cell, keepers)
	{
		const ReplicationSlot *keeper = lfirst(cell);

		if (slot_is_usable(keeper) && (XLogRecPtrIsInvalid(oldest) || keeper->data.confirmed_flush < oldest))
			oldest = keeper->data.confirmed_flush;
	}
	return oldest;
}

static bool
is_too_old(TransactionId xmin)
{
	return TransactionIdIsValid(xmin) && ReadNextTransactionId() - xmin > keeper_max_xid_age();
}

static void
record_limit(Oid database, WindowLimit limit)
{
	WindowState state = window_state_read(database);

	window_state_set_limit(&state, limit, NULL);
	window_state_write(database, &state, DEBUG1);
}

static void
shed_wal(const ReplicationSlot *keeper)
{
	bool		shortens_window = keeper_is_limited_to_pg_wal();
	XLogRecPtr	lsn;

	if (!slot_is_usable(keeper) || keeper->active_pid != 0 ||
		wal_end() <= keeper->data.restart_lsn + keeper_limit())
		return;

	/* The window cannot reach back across WAL that has gone missing. */
	if (!wal_is_present(keeper->data.restart_lsn))
		shortens_window = true;
	lsn = wal_first_record(lsn_max(keeper_oldest_allowed(), wal_oldest()));
	if (slot_shed_keeper(NameStr(keeper->data.name), lsn, shortens_window ? lsn : InvalidXLogRecPtr,
						 keeper->data.catalog_xmin, keeper->data.catalog_xmin) &&
		shortens_window && lsn > keeper->data.confirmed_flush)
		record_limit(keeper->data.database, LIMIT_WAL_SIZE);
}

/*
 * For a database in which no cycle has succeeded for a while: makes the keeper
 * let go of all catalog rows, if they are too old or is_bloated is set.  That
 * empties the window.
 */
void
keeper_watch_shed_catalog(Oid database, bool is_bloated)
{
	const ReplicationSlot *keeper = keeper_read(database);
	TransactionId others;
	TransactionId xmin = InvalidTransactionId;

	if (keeper == NULL || !slot_is_usable(keeper) || !TransactionIdIsValid(keeper->data.catalog_xmin) ||
		!(is_bloated || is_too_old(keeper->data.catalog_xmin)))
		return;

	/* A standby's keeper can do without an xmin; the next cycle gives it one. */
	if (!RecoveryInProgress())
		xmin = GetOldestActiveTransactionId();

	/* Without a worker, an archive-backed slot would not follow. */
	others = keeper_xmin_of_users(true);
	if (xmin == keeper->data.catalog_xmin ||
		(TransactionIdIsValid(others) && TransactionIdPrecedesOrEquals(others, keeper->data.catalog_xmin)))
		return;
	if (slot_shed_keeper(NameStr(keeper->data.name), InvalidXLogRecPtr,
						 TransactionIdIsValid(xmin) ? wal_now() : InvalidXLogRecPtr, keeper->data.catalog_xmin, xmin))
		record_limit(database, is_bloated ? LIMIT_CATALOG_SIZE : LIMIT_XID_AGE);
}

/* The oldest xmin of the valid keepers, and of the invalidated ones that "guarded" covers. */
static TransactionId
xmin_to_guard(List *keepers, TransactionId guarded)
{
	TransactionId oldest = InvalidTransactionId;
	ListCell   *cell;

	foreach(cell, keepers)
	{
		const ReplicationSlot *keeper = lfirst(cell);
		TransactionId xmin = keeper->data.catalog_xmin;
		bool		awaits_revival = TransactionIdIsValid(guarded) &&
		TransactionIdPrecedesOrEquals(guarded, xmin) && !is_too_old(xmin);

		if (TransactionIdIsValid(xmin) && (slot_is_usable(keeper) || awaits_revival) &&
			(!TransactionIdIsValid(oldest) || TransactionIdPrecedes(xmin, oldest)))
			oldest = xmin;
	}
	return oldest;
}

static void
move_guard(List *keepers)
{
	const ReplicationSlot *guard = slot_read(CATALOG_GUARD_NAME);
	TransactionId held = guard != NULL ? guard->data.catalog_xmin : InvalidTransactionId;
	TransactionId wanted = InvalidTransactionId;

	/* Someone else's slot has the name. */
	if (guard != NULL && guard->active_pid != MyProcPid)
		return;
	if (wal_archive_is_enabled() && max_slot_wal_keep_size_mb >= 0 && !RecoveryInProgress())
		wanted = xmin_to_guard(keepers, held);
	if (guard != NULL && !TransactionIdIsValid(wanted))
		ReplicationSlotDrop(CATALOG_GUARD_NAME, true);
	if (!TransactionIdIsValid(wanted) || wanted == held || (guard == NULL && slots_free() <= SLOTS_LEFT_TO_USERS))
		return;

	if (guard == NULL)
		ReplicationSlotCreate(CATALOG_GUARD_NAME, false, RS_TEMPORARY, false, false, false);
	else
		ReplicationSlotAcquire(CATALOG_GUARD_NAME, true, false);
	slot_reserve_catalog(wanted);

	/* The keeper with that xmin must still be valid, now that we hold it too. */
	if (xmin_to_guard(read_keepers(), held) == wanted)
		slot_write_catalog_xmin(wanted);
	ReplicationSlotRelease();
}

/* The time from the primary's last WAL until our promotion is an outage too. */
static void
watch_for_promotion(void)
{
	if (RecoveryInProgress() && wal_end() != replayed_lsn)
	{
		replayed_lsn = wal_end();
		replayed_at = GetCurrentTimestamp();
	}
	else if (!RecoveryInProgress() && replayed_at != 0)
	{
		if (has_keepers)
			downtime_add(replayed_at);
		replayed_at = 0;
	}
}

/*
 * To be called at each tick of the launcher, once it has accepted invalidation
 * messages.
 */
void
keeper_watch_tick(void)
{
	List	   *keepers = read_keepers();
	ListCell   *cell;

	has_keepers = keepers != NIL;
	watch_for_promotion();
	if (has_keepers)
		downtime_note_alive(false);
	move_guard(keepers);
	foreach(cell, keepers)
		shed_wal(lfirst(cell));
	catalog_churn_observe(has_keepers, oldest_horizon(keepers));
	archive_check_tick(oldest_horizon(keepers));
}
