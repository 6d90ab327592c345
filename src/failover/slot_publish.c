/*
 * slot_publish.c
 *	  The primary's slots as its marks tell them to standbys.
 *
 * The rows of carried_slots change in the same transaction as a mark is
 * inserted, and physical replication ships both.  They hold what a consumer
 * has confirmed and never a restart_lsn, which leans on a snapshot file that a
 * standby lacks.  The slots of other databases are listed too, only so that a
 * standby can say which of them it does not have.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"

#include "base/compat.h"
#include "failover/slot_filter.h"
#include "failover/slot_publish.h"
#include "history/store.h"
#include "restart/verify_horizon.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "wal/wal_segments.h"

typedef enum CarriedColumn
{
	CARRIED_NAME,
	CARRIED_DATABASE,
	CARRIED_PLUGIN,
	CARRIED_CONFIRMED,
	CARRIED_TWO_PHASE,
	CARRIED_TWO_PHASE_AT,
	CARRIED_FAILOVER,
	CARRIED_TIMELINE,
	CARRIED_CHOSEN,
	CARRIED_FURTHEST,
	CARRIED_HELD_XMIN,
	CARRIED_COLUMNS
} CarriedColumn;

static CarriedSlot *
from_row(Relation relation, HeapTuple tuple)
{
	CarriedSlot *slot = palloc(sizeof(CarriedSlot));
	Datum		values[CARRIED_COLUMNS];
	bool		nulls[CARRIED_COLUMNS];

	heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
	slot->state.name = *DatumGetName(values[CARRIED_NAME]);
	slot->database = DatumGetObjectId(values[CARRIED_DATABASE]);
	slot->state.plugin = *DatumGetName(values[CARRIED_PLUGIN]);
	slot->state.confirmed_flush = DatumGetLSN(values[CARRIED_CONFIRMED]);
	slot->state.two_phase = DatumGetBool(values[CARRIED_TWO_PHASE]);
	slot->state.two_phase_at = DatumGetLSN(values[CARRIED_TWO_PHASE_AT]);
	slot->state.failover = DatumGetBool(values[CARRIED_FAILOVER]);
	slot->state.timeline = (TimeLineID) DatumGetInt64(values[CARRIED_TIMELINE]);
	slot->chosen = DatumGetBool(values[CARRIED_CHOSEN]);
	slot->furthest = DatumGetLSN(values[CARRIED_FURTHEST]);
	slot->held_xmin = DatumGetTransactionId(values[CARRIED_HELD_XMIN]);
	return slot;
}

static void
insert_row(Relation relation, const CarriedSlot *slot)
{
	Datum		values[CARRIED_COLUMNS];
	bool		nulls[CARRIED_COLUMNS] = {0};

	values[CARRIED_NAME] = NameGetDatum(&slot->state.name);
	values[CARRIED_DATABASE] = ObjectIdGetDatum(slot->database);
	values[CARRIED_PLUGIN] = NameGetDatum(&slot->state.plugin);
	values[CARRIED_CONFIRMED] = LSNGetDatum(slot->state.confirmed_flush);
	values[CARRIED_TWO_PHASE] = BoolGetDatum(slot->state.two_phase);
	values[CARRIED_TWO_PHASE_AT] = LSNGetDatum(slot->state.two_phase_at);
	values[CARRIED_FAILOVER] = BoolGetDatum(slot->state.failover);
	values[CARRIED_TIMELINE] = Int64GetDatum(slot->state.timeline);
	values[CARRIED_CHOSEN] = BoolGetDatum(slot->chosen);
	values[CARRIED_FURTHEST] = LSNGetDatum(slot->furthest);
	values[CARRIED_HELD_XMIN] = TransactionIdGetDatum(slot->held_xmin);
	store_insert(relation, values, nulls);
}

/* The CarriedSlot list that the newest mark published. */
List *
carried_read(void)
{
	Relation	relation = store_open(CARRIED_RELATION, AccessShareLock);
	List	   *slots = NIL;
	ListCell   *cell;

	if (relation == NULL)
		return NIL;
	foreach(cell, store_rows(relation))
		slots = lappend(slots, from_row(relation, lfirst(cell)));
	relation_close(relation, AccessShareLock);
	return slots;
}

const CarriedSlot *
carried_find(List *slots, const char *name)
{
	ListCell   *cell;

	foreach(cell, slots)
	{
		const CarriedSlot *slot = lfirst(cell);

		if (strcmp(NameStr(slot->state.name), name) == 0)
			return slot;
	}
	return NULL;
}

/* Would a copy at the position skip changes that the slot was moved back for? */
bool
carried_is_behind(const CarriedSlot *slot, XLogRecPtr position)
{
	return slot->furthest > slot->state.confirmed_flush && position > slot->state.confirmed_flush;
}

static bool
is_carried_here(const CarriedSlot *slot)
{
	return slot->chosen && slot->database == MyDatabaseId;
}

/*
 * The CarriedSlot list for the slots as they are now, without held_xmin.  Each
 * that is carried gets a note, by which this server will know it as a copy if
 * it becomes a standby.
 */
List *
carried_gather(List *published)
{
	List	   *slots = NIL;
	ListCell   *cell;

	foreach(cell, slots_copy())
	{
		const ReplicationSlot *live = lfirst(cell);
		const char *name = NameStr(live->data.name);
		const CarriedSlot *old = carried_find(published, name);
		CarriedSlot *slot;

		if (!slot_is_lasting(live) || !slot_is_usable(live))
			continue;
		slot = palloc0(sizeof(CarriedSlot));
		slot->state = slot_state_of(live);
		slot->database = live->data.database;
		slot->chosen = slot_is_chosen(name, NameStr(live->data.plugin));

		/* The server lets a consumer confirm WAL that has not been written. */
		if (wal_is_future(slot->state.confirmed_flush))
			slot->state.confirmed_flush = wal_now();
		slot->furthest = Max(slot->state.confirmed_flush, old != NULL ? old->furthest : 0);
		if (is_carried_here(slot) && slot_note_read(name).role == SLOT_UNKNOWN)
			slot_note_write(name, (SlotNote) {SLOT_ORIGINAL, slot->state.timeline, false});
		slots = lappend(slots, slot);
	}
	return slots;
}

static bool
same_but_for_progress(const CarriedSlot *old, const CarriedSlot *new)
{
	return old != NULL && slot_state_same_kind(&old->state, &new->state) &&
		old->database == new->database && old->chosen == new->chosen &&
		old->state.timeline == new->state.timeline &&
		old->state.confirmed_flush <= new->state.confirmed_flush;
}

/*
 * Do standbys need to hear of the current list?  Progress counts only for a
 * slot that was published before active_lsn.  Otherwise a consumer that
 * confirms each mark would keep an idle cluster writing marks for ever.
 */
bool
carried_is_outdated(List *published, List *current, XLogRecPtr active_lsn)
{
	ListCell   *cell;

	foreach(cell, current)
	{
		const CarriedSlot *new = lfirst(cell);
		const CarriedSlot *old = carried_find(published, NameStr(new->state.name));

		if (!same_but_for_progress(old, new) ||
			(is_carried_here(new) &&
			 old->state.confirmed_flush < Min(new->state.confirmed_flush, active_lsn)))
			return true;
	}
	return list_length(published) != list_length(current);
}

/*
 * The xmin that a copy at the position will need, if the acquired keeper holds
 * it or can take it over from a witness; else InvalidTransactionId.
 */
static TransactionId
hold_for(XLogRecPtr position, const ReplicationSlot *keeper)
{
	for (PlanSource source = PLAN_FROM_MARKS; source <= PLAN_FROM_WAL; source++)
	{
		RestartPlan plan;

		if (!plan_restart(position, source, &plan))
			continue;
		if (TransactionIdFollowsOrEquals(plan.xmin, keeper->data.catalog_xmin))
			return plan.xmin;
		pin_catalog(plan.xmin);
		if (proof_by_slot(&plan, keeper))
			return plan.xmin;
	}
	return InvalidTransactionId;
}

/*
 * Fills in held_xmin.  A standby keeps WAL for itself, but catalog rows only
 * the primary can hold, and the slot alone would let go of them before the
 * copy has moved.  Returns the oldest of them and "xmin".
 */
TransactionId
carried_hold(List *published, List *current, TransactionId xmin)
{
	const ReplicationSlot *keeper = slot_copy_acquired();
	ListCell   *cell;

	foreach(cell, current)
	{
		CarriedSlot *new = lfirst(cell);
		const CarriedSlot *old = carried_find(published, NameStr(new->state.name));

		if (!is_carried_here(new))
			continue;
		if (same_but_for_progress(old, new) && old->state.confirmed_flush == new->state.confirmed_flush &&
			TransactionIdFollowsOrEquals(old->held_xmin, keeper->data.catalog_xmin))
			new->held_xmin = old->held_xmin;
		else
			new->held_xmin = hold_for(new->state.confirmed_flush, keeper);

		if (TransactionIdIsValid(new->held_xmin) && TransactionIdPrecedes(new->held_xmin, xmin))
			xmin = new->held_xmin;
	}
	return xmin;
}

static bool
is_unchanged(const CarriedSlot *old, const CarriedSlot *new)
{
	return new != NULL && same_but_for_progress(old, new) && old->held_xmin == new->held_xmin &&
		(old->state.confirmed_flush == new->state.confirmed_flush || new->database != MyDatabaseId);
}

/*
 * Replaces the rows that differ.  The acquired keeper remembers that the mark
 * which goes with them is this server's own.
 */
void
carried_write(List *published, List *current)
{
	Relation	relation = store_open(CARRIED_RELATION, RowExclusiveLock);
	ListCell   *cell;

	slot_note_set_as_of(NameStr(MyReplicationSlot->data.name), wal_now());
	foreach(cell, store_rows(relation))
	{
		HeapTuple	tuple = lfirst(cell);
		const CarriedSlot *old = from_row(relation, tuple);

		if (!is_unchanged(old, carried_find(current, NameStr(old->state.name))))
			store_delete(relation, &tuple->t_self);
	}
	foreach(cell, current)
	{
		const CarriedSlot *new = lfirst(cell);

		if (!is_unchanged(carried_find(published, NameStr(new->state.name)), new))
			insert_row(relation, new);
	}
	relation_close(relation, NoLock);
}
