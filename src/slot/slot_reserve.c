/*
 * slot_reserve.c
 *	  Making the acquired slot hold older WAL and catalog rows.
 *
 * A reservation changes the slot in memory only, and does not mark it dirty.
 * It protects what still exists.  The WAL is checked here.  That the catalog
 * rows still exist must be verified afterwards: see restart/restart_point.c.
 *
 * Other backends must not mistake a reservation for something that the slot has
 * held all along.  Until the slot is written or rolled back, it therefore keeps
 * its previous restart_lsn in candidate_restart_lsn, flagged by a
 * candidate_restart_valid that no consumer can ever confirm.  The server looks
 * at these fields only in the process that has acquired the slot.
 */
#include "postgres.h"

#include "pgstat.h"
#include "storage/latch.h"
#include "storage/proc.h"

#include "base/compat.h"
#include "base/pause.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "wal/wal_archive.h"
#include "wal/wal_segments.h"

/* How long to wait for a checkpoint that may be removing the wanted WAL. */
#define CHECKPOINT_POLL_MS 2
#define CHECKPOINT_POLLS 1500

/* The candidate_restart_valid of a slot that has reserved WAL. */
#define RESERVING PG_UINT64_MAX

/* Goes by the event's name, since minor releases have added events. */
static bool
anyone_waits_for(uint32 class, const char *name)
{
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		const volatile PGPROC *proc = &ProcGlobal->allProcs[i];
		uint32		event = proc->wait_event_info;

		if (event >> 24 == class >> 24 && strcmp(pgstat_get_wait_event(event), name) == 0)
			return true;
	}
	return false;
}

static bool
checkpointer_is_idle(void)
{
	return anyone_waits_for(PG_WAIT_ACTIVITY, "CheckpointerMain");
}

/* Never true before 14.3, which does not report this wait. */
static bool
checkpointer_is_writing_pages(void)
{
	return anyone_waits_for(PG_WAIT_TIMEOUT, "CheckpointWriteDelay");
}

/* Will the next removal of WAL take a reservation that exists now into account? */
static bool
reservation_is_in_time(void)
{
	return checkpointer_is_idle() ||
		(!checkpoint_chooses_wal_early() && checkpointer_is_writing_pages());
}

static void
pause_for_checkpointer(void)
{
	(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, CHECKPOINT_POLL_MS,
					 pause_wait_event(PAUSE_CHECKPOINT));
	CHECK_FOR_INTERRUPTS();
}

/*
 * The oldest WAL that a checkpoint now under way is certain to leave: it keeps
 * what follows its own start, and what slots held when it made its choice.
 */
static XLogRecPtr
oldest_spared_wal(void)
{
	XLogRecPtr	oldest = GetRedoRecPtr();
	List	   *slots = slots_read();
	ListCell   *cell;

	foreach(cell, slots)
	{
		const ReplicationSlot *slot = lfirst(cell);

		if (!slot_is_invalidated(slot) && !XLogRecPtrIsInvalid(slot->data.restart_lsn))
			oldest = Min(oldest, slot->data.restart_lsn);
	}
	list_free_deep(slots);
	return wal_segment_start(oldest);
}

/* The start of the last "megabytes" of WAL, in whole segments. */
static XLogRecPtr
start_of_last(int megabytes)
{
	XLogRecPtr	current = wal_segment_start(wal_end());

	return current - Min(current, wal_segment_start((uint64) megabytes * 1024 * 1024));
}

/* A slot that reaches back further is invalidated by the next checkpoint. */
static XLogRecPtr
oldest_allowed_wal(void)
{
	if (max_slot_wal_keep_size_mb < 0)
		return InvalidXLogRecPtr;
	return lsn_min(start_of_last(Max(max_slot_wal_keep_size_mb, wal_keep_size_mb)),
				   wal_segment_start(GetRedoRecPtr()));
}

/* The oldest LSN that slot_reserve_wal() is likely to accept. */
XLogRecPtr
slot_reserve_oldest_lsn(void)
{
	XLogRecPtr	oldest = lsn_max(wal_oldest(), oldest_allowed_wal());

	if (!reservation_is_in_time())
		oldest = lsn_max(oldest, lsn_min(oldest_spared_wal(), start_of_last(wal_keep_size_mb)));
	return oldest;
}

/* The slot's restart_lsn as it was before any reservation that is in progress. */
XLogRecPtr
slot_unreserved_restart_lsn(const ReplicationSlot *slot)
{
	return slot->candidate_restart_valid == RESERVING ? slot->candidate_restart_lsn : slot->data.restart_lsn;
}

static void
publish_restart_lsn(XLogRecPtr lsn)
{
	ReplicationSlot *slot = MyReplicationSlot;

	SpinLockAcquire(&slot->mutex);
	slot->candidate_restart_lsn = slot_unreserved_restart_lsn(slot);
	slot->candidate_restart_valid = RESERVING;
	slot->data.restart_lsn = lsn;
	SpinLockRelease(&slot->mutex);
	ReplicationSlotsComputeRequiredLSN();
}

/*
 * Reserves WAL from lsn on, unless a checkpoint may already have chosen to
 * remove it.  Such a checkpoint would end this session to invalidate the slot,
 * or worse, remove the WAL and leave the slot.
 *
 * While we hold the allocation lock, a checkpoint that starts cannot get as far
 * as invalidating slots.  But on the minor releases of late 2025 it can make
 * its choice.  So we look at the checkpointer again afterwards, and withdraw
 * the reservation if it has started meanwhile.
 *
 * False if it is worth trying again; true also if the WAL is gone already.
 */
static bool
try_reserve(XLogRecPtr lsn, bool regardless)
{
	XLogRecPtr	previous = MyReplicationSlot->data.restart_lsn;
	bool		spared;
	bool		safe;

	LWLockAcquire(ReplicationSlotAllocationLock, LW_EXCLUSIVE);
	spared = regardless || lsn >= oldest_spared_wal();
	safe = spared || reservation_is_in_time();
	if (safe && wal_is_present(lsn))
	{
		publish_restart_lsn(lsn);
		safe = spared || reservation_is_in_time();
		if (!safe)
			publish_restart_lsn(previous);
	}
	LWLockRelease(ReplicationSlotAllocationLock);
	return safe;
}

/*
 * Makes the acquired slot hold all WAL from lsn on.  Returns NULL, or a
 * sentence that says why it cannot.  May wait a few seconds for a checkpoint.
 */
const char *
slot_reserve_wal(XLogRecPtr lsn)
{
	XLogRecPtr	held = MyReplicationSlot->data.restart_lsn;

	if (!XLogRecPtrIsInvalid(held) && held <= lsn)
		return NULL;
	if (lsn < oldest_allowed_wal() && wal_is_present(lsn))
		return psprintf("It needs WAL from %X/%X, which is more than max_slot_wal_keep_size allows.",
						LSN_FORMAT_ARGS(lsn));

	for (int polls = 0; wal_is_present(lsn); polls++)
	{
		bool		last = polls == CHECKPOINT_POLLS;
		int			kept_mb = last ? wal_keep_size_mb : wal_keep_size_mb / 2;

		/* Well inside wal_keep_size, the checkpoint will leave it too. */
		if (try_reserve(lsn, wal_keep_size_mb > 0 && lsn >= start_of_last(kept_mb)))
			break;
		if (last)
			return psprintf("It needs WAL segment %s, which the running checkpoint is about to remove. Raising wal_keep_size at once, with a reload, saves it.",
							wal_segment_name(lsn));
		pause_for_checkpointer();
	}

	if (MyReplicationSlot->data.restart_lsn != lsn)
		return wal_why_missing(lsn);
	return NULL;
}

/*
 * For a reader that would rather race a checkpoint than give up: holds what
 * can be held, and returns the first LSN from lsn on that is still readable.
 *
 * A reader that starts in the archive holds nothing.  It does not need to, and
 * would fill pg_wal or be ended for passing max_slot_wal_keep_size.
 */
XLogRecPtr
slot_reserve_wal_if_possible(XLogRecPtr lsn)
{
	if (wal_archive_is_enabled() && lsn < slot_reserve_oldest_lsn())
		return lsn_max(lsn, wal_oldest_readable());
	if (slot_reserve_wal(lsn_max(lsn, slot_reserve_oldest_lsn())) != NULL)
		(void) slot_reserve_wal(GetRedoRecPtr());
	return lsn_max(lsn, wal_oldest_readable());
}

/*
 * Gives the acquired slot, which holds no WAL, a restart_lsn at the end of WAL, or
 * takes that away again.  The server makes a decoding context only for a slot
 * that has one.
 */
void
slot_reserve_placeholder(bool wanted)
{
	publish_restart_lsn(wanted ? wal_end() : InvalidXLogRecPtr);
}

/*
 * A checkpoint that began to remove snapshot files before the WAL was reserved
 * could still take one that is written at lsn now.  Waits until it is seen to
 * do something else.
 */
void
slot_reserve_snapshot_files(XLogRecPtr lsn)
{
	XLogRecPtr	redo = GetRedoRecPtr();

	while (lsn < redo && GetRedoRecPtr() == redo && !checkpointer_is_idle() &&
		   !checkpointer_is_writing_pages())
		pause_for_checkpointer();
}

/*
 * From now on, keeps VACUUM from removing the catalog rows that xmin or a later
 * transaction deleted.  Never raises the slot's xmin.
 *
 * No lock may be held while the slots' xmin is recomputed: which locks the
 * server takes there differs between minor releases.  Taking the control lock
 * exclusively beforehand waits out any backend that has read our old xmin and
 * is about to publish its result.  Minor releases before February 2026 publish
 * after releasing that lock, so there a stale result can briefly replace ours,
 * as it can when the server creates a slot.  The next recomputation repairs
 * that, and the slot that protected these rows does one when it lets go.
 */
void
slot_reserve_catalog(TransactionId xmin)
{
	ReplicationSlot *slot = MyReplicationSlot;

	if (TransactionIdIsValid(slot->effective_catalog_xmin) &&
		TransactionIdPrecedesOrEquals(slot->effective_catalog_xmin, xmin))
		return;

	LWLockAcquire(ReplicationSlotControlLock, LW_EXCLUSIVE);
	SpinLockAcquire(&slot->mutex);
	slot->effective_catalog_xmin = xmin;
	SpinLockRelease(&slot->mutex);
	LWLockRelease(ReplicationSlotControlLock);

	ReplicationSlotsComputeRequiredXmin(false);
}
