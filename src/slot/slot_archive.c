/*
 * slot_archive.c
 *	  Slots whose WAL is only in the archive.
 *
 * Such a slot cannot have its true restart_lsn: the server would recycle no
 * WAL, or invalidate the slot.  It has its true confirmed_flush and
 * catalog_xmin, and a nominal restart_lsn that lies inside the page header of a
 * recent segment.  No record can start there, so that value is also the flag
 * that marks the slot as archive-backed.  The flag is saved and copied with the
 * slot in one step, and a reader that knows nothing of it fails, where any valid
 * LSN would make it skip changes.
 *
 * The launcher advances the nominal LSN, so that the slot holds next to no WAL.
 * Likewise the database's worker advances catalog_xmin, which no reader of the
 * archive does.  Neither acquires the slot, which must stay free for its consumer.
 * They leave a slot alone that another process has acquired, unless that process
 * has agreed: one that is moving the slot relies on nobody's dirtying it.
 */
#include "postgres.h"

#include "base/compat.h"
#include "slot/slot_archive.h"
#include "wal/wal_segments.h"

/* Past a short page header, as the server asserts, and inside a long one. */
#define NOMINAL_OFFSET SizeOfXLogShortPHD

/*
 * For each entry of the server's slot array, the process that has agreed to its
 * being advanced, or 0.  Protected by that slot's mutex.
 */
static int *agreed_pids = NULL;

/* The slot for which this process has agreed, if any. */
static ReplicationSlot *agreed_slot = NULL;

static Size
area_size(void)
{
	return mul_size(Max(max_replication_slots, 1), sizeof(int));
}

static void
attach_area(void *memory, LWLock *lock, bool is_new)
{
	agreed_pids = memory;
}

const ShmemArea slot_archive_area = {"pg_slotctl archive-backed slots", area_size, attach_area};

static int *
agreed_pid_of(const ReplicationSlot *slot)
{
	return &agreed_pids[slot - ReplicationSlotCtl->replication_slots];
}

/* Is it a valid logical slot whose restart_lsn is nominal? */
bool
slot_is_archive_backed(const ReplicationSlot *slot)
{
	return SlotIsLogical(slot) && !slot_is_invalidated(slot) &&
		XLogSegmentOffset(slot->data.restart_lsn, wal_segment_size) == NOMINAL_OFFSET;
}

/* Slots that the server itself synchronizes follow the primary's.  Needs the mutex. */
static bool
may_advance(const ReplicationSlot *slot, bool in_recovery)
{
	return slot_is_archive_backed(slot) && !(in_recovery && slot_is_synced(slot)) &&
		(slot->active_pid == 0 || slot->active_pid == *agreed_pid_of(slot));
}

/* The nominal restart_lsn for a slot that becomes archive-backed now. */
XLogRecPtr
slot_archive_current_lsn(void)
{
	return wal_segment_start(wal_end() - 1) + NOMINAL_OFFSET;
}

/*
 * For the launcher: brings the archive-backed slots' restart_lsn up to date.
 * The next checkpoint saves them.
 */
void
slot_archive_advance_all(void)
{
	XLogRecPtr	lsn = slot_archive_current_lsn();
	bool		in_recovery = RecoveryInProgress();
	bool		advanced = false;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (!slot->in_use)
			continue;
		SpinLockAcquire(&slot->mutex);
		if (may_advance(slot, in_recovery) && slot->data.restart_lsn < lsn)
		{
			slot->data.restart_lsn = lsn;

			/* An earlier reader's candidate lies in WAL that is now let go. */
			slot->candidate_restart_lsn = InvalidXLogRecPtr;
			slot->candidate_restart_valid = InvalidXLogRecPtr;
			slot->just_dirtied = true;
			slot->dirty = true;
			advanced = true;
		}
		SpinLockRelease(&slot->mutex);
	}
	LWLockRelease(ReplicationSlotControlLock);

	if (advanced)
		ReplicationSlotsComputeRequiredLSN();
}

/*
 * Raises the xmin that the named slot has on disk or, once that is done, the one
 * that it holds.  False if it may not be advanced, or is now before the position.
 */
static bool
raise_xmin(const char *name, XLogRecPtr position, TransactionId xmin, bool is_saved)
{
	bool		in_recovery = RecoveryInProgress();
	bool		raised = false;
	ReplicationSlot *slot;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	slot = SearchNamedReplicationSlot(name, false);
	if (slot != NULL)
	{
		SpinLockAcquire(&slot->mutex);
		raised = may_advance(slot, in_recovery) && slot->data.confirmed_flush >= position &&
			(is_saved ? slot->data.catalog_xmin == xmin : TransactionIdPrecedesOrEquals(slot->data.catalog_xmin, xmin));
		if (raised && is_saved)
			slot->effective_catalog_xmin = xmin;
		else if (raised)
		{
			slot->data.catalog_xmin = xmin;
			slot->just_dirtied = true;
			slot->dirty = true;
		}
		SpinLockRelease(&slot->mutex);
	}
	LWLockRelease(ReplicationSlotControlLock);
	return raised;
}

/*
 * Makes an archive-backed slot, of which "slot" is a copy, hold no catalog row
 * from before xmin.  The caller has found that decoding from the copy's position
 * reads none.  Does nothing if the slot is being moved, or has been moved back.
 */
void
slot_archive_advance_xmin(const ReplicationSlot *slot, TransactionId xmin)
{
	const char *name = NameStr(slot->data.name);

	/* A reader's reservation can have made it hold more than it says. */
	if (TransactionIdFollows(slot->data.catalog_xmin, xmin))
		xmin = slot->data.catalog_xmin;
	if (!TransactionIdPrecedes(slot->effective_catalog_xmin, xmin) ||
		!raise_xmin(name, slot->data.confirmed_flush, xmin, false))
		return;

	/* This is how the server saves slots that it has not acquired. */
	CheckPointReplicationSlots(false);
	if (raise_xmin(name, slot->data.confirmed_flush, xmin, true))
		ReplicationSlotsComputeRequiredXmin(false);
}

/* Lets others advance the acquired slot, until slot_archive_stop_advance(). */
void
slot_archive_allow_advance(void)
{
	agreed_slot = MyReplicationSlot;
	SpinLockAcquire(&agreed_slot->mutex);
	*agreed_pid_of(agreed_slot) = MyProcPid;
	SpinLockRelease(&agreed_slot->mutex);
}

/*
 * Withdraws that permission, also from a slot that has been released since.
 * Returns the slot's restart_lsn: while the slot stays acquired, it holds all
 * WAL and snapshot files from there on.  InvalidXLogRecPtr if none was given.
 */
XLogRecPtr
slot_archive_stop_advance(void)
{
	ReplicationSlot *slot = agreed_slot;
	XLogRecPtr	lsn;

	if (slot == NULL)
		return InvalidXLogRecPtr;
	agreed_slot = NULL;

	SpinLockAcquire(&slot->mutex);
	if (*agreed_pid_of(slot) == MyProcPid)
		*agreed_pid_of(slot) = 0;
	lsn = slot->data.restart_lsn;
	SpinLockRelease(&slot->mutex);
	return lsn;
}
