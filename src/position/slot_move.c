/*
 * slot_move.c
 *	  Putting a slot at a position.
 *
 * While a restart point is being reserved and verified, the slot has a
 * restart_lsn from which nobody could decode exactly.  That state must never
 * reach the disk or a reader.  A new slot is therefore ephemeral until it is
 * complete.  An existing slot is saved first, stays clean so that no checkpoint
 * writes it, and is rolled back after a refusal or an error.  One write then
 * makes the whole move, so a crash finds the slot at the old place or the new.
 */
#include "postgres.h"

#include "base/bgw.h"
#include "base/compat.h"
#include "history/event_queue.h"
#include "history/history.h"
#include "history/slot_watch.h"
#include "history/worker_requests.h"
#include "position/slot_move.h"
#include "restart/snapshot_seed.h"
#include "restart/verify_horizon.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "slot/slot_reserve.h"
#include "wal/wal_archive.h"
#include "wal/wal_reader.h"
#include "wal/wal_segments.h"

/* A slot that is being created. */
typedef struct NewSlot
{
	const SlotState *state;
	RestartRequest target;
	bool		temporary;
	SlotRole	role;
	SlotEventKind event;
} NewSlot;

/* Error callback.  The argument is the acquired slot as it was before the move. */
static void
roll_back_move(int code, Datum argument)
{
	slot_roll_back((const ReplicationSlot *) DatumGetPointer(argument));
}

/*
 * Raises an error now, rather than at the first read, if the archive lacks that
 * WAL.  That is for a user who waits for the answer.  A database's worker does not
 * ask, since an archive that hangs would hold up marks and all other slots, and
 * one that fails for a moment at a promotion would cost the slot.
 */
static void
check_archive_has(XLogRecPtr lsn)
{
	XLogReaderState *reader = wal_open(lsn, lsn + 1);

	(void) wal_next(reader);
	wal_close(reader);
}

/* May leave reservations on the slot after a refusal or an error. */
static const char *
move_acquired(const SlotState *state, RestartRequest target, const ReplicationSlot *before)
{
	bool		is_ahead = slot_is_usable(before) && target.position >= before->data.confirmed_flush;
	bool		forward = is_ahead && !slot_is_archive_backed(before);
	RestartPoint point;

	if (slot_is_invalidated(before))
		slot_clear_invalidation();

	/*
	 * Going forward, the slot's own restart point will do if no later one
	 * does.
	 */
	target.cheap_only |= forward;
	target.force &= !forward;

	/* An archive-backed slot depends on the launcher. */
	if (!forward && wal_archive_is_enabled() && shmem_is_available())
		target.archive = ARCHIVE_IF_NEEDED;
	point = restart_point_find(&target);
	if (forward && (point.refusal != NULL || point.plan.restart_lsn <= before->data.restart_lsn))
	{
		slot_write_state(state, before->data.restart_lsn, before->data.catalog_xmin);
		return NULL;
	}
	if (point.refusal != NULL)
		return point.refusal;

	if (point.in_archive)
	{
		if (!is_ahead && !bgw_is_database_worker())
			check_archive_has(point.plan.read_lsn);
		slot_write_state(state, slot_archive_current_lsn(), point.catalog_xmin);
		return NULL;
	}

	if (point.plan.snapshot != SNAPSHOT_QUIET && !verify_files_are_held(point.plan.restart_lsn))
		slot_reserve_snapshot_files(point.plan.restart_lsn);
	snapshot_seed_write(&point.plan);
	slot_write_state(state, point.plan.restart_lsn, point.catalog_xmin);
	return NULL;
}

/*
 * Gives the acquired slot the state, and makes it valid again if it was
 * invalidated.  The position of "target" is ignored.  Returns NULL, or the
 * refusal with the slot unchanged.
 */
const char *
slot_move_acquired(const SlotState *state, RestartRequest target)
{
	ReplicationSlot *before;
	const char *volatile refusal = NULL;

	/* An invalidation goes on record before it is undone. */
	if (slot_is_invalidated(MyReplicationSlot))
		slot_watch_observe();

	ReplicationSlotSave();
	before = slot_read_acquired();
	target.position = state->confirmed_flush;

	PG_ENSURE_ERROR_CLEANUP(roll_back_move, PointerGetDatum(before));
	{
		refusal = move_acquired(state, target, before);
	}
	PG_END_ENSURE_ERROR_CLEANUP(roll_back_move, PointerGetDatum(before));

	if (refusal != NULL)
		slot_roll_back(before);
	return refusal;
}

/* Releases the acquired slot, if there is one.  Safe while handling an error. */
void
slot_move_release(void)
{
	if (MyReplicationSlot == NULL)
		return;
	HOLD_INTERRUPTS();
	LWLockReleaseAll();
	ReplicationSlotRelease();
	RESUME_INTERRUPTS();
}

/*
 * Runs the attempt and releases the slot however it ends: the server releases
 * nothing when an error is caught in a subtransaction.
 */
static const char *
run_and_release(Attempt attempt, void *arg)
{
	const char *volatile refusal = NULL;

	PG_TRY();
	{
		refusal = attempt(arg);
	}
	PG_FINALLY();
	{
		slot_move_release();
	}
	PG_END_TRY();
	return refusal;
}

/* Places the acquired slot and, unless that is refused, makes it stay. */
static const char *
complete_new_slot(void *arg)
{
	const NewSlot *new = arg;
	const char *refusal = slot_move_acquired(new->state, new->target);

	if (refusal != NULL)
		return refusal;
	if (new->temporary)
	{
		slot_set_temporary();
		return NULL;
	}
	if (new->role != SLOT_UNKNOWN)
		slot_meta_write(NameStr(new->state->name), (SlotMeta) {new->role, new->state->timeline, false});
	slot_watch_adopt();
	ReplicationSlotPersist();
	event_queue_add(new->event, MyReplicationSlot, InvalidXLogRecPtr, new->state->confirmed_flush);
	return NULL;
}

/*
 * Creates a slot with the state.  A persistent one gets the role, unless that
 * is SLOT_UNKNOWN.  Returns NULL, or the refusal with no slot left behind.
 */
const char *
slot_move_new(const SlotState *state, RestartRequest target, bool temporary, SlotRole role)
{
	NewSlot		new = {state, target, temporary, role, SLOT_EVENT_CREATED};

	slot_create_ephemeral(NameStr(state->name), NameStr(state->plugin));
	return run_and_release(complete_new_slot, &new);
}

/* Like slot_move_new(), for a persistent slot that takes a dropped one's place. */
const char *
slot_move_restore_new(const SlotState *state, SlotRole role)
{
	NewSlot		new = {.state = state, .role = role, .event = SLOT_EVENT_RESTORED};

	slot_create_ephemeral(NameStr(state->name), NameStr(state->plugin));
	return run_and_release(complete_new_slot, &new);
}

static bool
user_may_move(const ReplicationSlot *slot)
{
	return SlotIsLogical(slot) && slot->data.database == MyDatabaseId && !slot_is_own(slot) &&
		!(slot_is_synced(slot) && RecoveryInProgress());
}

/*
 * Runs the attempt with a user's logical slot of this database acquired, even
 * an invalidated one, and returns its refusal.  No slot is acquired afterwards,
 * also after an error.
 */
const char *
slot_move_with_slot(const char *name, Attempt attempt, void *arg)
{
	const ReplicationSlot *slot = slot_read(name);

	/* Acquiring a slot of the wrong kind would get in its owner's way. */
	if (slot == NULL || user_may_move(slot))
	{
		ReplicationSlotAcquire(name, true, false);
		slot = slot_read_acquired();
		if (user_may_move(slot))
			return run_and_release(attempt, arg);
		ReplicationSlotRelease();
	}
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot use replication slot \"%s\"", name),
			SlotIsPhysical(slot) ? errdetail("It is a physical slot.") :
			slot_is_own(slot) ? errdetail("It belongs to pg_slotctl itself.") :
			slot->data.database != MyDatabaseId ? errdetail("It belongs to another database.") :
			errdetail("The server synchronizes it from the primary."),
			errhint("Name a logical slot of this database."));
	pg_unreachable();
}

/* The same for a caller that has checked what kind of slot it is. */
const char *
slot_move_with_any_slot(const char *name, Attempt attempt, void *arg)
{
	ReplicationSlotAcquire(name, true, false);
	return run_and_release(attempt, arg);
}

/* Best effort: the launcher notices the move by itself a moment later. */
static void
publish_slots(void)
{
	if (!RecoveryInProgress() && worker_requests_launcher_is_running() && history_is_enabled())
		(void) worker_requests_run_cycle(true);
}

static void
warn_of_synced_slots(const SlotState *state)
{
	ereport(WARNING,
			errcode(ERRCODE_WARNING),
			errmsg("copies of replication slot \"%s\" that the server synchronizes do not move back by themselves",
				   NameStr(state->name)),
			errdetail("A standby on which pg_slotctl keeps history moves its copy back. On any other, until the slot has passed %X/%X again, the server synchronizes no slot, and a failover would skip changes.",
					  LSN_FORMAT_ARGS(state->confirmed_flush)),
			errhint("Check slotctl.slots on each standby with sync_replication_slots."));
}

/* Moves the acquired slot for a user, and tells all who need to know. */
static const char *
move_and_announce(const SlotState *state, XLogRecPtr start, bool force, SlotEventKind event)
{
	const SlotState old = slot_state_of(MyReplicationSlot);
	SlotMeta	meta = slot_meta_read(NameStr(old.name));
	XLogRecPtr	position = state->confirmed_flush;
	bool		was_invalidated = slot_is_invalidated(MyReplicationSlot);
	bool		back = position < old.confirmed_flush;
	XLogRecPtr	resumed_at = back ? position : start;
	const char *refusal;

	/* Standbys must learn how far it had come, to know that it went back. */
	if (back && old.failover)
		publish_slots();
	if (position > old.confirmed_flush)
		slot_wait_for_server_standbys(lsn_min(position, wal_now()));

	refusal = slot_move_acquired(state, (RestartRequest) {.force = force});
	if (refusal != NULL)
		return refusal;

	/* A caller that has only delivered changes has not moved the slot. */
	slot_watch_observe();
	if (back || start > old.confirmed_flush || was_invalidated || event != SLOT_EVENT_MOVED)
		event_queue_add(event, MyReplicationSlot, old.confirmed_flush, resumed_at);
	if (resumed_at > old.confirmed_flush || resumed_at < slot_meta_offered_from(NameStr(old.name)))
		slot_meta_set_offered_from(NameStr(old.name), resumed_at);
	if (meta.role != SLOT_UNKNOWN)
		slot_meta_write(NameStr(old.name), (SlotMeta) {meta.role, meta.timeline, false});

	/* A synced slot that is left ahead would skip these changes. */
	if (back && (meta.role != SLOT_UNKNOWN || old.failover))
		publish_slots();
	if (back && old.failover)
		warn_of_synced_slots(&old);
	return NULL;
}

/*
 * Moves the acquired slot to the position, for a user.  "start" is where the
 * consumer gets changes from: the position itself, or an earlier one if the
 * caller has just delivered the changes in between.  Returns NULL, or the
 * refusal with the slot unchanged.
 *
 * The slot is no longer marked as diverged afterwards.  It keeps its consumer's
 * timeline, so that the consumer's next request is judged all the same.
 */
const char *
slot_move_seek(XLogRecPtr position, XLogRecPtr start, bool force)
{
	SlotState	state = slot_state_of(MyReplicationSlot);

	state.confirmed_flush = position;
	if (state.two_phase)
		state.two_phase_at = start;
	return move_and_announce(&state, start, force, SLOT_EVENT_MOVED);
}

/* Like slot_move_seek(), but gives the acquired slot the whole state of a lost one. */
const char *
slot_move_restore(const SlotState *state)
{
	return move_and_announce(state, state->confirmed_flush, false, SLOT_EVENT_RESTORED);
}
