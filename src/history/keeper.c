/*
 * keeper.c
 *	  The slot that holds a database's window.
 *
 * Nobody reads a keeper.  Its fields are set directly, and mean:
 *
 *	confirmed_flush	 the horizon: marks from here on may be used
 *	catalog_xmin	 catalog rows are held from here
 *	restart_lsn		 WAL is held in pg_wal from here
 *
 * Normally restart_lsn is the checkpoint before the horizon, whose page images
 * give old rows, and catalog_xmin is the horizon's.  The two can part.  With an
 * archive, restart_lsn obeys history_max_size while the horizon stays behind.
 * And when dead catalog rows pile up, catalog_xmin moves past those that
 * decoding does not read (see catalog_release.c).
 *
 * A keeper is a logical slot because checkpoints keep rewrite mappings and
 * snapshot files for no other kind.  Anyone may drop, advance or invalidate it,
 * so the window is always derived from what the keeper holds now.
 */
#include "postgres.h"

#include "catalog/pg_database.h"
#include "postmaster/autovacuum.h"
#include "storage/lock.h"

#include "base/compat.h"
#include "base/settings.h"
#include "history/keeper.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "slot/slot_reserve.h"
#include "slot/slot_write.h"
#include "wal/wal_archive.h"
#include "wal/wal_reader.h"

/* With less than this, writing a mark would itself exceed the limit. */
#define MIN_LIMIT (UINT64CONST(256) * 1024)

#define MAX_XIDS_PER_MARK 1000000

/* The name that the database's keeper has or would have. */
char *
keeper_name(Oid database)
{
	return psprintf(OWN_SLOT_PREFIX "keeper_%u", database);
}

/*
 * Returns a copy of the database's keeper, usable or not, or NULL if there is
 * none.
 */
ReplicationSlot *
keeper_read(Oid database)
{
	ReplicationSlot *slot = slot_read(keeper_name(database));

	return slot != NULL && slot_is_keeper(slot) ? slot : NULL;
}

/* The most WAL that a keeper may hold, in bytes. */
uint64
keeper_limit(void)
{
	uint64		limit = history_max_bytes();

	/* Let go well before the server would invalidate the slot. */
	if (max_slot_wal_keep_size_mb >= 0)
		limit = Min(limit, wal_segment_start((uint64) max_slot_wal_keep_size_mb << 20) / 4 * 3);
	return Max(limit, MIN_LIMIT);
}

/*
 * The oldest WAL to hold now, so as to stay within the limit until the next
 * cycle.
 */
XLogRecPtr
keeper_oldest_allowed(void)
{
	uint64		limit = keeper_limit();
	XLogRecPtr	now = wal_now();

	return now - Min(now, limit - Min(limit / 4, 4 * mark_distance_bytes()));
}

/* Must a window end where its WAL leaves pg_wal? */
bool
keeper_is_limited_to_pg_wal(void)
{
	return !wal_archive_is_enabled();
}

/*
 * The age that a keeper's catalog_xmin must not pass.  At twice this age,
 * autovacuum would vacuum the catalogs over and over, to no avail.
 */
uint32
keeper_max_xid_age(void)
{
	return (uint32) autovacuum_freeze_max_age / 2;
}

/* The most transaction IDs between two marks. */
uint32
keeper_xids_per_mark(void)
{
	return Min(keeper_max_xid_age() / 8, MAX_XIDS_PER_MARK);
}

/*
 * The oldest catalog_xmin of the users' logical slots, or InvalidTransactionId.
 * Physical slots are left out: theirs can be the echo of a standby's keeper.
 * So are, if wanted, the archive-backed ones, which follow their keeper.
 */
TransactionId
keeper_xmin_of_users(bool with_archive_backed)
{
	TransactionId oldest = InvalidTransactionId;
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		const ReplicationSlot *slot = lfirst(cell);
		TransactionId xmin = slot->effective_catalog_xmin;

		if (slot_is_usable(slot) && !slot_is_own(slot) && TransactionIdIsValid(xmin) &&
			(with_archive_backed || !slot_is_archive_backed(slot) || !slot_is_persistent(slot)) &&
			(!TransactionIdIsValid(oldest) || TransactionIdPrecedes(xmin, oldest)))
			oldest = xmin;
	}
	return oldest;
}

/* The server leaves a session's locks in place when a process exits. */
static void
unlock_at_exit(int code, Datum argument)
{
	LockReleaseSession(DEFAULT_LOCKMETHOD);
}

static bool
try_database_lock(Oid database, LOCKMODE mode, LOCKTAG *tag)
{
	static bool registered = false;

	if (!registered)
		on_shmem_exit(unlock_at_exit, (Datum) 0);
	registered = true;
	SET_LOCKTAG_OBJECT(*tag, InvalidOid, DatabaseRelationId, database, 0);
	return LockAcquire(tag, mode, true, true) != LOCKACQUIRE_NOT_AVAIL;
}

/*
 * Locks the database against being dropped until the process exits, or returns
 * false at once.  DROP DATABASE, and its replay, fail on finding a slot active,
 * so a worker calls this before it acquires one.
 */
bool
keeper_lock_database(Oid database)
{
	LOCKTAG		tag;

	return try_database_lock(database, AccessShareLock, &tag);
}

/* Would a new connection to the database have to wait for a lock? */
bool
keeper_database_is_locked(Oid database)
{
	LOCKTAG		tag;

	if (!try_database_lock(database, RowExclusiveLock, &tag))
		return true;
	(void) LockRelease(&tag, RowExclusiveLock, true);
	return false;
}

/* Has the catalog guard held the keeper's rows without a break?  See keeper_watch.c. */
static bool
is_guarded(const ReplicationSlot *keeper)
{
	const ReplicationSlot *guard = slot_read(CATALOG_GUARD_NAME);

	return guard != NULL && guard->data.persistency == RS_TEMPORARY && SlotIsPhysical(guard) &&
		XLogRecPtrIsInvalid(guard->data.restart_lsn) && TransactionIdIsValid(guard->data.catalog_xmin) &&
		TransactionIdPrecedesOrEquals(guard->data.catalog_xmin, keeper->data.catalog_xmin);
}

/*
 * Acquires this database's keeper, or returns false if there is none.  One that
 * has been invalidated is revived if its catalog rows were guarded, and otherwise
 * dropped.
 */
bool
keeper_acquire(void)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);

	if (keeper == NULL)
		return false;
	ReplicationSlotAcquire(NameStr(keeper->data.name), true, false);
	keeper = slot_read_acquired();
	if (slot_is_usable(keeper))
		return true;

	if (slot_is_invalidated(keeper) && is_guarded(keeper))
	{
		slot_revive_keeper(wal_now());
		if (is_guarded(keeper))
			return true;
	}
	ReplicationSlotRelease();
	(void) keeper_drop();
	return false;
}

/*
 * Returns the sentences that say why no keeper may be created, or NULL if one
 * may.  Only the cluster's first may take one of the last slots.
 */
const char *
keeper_lack_of_slot(void)
{
	List	   *slots = slots_read();
	int			unused = max_replication_slots - list_length(slots);
	bool		is_first = true;
	ListCell   *cell;

	foreach(cell, slots)
	{
		const ReplicationSlot *slot = lfirst(cell);

		/*
		 * The caller's own keeper, which is still being created, does not
		 * count.
		 */
		if (slot->active_pid == MyProcPid && slot->data.persistency == RS_EPHEMERAL)
			unused++;
		else if (slot_is_keeper(slot) && strcmp(NameStr(slot->data.name), keeper_name(slot->data.database)) == 0)
			is_first = false;
	}
	list_free_deep(slots);

	if (unused == 0)
		return "No replication slot is free. Drop a slot, or raise max_replication_slots and restart.";
	if (unused <= SLOTS_LEFT_TO_USERS && !is_first)
		return "The last two replication slots are left free for a base backup or a rescue. Raise max_replication_slots and restart, drop a slot, or run slotctl.disable_history() in a database that needs no history.";
	return NULL;
}

static void
require_slot(void)
{
	const char *lack = keeper_lack_of_slot();

	if (lack != NULL)
		ereport(ERROR,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("this database has no keeper"),
				errdetail_internal("%s", lack));
}

/*
 * Creates and acquires this database's keeper, holding WAL from restart_lsn.  It
 * is ephemeral until keeper_move() has placed it.
 */
void
keeper_create(XLogRecPtr restart_lsn)
{
	const char *refusal;

	/* Another database's worker may be taking a slot at the same time. */
	require_slot();
	slot_create_ephemeral(keeper_name(MyDatabaseId), OWN_PLUGIN);
	require_slot();

	refusal = slot_reserve_wal(restart_lsn);
	if (refusal != NULL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not reserve WAL for the keeper"),
				errdetail_internal("%s", refusal));
}

/*
 * Sets the acquired keeper and writes it to disk.  It holds WAL from "redo",
 * or from horizon_lsn if that would exceed the limit.  Its LSNs only move
 * forward, so invalid ones leave them as they are.  An xmin older than the
 * present one must have been verified.
 */
void
keeper_move(XLogRecPtr horizon_lsn, XLogRecPtr redo, TransactionId xmin)
{
	const ReplicationSlot *keeper = MyReplicationSlot;
	XLogRecPtr	restart_lsn = redo >= keeper_oldest_allowed() ? Min(redo, horizon_lsn) : horizon_lsn;

	restart_lsn = Max(restart_lsn, keeper->data.restart_lsn);
	if (!XLogRecPtrIsInvalid(horizon_lsn) && !keeper_is_limited_to_pg_wal() && restart_lsn < keeper_oldest_allowed())
		restart_lsn = wal_first_record(keeper_oldest_allowed());
	horizon_lsn = Max(horizon_lsn, keeper->data.confirmed_flush);
	if (keeper->data.restart_lsn == restart_lsn && keeper->data.confirmed_flush == horizon_lsn &&
		keeper->data.catalog_xmin == xmin && keeper->effective_catalog_xmin == xmin)
		return;

	slot_write_keeper(restart_lsn, horizon_lsn, xmin);
}

/*
 * Drops this database's keeper, waiting while it is active.  Returns false if
 * there was none.
 */
bool
keeper_drop(void)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);

	if (keeper != NULL)
		ReplicationSlotDrop(NameStr(keeper->data.name), false);
	return keeper != NULL;
}
