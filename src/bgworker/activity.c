/*
 * activity.c
 *	  What the launcher can see of the cluster without entering a database.
 *
 * An idle cluster must stay idle, so nothing that a mark itself brings about
 * may count as a reason for the next: not a worker's transaction, not the
 * checkpoint that it makes necessary, not the segment that archive_timeout
 * then closes.
 */
#include "postgres.h"

#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "bgworker/activity.h"
#include "history/event_queue.h"
#include "history/slot_watch.h"
#include "slot/slot_access.h"
#include "slot/slot_state.h"

static pg_atomic_uint64 *own_transactions;

/* As of the last call. */
static List *old_slots = NIL;
static uint64 old_event = 0;
static XLogRecPtr old_end = InvalidXLogRecPtr;
static XLogRecPtr old_important = InvalidXLogRecPtr;
static uint64 old_activity = 0;

static Size
area_size(void)
{
	return sizeof(pg_atomic_uint64);
}

static void
attach_area(void *memory, LWLock *area_lock, bool is_new)
{
	own_transactions = memory;
	if (is_new)
		pg_atomic_init_u64(own_transactions, 0);
}

const ShmemArea activity_area = {"pg_slotctl activity", area_size, attach_area};

/*
 * A worker calls this before it takes a transaction ID, so that the
 * transaction does not count as activity.
 */
void
activity_count_own_transaction(void)
{
	(void) pg_atomic_fetch_add_u64(own_transactions, 1);
}

/*
 * A number that grows whenever a transaction that is not a worker's takes an
 * ID or ends.  While a worker has one open, it is a little too low.
 */
static uint64
others_activity(void)
{
	uint64		events = U64FromFullTransactionId(ReadNextFullTransactionId());

	LWLockAcquire(ProcArrayLock, LW_SHARED);
	events += TransamVariables->xactCompletionCount;
	LWLockRelease(ProcArrayLock);
	return events - 2 * pg_atomic_read_u64(own_transactions);
}

/*
 * Has a standby begun to stream since the last call?  A new one has no WAL for
 * the positions that were published before the cluster fell idle.
 */
static bool
standby_has_joined(void)
{
	static pid_t *streaming = NULL;
	bool		joined = false;

	if (streaming == NULL)
		streaming = MemoryContextAllocZero(TopMemoryContext, max_wal_senders * sizeof(pid_t));
	for (int i = 0; i < max_wal_senders; i++)
	{
		WalSnd	   *sender = &WalSndCtl->walsnds[i];
		pid_t		pid;

		SpinLockAcquire(&sender->mutex);
		pid = sender->state >= WALSNDSTATE_CATCHUP ? sender->pid : 0;
		SpinLockRelease(&sender->mutex);

		if (pid != 0 && pid != streaming[i])
		{
			const PGPROC *proc = BackendPidGetProc(pid);

			joined |= proc != NULL && !OidIsValid(proc->databaseId);
		}
		streaming[i] = pid;
	}
	return joined;
}

static void
observe_wal(Activity *activity)
{
	bool		in_recovery = RecoveryInProgress();
	uint64		count = others_activity();
	XLogRecPtr	end = in_recovery ? GetXLogReplayRecPtr(NULL) : GetXLogInsertRecPtr();
	XLogRecPtr	important = in_recovery ? end : GetLastImportantRecPtr();

	if (standby_has_joined() || count > old_activity)
	{
		old_activity = Max(old_activity, count);
		activity->events++;
		activity->active_lsn = end;
	}
	if (important != old_important && !XLogRecPtrIsInvalid(old_end) && end > old_end)
		activity->written += end - old_end;
	activity->xids = U64FromFullTransactionId(ReadNextFullTransactionId());
	old_end = end;
	old_important = important;
}

static bool
is_same_slot(const ReplicationSlot *old, const ReplicationSlot *new)
{
	SlotState	old_state = slot_state_in_memory(old);
	SlotState	new_state = slot_state_in_memory(new);

	return old->data.database == new->data.database && slot_state_same_kind(&old_state, &new_state);
}

static void
observe_slots(Activity *activity)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	List	   *slots = slots_read();
	ListCell   *old_cell;
	ListCell   *cell;

	MemoryContextSwitchTo(caller);
	foreach(cell, slots)
	{
		ReplicationSlot *slot = lfirst(cell);

		if (slot->data.persistency != RS_PERSISTENT || !slot_is_usable(slot))
		{
			slots = foreach_delete_current(slots, cell);
			pfree(slot);
		}
	}

	if (list_length(slots) != list_length(old_slots))
		activity->slot_changes++;
	forboth(old_cell, old_slots, cell, slots)
	{
		const ReplicationSlot *old = lfirst(old_cell);
		const ReplicationSlot *new = lfirst(cell);

		if (!is_same_slot(old, new) || new->data.confirmed_flush < old->data.confirmed_flush)
			activity->slot_changes++;
		else if (new->data.confirmed_flush > old->data.confirmed_flush && !slot_is_keeper(new))
			activity->slot_progress++;
	}
	list_free_deep(old_slots);
	old_slots = slots;
}

/* A slot that came and went between two ticks shows only as events. */
static void
observe_events(Activity *activity)
{
	uint64		newest;

	slot_watch_observe();
	newest = event_queue_newest();
	if (newest != old_event)
		activity->slot_changes++;
	old_event = newest;
}

/*
 * Brings *activity up to date.  Only the launcher may call this, always with
 * the same struct.
 */
void
activity_take(Activity *activity)
{
	observe_wal(activity);
	observe_slots(activity);
	observe_events(activity);
}
