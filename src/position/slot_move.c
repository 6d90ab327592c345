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

#include "base/compat.h"
#include "history/history.h"
#include "history/worker_requests.h"
#include "position/slot_move.h"
#include "restart/snapshot_seed.h"
#include "restart/verify_horizon.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "wal/wal_segments.h"

/* The arguments of slot_move_new(). */
typedef struct NewSlot
{
	const SlotState *state;
	RestartRequest target;
	bool		temporary;
	SlotRole	role;
} NewSlot;

/* Error callback.  The argument is the acquired slot as it was before the move. */
static void
roll_back_move(int code, Datum argument)
{
	slot_roll_back((const ReplicationSlot *) DatumGetPointer(argument));
}

/* May leave reservations on the slot after a refusal or an error. */
static const char *
move_acquired(const SlotState *state, RestartRequest target, const ReplicationSlot *before)
{
	bool		forward = slot_is_usable(before) && target.position >= before->data.confirmed_flush;
	RestartPoint point;

	if (slot_is_invalidated(before))
		slot_clear_invalidation();

	/*
	 * Going forward, the slot's own restart point will do if no later one
	 * does.
	 */
	target.cheap_only |= forward;
	target.force &= !forward;
	point = restart_point_find(&target);
	if (forward && (point.refusal != NULL || point.plan.restart_lsn <= before->data.restart_lsn))
	{
		slot_write_state(state, before->data.restart_lsn, before->data.catalog_xmin);
		return NULL;
	}
	if (point.refusal != NULL)
		return point.refusal;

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
	ReplicationSlotPersist();
	return NULL;
}

/*
 * Creates a slot with the state.  A persistent one gets the role, unless that
 * is SLOT_UNKNOWN.  Returns NULL, or the refusal with no slot left behind.
 */
const char *
slot_move_new(const SlotState *state, RestartRequest target, bool temporary, SlotRole role)
{
	NewSlot		new = {state, target, temporary, role};

	slot_create_ephemeral(NameStr(state->name), NameStr(state->plugin));
	return run_and_release(complete_new_slot, &new);
}

/*
 * Runs the attempt with a user's logical slot of this database acquired, even
 * an invalidated one, and returns its refusal.  No slot is acquired afterwards,
 * also after an error.
 */
const char *
slot_move_with_slot(const char *name, Attempt attempt, void *arg)
{
	const ReplicationSlot *slot;

	ReplicationSlotAcquire(name, true, false);
	slot = slot_read_acquired();
	if (SlotIsLogical(slot) && slot->data.database == MyDatabaseId && !slot_is_own(slot) &&
		!(slot_is_synced(slot) && RecoveryInProgress()))
		return run_and_release(attempt, arg);

	ReplicationSlotRelease();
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
			errmsg("copies of replication slot \"%s\" that the server synchronizes do not move back",
				   NameStr(state->name)),
			errdetail("Until the slot has passed %X/%X again, a failover to such a copy would skip changes.",
					  LSN_FORMAT_ARGS(state->confirmed_flush)),
			errhint("Check slotctl.slots on each standby with sync_replication_slots, and repeat the seek after a failover."));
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
	const SlotState old = slot_state_of(MyReplicationSlot);
	SlotMeta	meta = slot_meta_read(NameStr(old.name));
	bool		back = position < old.confirmed_flush;
	SlotState	state = old;
	const char *refusal;

	/* Standbys must learn how far it had come, to know that it went back. */
	if (back && old.failover)
		publish_slots();
	if (position > old.confirmed_flush)
		slot_wait_for_server_standbys(lsn_min(position, wal_now()));

	state.confirmed_flush = position;
	if (state.two_phase)
		state.two_phase_at = start;
	refusal = slot_move_acquired(&state, (RestartRequest) {.force = force});
	if (refusal != NULL)
		return refusal;

	if (start > old.confirmed_flush || start < slot_meta_offered_from(NameStr(old.name)))
		slot_meta_set_offered_from(NameStr(old.name), start);
	if (meta.role != SLOT_UNKNOWN)
		slot_meta_write(NameStr(old.name), (SlotMeta) {meta.role, meta.timeline, false});

	/* A synced slot that is left ahead would skip these changes. */
	if (back && meta.role != SLOT_UNKNOWN)
		publish_slots();
	if (back && old.failover)
		warn_of_synced_slots(&old);
	return NULL;
}
