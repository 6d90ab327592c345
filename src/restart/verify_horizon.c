/*
 * verify_horizon.c
 *	  Showing that the catalog rows and rewrite mappings of a restart point still exist.
 *
 * There are two cheap proofs, both to be taken after the pin.
 *
 * A witness is a logical slot that has held both since before the restart
 * point.  Its xmin alone would show nothing: standby feedback can move the
 * server's horizon back over rows that are gone, and a slot made then
 * inherits it.  Every slot that we place keeps this argument true, by
 * publishing no xmin that was not proven.
 *
 * On a standby it is the primary that removes rows, so the proof is the floor
 * in the newest mark, which the primary flushes before its keeper moves.
 *
 * Where neither holds, verify_wal.c can still show that nothing needed was lost.
 */
#include "postgres.h"

#include "access/xlog_internal.h"

#include "base/compat.h"
#include "restart/snapshot_file.h"
#include "restart/verify_horizon.h"
#include "slot/slot_access.h"
#include "slot/slot_meta.h"
#include "wal/timelines.h"
#include "wal/wal_reader.h"

/* From where the slot holds all: before its floor, a keeper holds only WAL. */
XLogRecPtr
verify_held_since(const ReplicationSlot *slot)
{
	return slot_is_keeper(slot) ? slot->data.confirmed_flush : slot->data.restart_lsn;
}

/*
 * The slots that have been in place since lsn.  The acquired slot has been
 * pinned, so it counts as it was before: as "self", if that is not NULL.
 */
static List *
slots_in_place_since(XLogRecPtr lsn, const ReplicationSlot *self)
{
	List	   *slots = NIL;
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		ReplicationSlot *slot = lfirst(cell);

		if (self != NULL && strcmp(NameStr(slot->data.name), NameStr(self->data.name)) == 0)
			*slot = *self;
		if (slot_is_usable(slot) && verify_held_since(slot) <= lsn)
			slots = lappend(slots, slot);
	}
	return slots;
}

/* Can replay have removed rows since lsn without the slot showing it? */
static bool
replay_may_have_harmed(const ReplicationSlot *slot, XLogRecPtr lsn)
{
	SlotRole	role = slot_meta_read(NameStr(slot->data.name)).role;
	bool		in_recovery = RecoveryInProgress();

	if (!in_recovery && lsn >= timeline_begin() && (role == SLOT_UNKNOWN || role == SLOT_ORIGINAL))
		return false;
	if (slot->data.database != MyDatabaseId)
		return true;
	return !SERVER_DECODES_IN_RECOVERY && (in_recovery || role != SLOT_ORIGINAL);
}

static bool
holds_xmin(TransactionId held, TransactionId needed)
{
	return TransactionIdIsValid(held) && TransactionIdPrecedesOrEquals(held, needed);
}

/* Is some slot a witness for the plan?  For "self", see slots_in_place_since(). */
bool
verify_by_slot(const RestartPlan *plan, const ReplicationSlot *self)
{
	ListCell   *cell;

	foreach(cell, slots_in_place_since(plan->restart_lsn, self))
	{
		const ReplicationSlot *slot = lfirst(cell);

		if (holds_xmin(slot->data.catalog_xmin, plan->xmin) &&
			holds_xmin(slot->effective_catalog_xmin, plan->xmin) &&
			!replay_may_have_harmed(slot, plan->restart_lsn))
			return true;
	}
	return false;
}

/* Has some slot kept checkpoints from removing mapping and snapshot files? */
bool
verify_files_are_held(XLogRecPtr lsn, const ReplicationSlot *self)
{
	ListCell   *cell;

	foreach(cell, slots_in_place_since(lsn, self))
	{
		const ReplicationSlot *slot = lfirst(cell);

		/*
		 * Other tools copy slot files to an old server's standby after the
		 * fact.
		 */
		if (SERVER_DECODES_IN_RECOVERY || (!RecoveryInProgress() && lsn >= timeline_begin()) ||
			slot_meta_read(NameStr(slot->data.name)).role != SLOT_UNKNOWN)
			return true;
	}
	return false;
}

/* Is a reader that starts at restart_lsn consistent at once? */
bool
verify_has_snapshot(XLogRecPtr restart_lsn)
{
	const xl_running_xacts *running = NULL;
	XLogReaderState *reader;
	bool		quiet;

	if (snapshot_file_exists(restart_lsn))
		return true;
	if (!wal_is_present(restart_lsn))
		return false;

	/* A list of locks can come first. */
	reader = wal_open(restart_lsn, wal_now());
	while (running == NULL && wal_next(reader) && XLogRecGetRmid(reader) == RM_STANDBY_ID)
		running = wal_running_xacts(reader);
	quiet = running != NULL && running->oldestRunningXid == running->nextXid;
	wal_close(reader);
	return quiet;
}

/* The first LSN from lsn on after which no catalog was rewritten. */
XLogRecPtr
verify_mappings_since(XLogRecPtr lsn)
{
	XLogReaderState *reader = wal_open(lsn, wal_now());

	while (wal_next(reader))
	{
		if (wal_is_heap2(reader, XLOG_HEAP2_REWRITE))
			lsn = reader->EndRecPtr;
	}
	wal_close(reader);
	return lsn;
}
