/*
 * slot_write.c
 *	  Changing the fields of the acquired slot.
 *
 * The server has no interface for giving a slot a position, so we set the
 * fields of ReplicationSlot ourselves.  Only the files of this folder do
 * that, and they follow the rules that the server's own code follows:
 *
 * - Only the process that has acquired a slot changes it, under the slot's
 *   mutex, so that others never see half of a change.  The exceptions are
 *   slot_shed_keeper() and the launcher's part in slot_archive.c.
 *
 * - A slot gives up WAL or catalog rows only after its new state is on disk.
 *   Otherwise it could come back from a crash needing rows that are gone.
 *
 * Nothing here checks that a position can be decoded.  That is the caller's
 * duty; see restart/restart_point.c.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/compat.h"
#include "slot/slot_write.h"

/*
 * Forgets what an earlier reader meant to advance the slot to, and that the slot
 * has reserved WAL.  The caller holds the mutex.
 */
static void
forget_candidates(ReplicationSlot *slot)
{
	slot->candidate_catalog_xmin = InvalidTransactionId;
	slot->candidate_xmin_lsn = InvalidXLogRecPtr;
	slot->candidate_restart_lsn = InvalidXLogRecPtr;
	slot->candidate_restart_valid = InvalidXLogRecPtr;
}

/* Writes the acquired slot to disk, and then releases what it no longer needs. */
static void
save_acquired(void)
{
	ReplicationSlot *slot = MyReplicationSlot;

	ReplicationSlotMarkDirty();
	ReplicationSlotSave();

	SpinLockAcquire(&slot->mutex);
	slot->effective_catalog_xmin = slot->data.catalog_xmin;
	SpinLockRelease(&slot->mutex);
	ReplicationSlotsComputeRequiredXmin(false);
	ReplicationSlotsComputeRequiredLSN();
}

/* Sets or clears the invalidation.  Either way the slot then holds nothing. */
static void
reset_acquired(bool invalidated)
{
	ReplicationSlot *slot = MyReplicationSlot;

	SpinLockAcquire(&slot->mutex);
	slot_set_invalidated(slot, invalidated);
	slot->data.restart_lsn = InvalidXLogRecPtr;
	slot->data.catalog_xmin = InvalidTransactionId;
	slot->effective_catalog_xmin = InvalidTransactionId;
	forget_candidates(slot);
	SpinLockRelease(&slot->mutex);
}

/*
 * Creates and acquires a logical slot that holds nothing yet, and that goes
 * away when it is released or the server crashes.
 */
void
slot_create_ephemeral(const char *name, const char *plugin)
{
	ReplicationSlotCreate(name, true, RS_EPHEMERAL, false, false, false);
	slot_set_plugin(plugin, InvalidXLogRecPtr);
}

/*
 * Gives the acquired slot, which must be ephemeral, an output plugin.  It
 * decodes prepared transactions from two_phase_at on, if that is valid.
 */
void
slot_set_plugin(const char *plugin, XLogRecPtr two_phase_at)
{
	ReplicationSlot *slot = MyReplicationSlot;
	NameData	name;

	namestrcpy(&name, plugin);
	SpinLockAcquire(&slot->mutex);
	slot->data.plugin = name;
	slot->data.two_phase = !XLogRecPtrIsInvalid(two_phase_at);
	slot_two_phase_at(slot) = two_phase_at;
	SpinLockRelease(&slot->mutex);
}

/* Makes the acquired slot, which must be ephemeral, last as long as the session. */
void
slot_set_temporary(void)
{
	SpinLockAcquire(&MyReplicationSlot->mutex);
	MyReplicationSlot->data.persistency = RS_TEMPORARY;
	SpinLockRelease(&MyReplicationSlot->mutex);
}

/*
 * Moves the acquired slot forward as a consumer's confirmation does: it holds
 * what it held, and the next checkpoint writes it.
 */
void
slot_confirm(XLogRecPtr position)
{
	Assert(position >= MyReplicationSlot->data.confirmed_flush);
	SpinLockAcquire(&MyReplicationSlot->mutex);
	MyReplicationSlot->data.confirmed_flush = position;
	SpinLockRelease(&MyReplicationSlot->mutex);
	ReplicationSlotMarkDirty();
}

/*
 * Makes the acquired, invalidated slot one that holds nothing and can reserve
 * again.  slot_write_state() or slot_roll_back() must follow.
 */
void
slot_clear_invalidation(void)
{
	reset_acquired(false);
}

/* Discards the restart_lsn and xmin that decoding has proposed for the acquired slot. */
void
slot_forget_candidates(void)
{
	SpinLockAcquire(&MyReplicationSlot->mutex);
	forget_candidates(MyReplicationSlot);
	SpinLockRelease(&MyReplicationSlot->mutex);
}

/*
 * Undoes what was done to the acquired slot in memory since "before" was read
 * from it.  Safe while handling an error, even one raised under an LWLock.
 */
void
slot_roll_back(const ReplicationSlot *before)
{
	ReplicationSlot *slot = MyReplicationSlot;

	HOLD_INTERRUPTS();
	LWLockReleaseAll();
	SpinLockAcquire(&slot->mutex);
	slot->data = before->data;
	slot->effective_catalog_xmin = before->effective_catalog_xmin;
	slot->candidate_restart_lsn = before->candidate_restart_lsn;
	slot->candidate_restart_valid = before->candidate_restart_valid;
	SpinLockRelease(&slot->mutex);
	ReplicationSlotsComputeRequiredXmin(false);
	ReplicationSlotsComputeRequiredLSN();
	RESUME_INTERRUPTS();
}

/*
 * Gives the acquired slot a state and a restart point, in one write to disk.
 * The caller has reserved the WAL and the catalog rows.
 */
void
slot_write_state(const SlotState *state, XLogRecPtr restart_lsn, TransactionId catalog_xmin)
{
	ReplicationSlot *slot = MyReplicationSlot;

	SpinLockAcquire(&slot->mutex);
	slot->data.restart_lsn = restart_lsn;
	slot->data.catalog_xmin = catalog_xmin;
	slot->data.confirmed_flush = state->confirmed_flush;
	slot->data.plugin = state->plugin;
	slot->data.two_phase = state->two_phase;
	slot_two_phase_at(slot) = state->two_phase_at;
	slot_set_failover(slot, state->failover);
	forget_candidates(slot);
	SpinLockRelease(&slot->mutex);
	save_acquired();
}

/*
 * Sets the acquired keeper, makes it persistent and writes it to disk.  For
 * what the fields mean in a keeper, see history/keeper.c.
 */
void
slot_write_keeper(XLogRecPtr restart_lsn, XLogRecPtr confirmed_flush, TransactionId catalog_xmin)
{
	ReplicationSlot *keeper = MyReplicationSlot;

	SpinLockAcquire(&keeper->mutex);
	keeper->data.restart_lsn = restart_lsn;
	keeper->data.confirmed_flush = confirmed_flush;
	keeper->data.catalog_xmin = catalog_xmin;
	keeper->data.persistency = RS_PERSISTENT;
	forget_candidates(keeper);
	SpinLockRelease(&keeper->mutex);
	save_acquired();
}

/*
 * Makes the acquired, invalidated keeper valid again, with the confirmed_flush
 * and catalog_xmin that it had.  Another slot must have held that xmin meanwhile.
 */
void
slot_revive_keeper(XLogRecPtr restart_lsn)
{
	ReplicationSlot *keeper = MyReplicationSlot;

	SpinLockAcquire(&keeper->mutex);
	slot_set_invalidated(keeper, false);
	keeper->data.restart_lsn = restart_lsn;
	keeper->effective_catalog_xmin = keeper->data.catalog_xmin;
	SpinLockRelease(&keeper->mutex);
	save_acquired();
}

/* Sets the acquired slot's catalog_xmin.  One older than before must have been reserved. */
void
slot_write_catalog_xmin(TransactionId catalog_xmin)
{
	SpinLockAcquire(&MyReplicationSlot->mutex);
	MyReplicationSlot->data.catalog_xmin = catalog_xmin;
	SpinLockRelease(&MyReplicationSlot->mutex);
	save_acquired();
}

/*
 * Makes a keeper hold less, without acquiring it: that would make DROP DATABASE
 * fail, and its replay too.  The LSNs only move forward, so invalid ones leave
 * them as they are.  The xmin must not be older than the keeper's, or is invalid
 * for none.  Returns false, and does nothing, if the keeper is gone, in use or
 * invalidated, or if its xmin is no longer old_xmin.
 */
bool
slot_shed_keeper(const char *name, XLogRecPtr restart_lsn, XLogRecPtr confirmed_flush,
				 TransactionId old_xmin, TransactionId catalog_xmin)
{
	ReplicationSlot *keeper;
	bool		changed = false;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	keeper = SearchNamedReplicationSlot(name, false);
	if (keeper != NULL)
	{
		SpinLockAcquire(&keeper->mutex);
		changed = keeper->active_pid == 0 && !slot_is_invalidated(keeper) &&
			keeper->data.catalog_xmin == old_xmin;
		if (changed)
		{
			keeper->data.restart_lsn = Max(keeper->data.restart_lsn, restart_lsn);
			keeper->data.confirmed_flush = Max(keeper->data.confirmed_flush, confirmed_flush);
			keeper->data.catalog_xmin = catalog_xmin;
			keeper->just_dirtied = keeper->dirty = true;
		}
		SpinLockRelease(&keeper->mutex);
	}
	LWLockRelease(ReplicationSlotControlLock);
	if (!changed)
		return false;

	/* This is how the server saves slots that it has not acquired. */
	CheckPointReplicationSlots(false);

	/* Whichever slot is in this place now, its saved xmin is safe to hold. */
	SpinLockAcquire(&keeper->mutex);
	if (keeper->active_pid == 0 && !keeper->dirty && keeper->data.catalog_xmin == catalog_xmin)
		keeper->effective_catalog_xmin = catalog_xmin;
	SpinLockRelease(&keeper->mutex);
	ReplicationSlotsComputeRequiredXmin(false);
	ReplicationSlotsComputeRequiredLSN();
	return true;
}

/* Durably makes the acquired slot hold nothing, and fail whoever tries to read it. */
void
slot_invalidate(void)
{
	if (slot_is_invalidated(MyReplicationSlot))
		return;
	reset_acquired(true);
	save_acquired();
}
