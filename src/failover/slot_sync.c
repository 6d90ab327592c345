/*
 * slot_sync.c
 *	  Keeping a standby's synced slots in step with the primary's.
 *
 * A synced slot is a real slot, placed like any slot in the past.  It exists
 * before the promotion, because a client that finds no slot makes a new one and
 * so skips changes.  The invariants:
 *
 * - A synced slot is safe while its catalog_xmin is not older than the
 *   primary's horizon.  One that is not safe is placed afresh, or else
 *   invalidated: servers before 16 would let it be read against missing
 *   catalog rows.
 *
 * - Once the newest mark has been applied, no synced slot is ahead of the
 *   position that it published.  Older state leaves a slot too far back, which
 *   gives duplicates and no gap.
 *
 * - We change only slots that have our metadata (see slot/slot_meta.c), except
 *   to move back one that the server synchronizes, which it cannot do itself.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/compat.h"
#include "base/pause.h"
#include "failover/promotion.h"
#include "failover/slot_filter.h"
#include "failover/slot_problems.h"
#include "failover/slot_sync.h"
#include "restart/verify_horizon.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "wal/timelines.h"

/* How long the promotion check waits for a slot that someone has acquired. */
#define IN_USE_PATIENCE_MS 1000

typedef enum SlotAction
{
	CREATE_SLOT,
	UPDATE_SLOT,
	CONFIRM_SLOT,
	REWIND_SLOT,
	ADOPT_SLOT,
	INVALIDATE_SLOT,
	DROP_SLOT
} SlotAction;

typedef struct SlotTask
{
	SlotAction	action;
	const SyncContext *sync;
	const char *name;
	const PublishedSlot *published; /* NULL if the slot is only to be checked */
} SlotTask;

static bool
setting_is(const char *name, const char *value)
{
	const char *setting = GetConfigOption(name, true, false);

	return setting != NULL && strcmp(setting, value) == 0;
}

/*
 * Must this standby's keeper do without a catalog_xmin?  With feedback but no
 * physical slot, the primary takes it for a plain xmin, and would keep dead
 * rows in users' tables for the whole window.
 */
bool
standby_keeper_lacks_xmin(void)
{
	return hot_standby_feedback && setting_is("primary_slot_name", "");
}

/* Is a slot on this standby safe from replay even if no worker checks it? */
bool
standby_guards_slots(void)
{
	return SERVER_DECODES_IN_RECOVERY || (hot_standby_feedback && !standby_keeper_lacks_xmin());
}

/* Why this standby does not sync the slot; NULL if it should. */
const char *
slot_sync_why_not(const PublishedSlot *slot)
{
	if (!slot->chosen)
		return "slotctl.synchronize_slot_names on the primary does not choose it.";
	if (!slot_is_chosen(NameStr(slot->state.name), NameStr(slot->state.plugin)))
		return "slotctl.synchronize_slot_names on this server does not choose it.";
	if (slot->state.failover && RecoveryInProgress() && setting_is("sync_replication_slots", "on"))
		return "It is left to the server's own slot synchronization, which has not synced it yet.";
	return NULL;
}

/* An archive-backed slot needs no snapshot file: each reader builds its own. */
static bool
is_safe(const ReplicationSlot *slot, TransactionId horizon_xmin)
{
	return slot_is_usable(slot) && TransactionIdIsValid(horizon_xmin) &&
		TransactionIdFollowsOrEquals(slot->data.catalog_xmin, horizon_xmin) &&
		(slot_is_archive_backed(slot) || verify_has_snapshot(slot->data.restart_lsn));
}

/*
 * Gives the acquired slot the state, and checks that it is safe.  An unknown
 * horizon proves nothing either way.  In recovery the next mark may settle it,
 * so the slot is left alone; after a promotion it counts as unsafe.
 */
static const char *
update_acquired(const SyncContext *sync, const SlotState *state)
{
	SlotState	now = slot_state_of(MyReplicationSlot);
	bool		must_judge = sync->after_promotion || TransactionIdIsValid(sync->horizon_xmin);
	const char *refusal = NULL;

	if (sync->abandoned)
	{
		slot_invalidate();
		return "The primary writes no marks, so nothing shows that it keeps the catalog rows.";
	}

	/*
	 * Move it before judging it.  Invalidating it first would release WAL
	 * that the new position may need.
	 */
	if (!slot_is_invalidated(MyReplicationSlot) &&
		(!slot_state_same_kind(&now, state) || now.confirmed_flush != state->confirmed_flush))
		refusal = slot_move_acquired(state, sync->how);

	/*
	 * A slot that could not be moved back would skip changes, so it is as bad
	 * as one that is unsafe.
	 */
	if (refusal != NULL || (must_judge && !is_safe(MyReplicationSlot, sync->horizon_xmin)))
		slot_invalidate();
	if (refusal == NULL && slot_is_invalidated(MyReplicationSlot))
		refusal = slot_move_acquired(state, sync->how);
	return refusal;
}

/*
 * The published state, as a synced slot takes it.  The failover flag waits for
 * the promotion: on a standby it means that the server's own synchronization
 * manages the slot, and Patroni can drop a slot for which that is not so.
 */
static SlotState
published_state(const SyncContext *sync, const PublishedSlot *published)
{
	SlotState	state = published->state;

	state.failover &= sync->after_promotion;
	return state;
}

/* The state that a slot should have.  An import stands until a later mark comes. */
static SlotState
wanted_state(const SyncContext *sync, const ReplicationSlot *slot, const PublishedSlot *published)
{
	SlotState	state;

	if (published == NULL)
		return slot_state_of(slot);
	state = published_state(sync, published);
	if (sync->newest_mark < slot_meta_as_of(NameStr(slot->data.name)))
	{
		bool		failover = state.failover;

		state = slot_state_of(slot);
		state.failover = failover;
	}
	return state;
}

/* Makes the acquired slot match the published one, or without one only checks it. */
static const char *
update_slot(void *arg)
{
	const SlotTask *task = arg;
	SlotState	state = wanted_state(task->sync, MyReplicationSlot, task->published);

	if (task->published != NULL)
		slot_meta_write(task->name, (SlotMeta) {SLOT_SYNCED, state.timeline, false});
	return update_acquired(task->sync, &state);
}

/*
 * The quick form of update_slot(), for a slot that is safe and need not move
 * back.  Like a consumer's own confirmation, it keeps the restart point and
 * leaves the write to the next checkpoint.  Refuses any other slot.
 */
static const char *
confirm_slot(void *arg)
{
	const SlotTask *task = arg;
	SlotState	now = slot_state_of(MyReplicationSlot);
	SlotState	state = wanted_state(task->sync, MyReplicationSlot, task->published);

	if (!slot_state_same_kind(&now, &state) || now.confirmed_flush > state.confirmed_flush ||
		!is_safe(MyReplicationSlot, task->sync->horizon_xmin))
		return "It must be placed afresh.";
	slot_meta_write(task->name, (SlotMeta) {SLOT_SYNCED, state.timeline, false});
	slot_confirm(state.confirmed_flush);
	return NULL;
}

static const char *
create_slot(const SlotTask *task)
{
	SlotState	state = published_state(task->sync, task->published);

	return slot_move_new(&state, task->sync->how, false,
						 task->sync->after_promotion ? SLOT_ORIGINAL : SLOT_SYNCED);
}

static const char *
invalidate_slot(void *arg)
{
	slot_invalidate();
	return NULL;
}

/*
 * Has the primary's slot been moved back behind this one, which the server
 * synchronizes?  The server would stop at it, and sync no other slot either.
 * A slot past the furthest published position shows that the mark is stale.
 */
static bool
blocks_server_sync(const ReplicationSlot *slot, const PublishedSlot *published)
{
	return slot_is_synced(slot) && slot_is_persistent(slot) && slot_is_usable(slot) &&
		slot->data.database == MyDatabaseId && published->database == MyDatabaseId &&
		slot_publish_is_behind(published, slot->data.confirmed_flush) &&
		slot->data.confirmed_flush <= published->furthest;
}

/* If it cannot be moved it is invalidated, and the server then creates it anew. */
static const char *
rewind_synced_slot(void *arg)
{
	const SlotTask *task = arg;
	const char *refusal = NULL;

	if (blocks_server_sync(MyReplicationSlot, task->published))
		refusal = slot_move_acquired(&task->published->state, task->sync->how);
	if (refusal != NULL)
		slot_invalidate();
	return refusal;
}

/* After promotion: the server has guarded a slot that it synced, but never moves one back. */
static const char *
adopt_synced_slot(void *arg)
{
	const SlotTask *task = arg;
	const char *refusal = NULL;

	if (slot_publish_is_behind(task->published, MyReplicationSlot->data.confirmed_flush) ||
		slot_is_invalidated(MyReplicationSlot))
		refusal = slot_move_acquired(&task->published->state, task->sync->how);
	if (refusal != NULL)
		slot_invalidate();
	slot_meta_write(task->name, (SlotMeta) {SLOT_ORIGINAL, task->published->state.timeline, false});
	return refusal;
}

static const char *
attempt_task(void *arg)
{
	SlotTask   *task = arg;

	switch (task->action)
	{
		case CREATE_SLOT:
			return create_slot(task);
		case UPDATE_SLOT:
			return slot_move_with_slot(task->name, update_slot, task);
		case CONFIRM_SLOT:
			return slot_move_with_slot(task->name, confirm_slot, task);
		case INVALIDATE_SLOT:
			return slot_move_with_slot(task->name, invalidate_slot, task);
		case REWIND_SLOT:
			return slot_move_with_any_slot(task->name, rewind_synced_slot, task);
		case ADOPT_SLOT:
			return slot_move_with_slot(task->name, adopt_synced_slot, task);
		case DROP_SLOT:
			ReplicationSlotDrop(task->name, true);
			break;
	}
	return NULL;
}

/* Is the error one of circumstances, which says nothing about the slot? */
static bool
is_transient(int sqlerrcode)
{
	return ERRCODE_TO_CATEGORY(sqlerrcode) == ERRCODE_INSUFFICIENT_RESOURCES ||
		sqlerrcode == ERRCODE_IO_ERROR || sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE ||
		sqlerrcode == ERRCODE_OBJECT_IN_USE || sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

/*
 * Runs a task of the promotion check, and lets readers at the slot.  Nobody
 * will look at the slot again, so if the task fails, it is invalidated.  Only a
 * transient error ends the cycle instead, and the slot stays pending until the
 * next one.  A slot that could not be created must not hold up the rest.
 */
static const char *
run_final_task(SlotTask task)
{
	TimestampTz deadline = pause_deadline(IN_USE_PATIENCE_MS);
	int			delay_ms = FIRST_DELAY_MS;
	const char *problem;
	int			sqlerrcode;

	/* A reader that finds its slot pending gives it up in a moment. */
	while ((problem = attempt_run(attempt_task, &task, &sqlerrcode)) != NULL &&
		   sqlerrcode == ERRCODE_OBJECT_IN_USE && GetCurrentTimestamp() < deadline)
		pause_longer(&delay_ms, PAUSE_SLOT_IN_USE);

	if (problem != NULL && task.action != CREATE_SLOT && slot_read(task.name) != NULL)
	{
		if (is_transient(sqlerrcode))
			ereport(ERROR,
					errcode(sqlerrcode),
					errmsg("could not check replication slot \"%s\" after the promotion", task.name),
					errdetail_internal("%s", problem));
		task.action = INVALIDATE_SLOT;
		(void) attempt_task(&task);
	}
	if (problem != NULL)
		ereport(WARNING,
				errcode(sqlerrcode),
				errmsg("replication slot \"%s\" did not survive the promotion", task.name),
				errdetail_internal("%s", problem));
	if (slot_read(task.name) != NULL)
		promotion_check_pass(task.name);
	return problem;
}

/* A failure is kept for the slots view, and does not stop the other tasks. */
static void
run_task(SlotAction action, const SyncContext *sync, const char *name, const PublishedSlot *published)
{
	SlotTask	task = {action, sync, name, published};
	const char *problem = sync->after_promotion ? run_final_task(task) :
	attempt_run(attempt_task, &task, NULL);

	if (problem != NULL)
		slot_problems_add(name, problem);
}

/* The published slot of that name, if it should be synced in this database. */
static const PublishedSlot *
wanted_synced_slot(const SyncContext *sync, const char *name)
{
	const PublishedSlot *slot = slot_publish_find(sync->published, name);

	return slot != NULL && slot->database == MyDatabaseId && slot_sync_why_not(slot) == NULL ? slot : NULL;
}

/*
 * The role in which a cycle may treat the slot; SLOT_UNKNOWN to leave it alone.
 */
static SlotRole
role_for(const SyncContext *sync, const ReplicationSlot *slot)
{
	const char *name = NameStr(slot->data.name);
	SlotRole	role = slot_meta_read(name).role;

	if (!slot_is_persistent(slot) || slot->data.database != MyDatabaseId || slot_is_synced(slot))
		return SLOT_UNKNOWN;
	if (!sync->after_promotion)
		return role;
	if (role == SLOT_ORIGINAL || promotion_check_has_passed(name))
		return SLOT_UNKNOWN;

	/* Its consumer began to read in recovery, where the server guarded it. */
	if (SERVER_DECODES_IN_RECOVERY && slot->active_pid != 0)
		return SLOT_UNKNOWN;

	/* It passed before a restart, and has been read since. */
	if (timeline_begin() > sync->newest_mark && slot->data.confirmed_flush > timeline_begin())
		return SLOT_UNKNOWN;
	return role;
}

/*
 * Drops this database's synced slots that the primary no longer publishes, and
 * checks the imported ones.
 */
void
slot_sync_review_unpublished(const SyncContext *sync)
{
	bool		has_primary = !XLogRecPtrIsInvalid(sync->newest_mark);
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		const char *name = NameStr(((ReplicationSlot *) lfirst(cell))->data.name);
		SlotRole	role = role_for(sync, lfirst(cell));

		if (wanted_synced_slot(sync, name) != NULL)
			continue;
		if ((role == SLOT_IMPORTED && !sync->spare_imported) || (role == SLOT_SYNCED && sync->marks_are_lost))
			run_task(UPDATE_SLOT, sync, name, NULL);
		else if (role == SLOT_SYNCED || (role == SLOT_ORIGINAL && has_primary))
			run_task(DROP_SLOT, sync, name, NULL);
	}
}

/* Passes the slots that need no repair, so that their readers wait for no other. */
static void
pass_sound_slots(const SyncContext *sync)
{
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		const char *name = NameStr(((ReplicationSlot *) lfirst(cell))->data.name);
		SlotTask	task = {CONFIRM_SLOT, sync, name, wanted_synced_slot(sync, name)};

		if (task.published != NULL && role_for(sync, lfirst(cell)) == SLOT_SYNCED &&
			attempt_run(attempt_task, &task, NULL) == NULL)
			promotion_check_pass(name);
	}
}

/*
 * Creates, moves, checks and drops this database's synced slots.  A failure for
 * one slot is recorded, and does not stop the others.
 *
 * A cycle that began in recovery stops early at a promotion, since readers are
 * waiting for the promotion check, which does the rest.
 */
void
slot_sync_update(const SyncContext *sync)
{
	ListCell   *cell;

	slot_problems_clear(MyDatabaseId);
	if (sync->after_promotion)
		pass_sound_slots(sync);
	slot_sync_review_unpublished(sync);

	foreach(cell, sync->published)
	{
		const char *name = NameStr(((PublishedSlot *) lfirst(cell))->state.name);
		const PublishedSlot *published = wanted_synced_slot(sync, name);
		const ReplicationSlot *slot = slot_read(name);

		if (!sync->after_promotion && !RecoveryInProgress())
			break;
		if (slot != NULL && !sync->after_promotion && blocks_server_sync(slot, lfirst(cell)))
			run_task(REWIND_SLOT, sync, name, lfirst(cell));
		if (published == NULL || (slot == NULL && sync->abandoned))
			continue;
		if (slot == NULL)
			run_task(CREATE_SLOT, sync, name, published);
		else if (slot_is_synced(slot) && sync->after_promotion && !promotion_check_has_passed(name))
			run_task(ADOPT_SLOT, sync, name, published);
		else if (role_for(sync, slot) != SLOT_UNKNOWN)
			run_task(UPDATE_SLOT, sync, name, published);
	}
}
