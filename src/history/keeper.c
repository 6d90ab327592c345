/*
 * keeper.c
 *	  The slot that holds a database's window.
 *
 * Nobody reads a keeper.  Its fields are set directly, and mean:
 *
 *	confirmed_flush	 the floor: marks from here on may be used
 *	catalog_xmin	 catalog rows are held from here
 *	restart_lsn		 WAL is held from here: the floor, or the checkpoint
 *					 before it, whose page images give old rows
 *
 * It is a logical slot because checkpoints keep rewrite mappings and snapshot
 * files for no other kind.  Anyone may drop, advance or invalidate it, so the
 * window is always derived from what the keeper holds now.
 */
#include "postgres.h"

#include "catalog/pg_database.h"
#include "storage/lock.h"

#include "base/compat.h"
#include "base/settings.h"
#include "history/keeper.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "slot/slot_write.h"
#include "wal/wal_reader.h"

/* With less than this, writing a mark would itself exceed the limit. */
#define MIN_LIMIT (UINT64CONST(256) * 1024)

static char *
keeper_name(Oid database)
{
	return psprintf(OWN_SLOT_PREFIX "keeper_%u", database);
}

/* A copy of the database's keeper, usable or not; NULL if there is none. */
ReplicationSlot *
keeper_read(Oid database)
{
	ReplicationSlot *slot = slot_read(keeper_name(database));

	return slot != NULL && slot_is_keeper(slot) ? slot : NULL;
}

/* The most WAL that a keeper may hold. */
uint64
keeper_limit(void)
{
	uint64		limit = history_max_bytes();

	/* Let go well before the server would invalidate the slot. */
	if (max_slot_wal_keep_size_mb >= 0)
		limit = Min(limit, wal_segment_start((uint64) max_slot_wal_keep_size_mb << 20) / 4 * 3);
	return Max(limit, MIN_LIMIT);
}

/* The oldest WAL to hold now, so as to stay in the limit until the next round. */
XLogRecPtr
keeper_oldest_allowed(void)
{
	uint64		limit = keeper_limit();
	XLogRecPtr	now = wal_now();

	return now - Min(now, limit - Min(limit / 4, 4 * mark_distance_bytes()));
}

/* The server leaves a session's locks in place when a process exits. */
static void
unlock_at_exit(int code, Datum argument)
{
	LockReleaseSession(DEFAULT_LOCKMETHOD);
}

/*
 * DROP DATABASE, and its replay, fail on finding a slot active.  Whoever
 * acquires one in passing takes this lock first.  Never waits.
 */
bool
keeper_lock_database(Oid database)
{
	static bool registered = false;
	LOCKTAG		tag;

	if (!registered)
		on_shmem_exit(unlock_at_exit, (Datum) 0);
	registered = true;
	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	return LockAcquire(&tag, AccessShareLock, true, true) != LOCKACQUIRE_NOT_AVAIL;
}

static void
unlock_database(Oid database)
{
	LOCKTAG		tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	(void) LockRelease(&tag, AccessShareLock, true);
}

/* Acquires this database's keeper.  One that has been invalidated is dropped. */
bool
keeper_acquire(void)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);

	if (keeper == NULL)
		return false;
	if (!slot_is_usable(keeper))
	{
		(void) keeper_drop();
		return false;
	}
	ReplicationSlotAcquire(NameStr(keeper->data.name), true, true);
	return true;
}

/* The new keeper is acquired, and lasts once keeper_move() has placed it. */
void
keeper_create(XLogRecPtr restart_lsn)
{
	const char *refusal;

	if (slots_free() == 0)
		ereport(ERROR,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("no replication slot is free for the keeper"),
				errhint("Drop a slot, or raise max_replication_slots and restart."));
	slot_create_ephemeral(keeper_name(MyDatabaseId), OWN_PLUGIN);
	refusal = slot_reserve_wal(restart_lsn);
	if (refusal != NULL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not reserve WAL for the keeper"),
				errdetail_internal("%s", refusal));
}

/*
 * Sets the acquired keeper.  Its LSNs only move forward, so invalid ones leave
 * them as they are.  An xmin older than the present one must have been proven.
 */
void
keeper_move(XLogRecPtr horizon_lsn, XLogRecPtr redo, TransactionId xmin)
{
	const ReplicationSlot *keeper = MyReplicationSlot;
	XLogRecPtr	restart_lsn = redo >= keeper_oldest_allowed() ? Min(redo, horizon_lsn) : horizon_lsn;

	restart_lsn = Max(restart_lsn, keeper->data.restart_lsn);
	horizon_lsn = Max(horizon_lsn, keeper->data.confirmed_flush);
	if (keeper->data.restart_lsn == restart_lsn && keeper->data.confirmed_flush == horizon_lsn &&
		keeper->data.catalog_xmin == xmin && keeper->effective_catalog_xmin == xmin)
		return;

	slot_write_keeper(restart_lsn, horizon_lsn, xmin);
}

/*
 * The launcher's last resort where no worker can run: lets go of the WAL that
 * is over the limit, which takes no knowledge of marks.
 */
void
keeper_shed(Oid database)
{
	const ReplicationSlot *keeper = keeper_read(database);
	XLogRecPtr	lsn;

	if (keeper == NULL || !slot_is_usable(keeper) || keeper->active_pid != 0 ||
		wal_end() - keeper->data.restart_lsn <= keeper_limit() ||
		!keeper_lock_database(database))
		return;

	lsn = wal_first_record(keeper_oldest_allowed());
	ReplicationSlotAcquire(NameStr(keeper->data.name), true, false);
	if (slot_is_usable(MyReplicationSlot))
		keeper_move(lsn, lsn, MyReplicationSlot->data.catalog_xmin);
	ReplicationSlotRelease();
	unlock_database(database);
}

/* Drops this database's keeper, waiting while it is active.  False if there was none. */
bool
keeper_drop(void)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);

	if (keeper != NULL)
		ReplicationSlotDrop(NameStr(keeper->data.name), false);
	return keeper != NULL;
}
