/*
 * slot_sync.c
 *	  A standby's copies of the carried slots.
 *
 * They are real slots, placed like any slot in the past.  They exist before
 * promotion, because a client that finds no slot makes a new one and skips the
 * gap.
 *
 * A copy is safe while its xmin is not older than the primary's floor.  One
 * that is not is placed afresh or else invalidated: servers before 16 would
 * let it be read against missing catalog rows.  Stale state only ever leaves a
 * copy too far back, which gives duplicates and no gap.
 *
 * Only slots with a note are ours to touch; see slot_meta.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "utils/builtins.h"

#include "base/attempt.h"
#include "base/compat.h"
#include "failover/slot_filter.h"
#include "failover/slot_sync.h"
#include "restart/verify_horizon.h"
#include "slot/slot_access.h"
#include "wal/timelines.h"

typedef enum SlotAction
{
	CREATE_SLOT,
	UPDATE_SLOT,
	ADOPT_SLOT,
	DROP_SLOT
} SlotAction;

typedef struct SlotTask
{
	SlotAction	action;
	const Following *following;
	const char *name;
	const CarriedSlot *carried; /* NULL if the slot is only to be checked */
} SlotTask;

static bool
setting_is(const char *name, const char *value)
{
	const char *setting = GetConfigOption(name, true, false);

	return setting != NULL && strcmp(setting, value) == 0;
}

/*
 * With feedback but no physical slot, the primary takes our catalog xmin for a
 * plain one, and would keep dead rows in users' tables for the whole window.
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

/* Why this standby keeps no copy of the slot; NULL if it should. */
const char *
copies_why_not(const CarriedSlot *slot)
{
	if (!slot->chosen)
		return "slotctl.synchronize_slot_names on the primary does not choose it.";
	if (!slot_is_chosen(NameStr(slot->state.name), NameStr(slot->state.plugin)))
		return "slotctl.synchronize_slot_names on this server does not choose it.";
	if (slot->state.failover && RecoveryInProgress() && setting_is("sync_replication_slots", "on"))
		return "It is left to the server's own slot synchronization, which has not copied it yet.";
	return NULL;
}

static bool
is_safe(const ReplicationSlot *slot, TransactionId floor_xmin)
{
	return slot_is_usable(slot) && TransactionIdIsValid(floor_xmin) &&
		TransactionIdFollowsOrEquals(slot->data.catalog_xmin, floor_xmin) &&
		proof_has_snapshot(slot->data.restart_lsn);
}

/*
 * Brings the acquired slot to the state and makes sure of it.  An unknown
 * floor proves nothing either way, and until promotion the next mark may
 * settle it.
 */
static const char *
update_acquired(const Following *following, const SlotState *state)
{
	SlotState	now = slot_state_of(MyReplicationSlot);
	bool		must_judge = following->taking_over || TransactionIdIsValid(following->floor_xmin);
	const char *refusal = NULL;

	if (following->abandoned)
	{
		place_invalidate();
		return "The primary writes no marks, so nothing shows that it keeps the catalog rows.";
	}

	/*
	 * It moves before it is judged, so that it never lets go of WAL in
	 * between.
	 */
	if (!slot_is_invalidated(MyReplicationSlot) &&
		(!slot_state_same_kind(&now, state) || now.confirmed_flush != state->confirmed_flush))
		refusal = place_acquired(state, following->how);

	/*
	 * A copy that cannot follow its slot back would skip what was asked for
	 * again.
	 */
	if (refusal != NULL || (must_judge && !is_safe(MyReplicationSlot, following->floor_xmin)))
		place_invalidate();
	if (refusal == NULL && slot_is_invalidated(MyReplicationSlot))
		refusal = place_acquired(state, following->how);
	return refusal;
}

/* Makes the acquired slot follow the carried one, or without one only checks it. */
static const char *
update_slot(void *arg)
{
	const SlotTask *task = arg;
	SlotState	state = slot_state_of(MyReplicationSlot);

	if (task->carried != NULL)
	{
		/* What import_slots() has brought stands until a later mark comes. */
		if (task->following->newest_mark >= slot_note_as_of(task->name))
			state = task->carried->state;
		slot_note_write(task->name, (SlotNote) {SLOT_COPY, state.timeline, false});
	}
	return update_acquired(task->following, &state);
}

/* After promotion: the server has guarded this copy, but cannot move one back. */
static const char *
adopt_synced_slot(void *arg)
{
	const SlotTask *task = arg;
	const char *refusal = NULL;

	if (carried_is_behind(task->carried, MyReplicationSlot->data.confirmed_flush) ||
		slot_is_invalidated(MyReplicationSlot))
		refusal = place_acquired(&task->carried->state, task->following->how);
	if (refusal != NULL)
		place_invalidate();
	slot_note_write(task->name, (SlotNote) {SLOT_ORIGINAL, task->carried->state.timeline, false});
	return refusal;
}

static const char *
attempt_task(void *arg)
{
	SlotTask   *task = arg;

	switch (task->action)
	{
		case CREATE_SLOT:
			return place_new(&task->carried->state, task->following->how, false,
							 task->following->taking_over ? SLOT_ORIGINAL : SLOT_COPY);
		case UPDATE_SLOT:
			return place_with_slot(task->name, update_slot, task);
		case ADOPT_SLOT:
			return place_with_slot(task->name, adopt_synced_slot, task);
		case DROP_SLOT:
			ReplicationSlotDrop(task->name, true);
			break;
	}
	return NULL;
}

/* A failure is kept for the slots view, and does not end the round. */
static void
run_task(SlotAction action, const Following *following, const char *name, const CarriedSlot *carried)
{
	SlotTask	task = {action, following, name, carried};
	const char *problem = attempt_run(attempt_task, &task);

	if (problem == NULL)
		return;
	slot_problems_add(name, problem);
	if (following->taking_over)
		ereport(WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" did not survive the promotion", name),
				errdetail_internal("%s", problem));
}

/* The carried slot of this database and name that should have a copy here. */
static const CarriedSlot *
wanted_copy(const Following *following, const char *name)
{
	const CarriedSlot *slot = carried_find(following->carried, name);

	return slot != NULL && slot->database == MyDatabaseId && copies_why_not(slot) == NULL ? slot : NULL;
}

/*
 * The role in which a round may treat the slot; SLOT_UNKNOWN to leave it alone.
 * Once promoted, a slot that a consumer has already got to is the consumer's.
 */
static SlotRole
role_for(const Following *following, const ReplicationSlot *slot)
{
	SlotRole	role = slot_note_read(NameStr(slot->data.name)).role;

	if (!slot_is_lasting(slot) || slot->data.database != MyDatabaseId || slot_is_synced(slot))
		return SLOT_UNKNOWN;
	if (following->taking_over &&
		(role == SLOT_ORIGINAL || slot->active_pid != 0 ||
		 (timeline_begin() > following->newest_mark && slot->data.confirmed_flush > timeline_begin())))
		return SLOT_UNKNOWN;
	return role;
}

/* Drops or checks the slots of ours that the primary does not carry. */
void
copies_review_uncarried(const Following *following)
{
	bool		has_primary = !XLogRecPtrIsInvalid(following->newest_mark);
	ListCell   *cell;

	foreach(cell, slots_copy())
	{
		const char *name = NameStr(((ReplicationSlot *) lfirst(cell))->data.name);
		SlotRole	role = role_for(following, lfirst(cell));

		if (wanted_copy(following, name) != NULL)
			continue;
		if (role == SLOT_IMPORTED && !following->spare_imported)
			run_task(UPDATE_SLOT, following, name, NULL);
		else if (role == SLOT_COPY || (role == SLOT_ORIGINAL && has_primary))
			run_task(DROP_SLOT, following, name, NULL);
	}
}

/* Makes, moves, checks and drops this database's copies. */
void
copies_update(const Following *following)
{
	ListCell   *cell;

	slot_problems_clear(MyDatabaseId);
	copies_review_uncarried(following);

	foreach(cell, following->carried)
	{
		const char *name = NameStr(((CarriedSlot *) lfirst(cell))->state.name);
		const CarriedSlot *carried = wanted_copy(following, name);
		const ReplicationSlot *slot = slot_copy(name);

		if (carried == NULL || (slot == NULL && following->abandoned))
			continue;
		if (slot == NULL)
			run_task(CREATE_SLOT, following, name, carried);
		else if (slot_is_synced(slot) && following->taking_over)
			run_task(ADOPT_SLOT, following, name, carried);
		else if (role_for(following, slot) != SLOT_UNKNOWN)
			run_task(UPDATE_SLOT, following, name, carried);
	}
}

typedef struct SlotEntry
{
	Oid			database;		/* invalid if the entry is free */
	NameData	name;
	char		problem[PROBLEM_SIZE];
} SlotEntry;

static SlotEntry *entries = NULL;
static LWLock *lock;

static Size
area_size(void)
{
	return shared_entry_count() * sizeof(SlotEntry);
}

static void
attach_area(void *memory, LWLock *area_lock, bool is_new)
{
	entries = memory;
	lock = area_lock;
}

const SharedArea slot_problems_area = {"pg_slotctl slot problems", area_size, attach_area};

void
slot_problems_clear(Oid database)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int i = 0; i < shared_entry_count(); i++)
	{
		if (entries[i].database == database)
			entries[i].database = InvalidOid;
	}
	LWLockRelease(lock);
}

/* For a slot of this database.  Does nothing if there is no room. */
void
slot_problems_add(const char *slot_name, const char *problem)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int i = 0; i < shared_entry_count(); i++)
	{
		SlotEntry  *entry = &entries[i];

		if (OidIsValid(entry->database))
			continue;
		entry->database = MyDatabaseId;
		namestrcpy(&entry->name, slot_name);
		strlcpy(entry->problem, problem, sizeof(entry->problem));
		break;
	}
	LWLockRelease(lock);
}

/* Why the last round could not copy the slot; NULL if it did not say. */
char *
slot_problems_find(const char *slot_name)
{
	char	   *problem = NULL;

	if (entries == NULL)
		return NULL;
	LWLockAcquire(lock, LW_SHARED);
	for (int i = 0; i < shared_entry_count() && problem == NULL; i++)
	{
		const SlotEntry *entry = &entries[i];

		if (OidIsValid(entry->database) && strcmp(NameStr(entry->name), slot_name) == 0)
			problem = pstrdup(entry->problem);
	}
	LWLockRelease(lock);
	return problem;
}
