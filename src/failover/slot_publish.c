/*
 * slot_publish.c
 *	  Publishing the state of the primary's slots to its standbys.
 *
 * The rows of carried_slots change in the transaction that inserts a mark, and
 * physical replication ships both.  So a standby always sees a slot's state
 * together with a horizon that covers it.
 *
 * A row holds what the consumer has confirmed.  It never holds a restart_lsn,
 * which depends on a snapshot file that a standby lacks.  The slots of other
 * databases are listed too, but only so that a standby can report which of
 * them it does not have.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"

#include "base/compat.h"
#include "failover/event_log.h"
#include "failover/slot_filter.h"
#include "failover/slot_publish.h"
#include "history/store.h"
#include "restart/verify_horizon.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "slot/slot_reserve.h"
#include "wal/wal_segments.h"

typedef enum PublishedColumn
{
	PUBLISHED_NAME,
	PUBLISHED_DATABASE,
	PUBLISHED_PLUGIN,
	PUBLISHED_CONFIRMED,
	PUBLISHED_TWO_PHASE,
	PUBLISHED_TWO_PHASE_AT,
	PUBLISHED_FAILOVER,
	PUBLISHED_TIMELINE,
	PUBLISHED_CHOSEN,
	PUBLISHED_FURTHEST,
	PUBLISHED_HELD_XMIN,
	PUBLISHED_COLUMNS
} PublishedColumn;

static PublishedSlot *
from_row(Relation relation, HeapTuple tuple)
{
	PublishedSlot *slot = palloc(sizeof(PublishedSlot));
	Datum		values[PUBLISHED_COLUMNS];
	bool		nulls[PUBLISHED_COLUMNS];

	heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
	slot->state.name = *DatumGetName(values[PUBLISHED_NAME]);
	slot->database = DatumGetObjectId(values[PUBLISHED_DATABASE]);
	slot->state.plugin = *DatumGetName(values[PUBLISHED_PLUGIN]);
	slot->state.confirmed_flush = DatumGetLSN(values[PUBLISHED_CONFIRMED]);
	slot->state.two_phase = DatumGetBool(values[PUBLISHED_TWO_PHASE]);
	slot->state.two_phase_at = DatumGetLSN(values[PUBLISHED_TWO_PHASE_AT]);
	slot->state.failover = DatumGetBool(values[PUBLISHED_FAILOVER]);
	slot->state.timeline = (TimeLineID) DatumGetInt64(values[PUBLISHED_TIMELINE]);
	slot->chosen = DatumGetBool(values[PUBLISHED_CHOSEN]);
	slot->furthest = DatumGetLSN(values[PUBLISHED_FURTHEST]);
	slot->held_xmin = DatumGetTransactionId(values[PUBLISHED_HELD_XMIN]);
	return slot;
}

static void
insert_row(Relation relation, const PublishedSlot *slot)
{
	Datum		values[PUBLISHED_COLUMNS];
	bool		nulls[PUBLISHED_COLUMNS] = {0};

	values[PUBLISHED_NAME] = NameGetDatum(&slot->state.name);
	values[PUBLISHED_DATABASE] = ObjectIdGetDatum(slot->database);
	values[PUBLISHED_PLUGIN] = NameGetDatum(&slot->state.plugin);
	values[PUBLISHED_CONFIRMED] = LSNGetDatum(slot->state.confirmed_flush);
	values[PUBLISHED_TWO_PHASE] = BoolGetDatum(slot->state.two_phase);
	values[PUBLISHED_TWO_PHASE_AT] = LSNGetDatum(slot->state.two_phase_at);
	values[PUBLISHED_FAILOVER] = BoolGetDatum(slot->state.failover);
	values[PUBLISHED_TIMELINE] = Int64GetDatum(slot->state.timeline);
	values[PUBLISHED_CHOSEN] = BoolGetDatum(slot->chosen);
	values[PUBLISHED_FURTHEST] = LSNGetDatum(slot->furthest);
	values[PUBLISHED_HELD_XMIN] = TransactionIdGetDatum(slot->held_xmin);
	store_insert(relation, values, nulls);
}

/* Returns a list of PublishedSlot: what the newest mark has published. */
List *
slot_publish_read(void)
{
	Relation	relation = store_open(PUBLISHED_RELATION, AccessShareLock);
	List	   *slots = NIL;
	ListCell   *cell;

	if (relation == NULL)
		return NIL;
	foreach(cell, store_rows(relation))
		slots = lappend(slots, from_row(relation, lfirst(cell)));
	relation_close(relation, AccessShareLock);
	return slots;
}

/* Looks a name up in a list of PublishedSlot.  NULL if it is not there. */
const PublishedSlot *
slot_publish_find(List *slots, const char *name)
{
	ListCell   *cell;

	foreach(cell, slots)
	{
		const PublishedSlot *slot = lfirst(cell);

		if (strcmp(NameStr(slot->state.name), name) == 0)
			return slot;
	}
	return NULL;
}

/*
 * Has the primary's slot been moved back to before the position?  A synced slot
 * that stayed there would skip changes that the consumer has asked for again.
 */
bool
slot_publish_is_behind(const PublishedSlot *slot, XLogRecPtr position)
{
	return slot->furthest > slot->state.confirmed_flush && position > slot->state.confirmed_flush;
}

static bool
is_published_here(const PublishedSlot *slot)
{
	return slot->chosen && slot->database == MyDatabaseId;
}

/*
 * Returns a list of PublishedSlot for the slots as they are now, without
 * held_xmin.  "published" is the list from slot_publish_read().
 *
 * Each slot that this database publishes gets slot metadata.  If this server
 * becomes a standby, that is how it knows which slots to treat as synced.
 */
List *
slot_publish_gather(List *published)
{
	List	   *slots = NIL;
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		const ReplicationSlot *live = lfirst(cell);
		const char *name = NameStr(live->data.name);
		const PublishedSlot *old = slot_publish_find(published, name);
		PublishedSlot *slot;

		if (!slot_is_persistent(live) || !slot_is_usable(live))
			continue;
		slot = palloc0(sizeof(PublishedSlot));
		slot->state = slot_state_of(live);
		slot->database = live->data.database;
		slot->chosen = slot_is_chosen(name, NameStr(live->data.plugin));

		/* The server lets a consumer confirm WAL that has not been written. */
		if (wal_is_future(slot->state.confirmed_flush))
			slot->state.confirmed_flush = wal_now();
		slot->furthest = Max(slot->state.confirmed_flush, old != NULL ? old->furthest : 0);
		if (is_published_here(slot) && slot_meta_read(name).role == SLOT_UNKNOWN)
			slot_meta_write(name, (SlotMeta) {SLOT_ORIGINAL, slot->state.timeline, false});
		slots = lappend(slots, slot);
	}
	return slots;
}

static bool
same_but_for_progress(const PublishedSlot *old, const PublishedSlot *new)
{
	return old != NULL && slot_state_same_kind(&old->state, &new->state) &&
		old->database == new->database && old->chosen == new->chosen &&
		old->state.timeline == new->state.timeline &&
		old->state.confirmed_flush <= new->state.confirmed_flush;
}

/*
 * Does "current" differ from "published" enough to call for a mark?  A slot's
 * progress counts only if its published position is before active_lsn.
 * Otherwise a consumer that confirms each mark would keep an idle cluster
 * writing marks for ever.
 */
bool
slot_publish_is_outdated(List *published, List *current, XLogRecPtr active_lsn)
{
	ListCell   *cell;

	foreach(cell, current)
	{
		const PublishedSlot *new = lfirst(cell);
		const PublishedSlot *old = slot_publish_find(published, NameStr(new->state.name));

		if (!same_but_for_progress(old, new) ||
			(is_published_here(new) &&
			 old->state.confirmed_flush < Min(new->state.confirmed_flush, active_lsn)))
			return true;
	}
	return list_length(published) != list_length(current) || event_log_is_behind();
}

/*
 * The xmin that a synced slot at the position will need.  Returns
 * InvalidTransactionId unless the acquired keeper holds it already, or can
 * take it over from a slot that has protected it.
 */
static TransactionId
hold_for(XLogRecPtr position, const ReplicationSlot *keeper)
{
	for (PlanSource source = PLAN_FROM_MARKS; source <= PLAN_FROM_PG_WAL; source++)
	{
		RestartPlan plan;

		if (!restart_plan_make(position, source, &plan))
			continue;
		if (TransactionIdFollowsOrEquals(plan.xmin, keeper->data.catalog_xmin))
			return plan.xmin;
		slot_reserve_catalog(plan.xmin);
		if (verify_by_slot(&plan))
			return plan.xmin;
	}
	return InvalidTransactionId;
}

/*
 * Fills in held_xmin for the slots of "current", and returns the oldest of
 * those and "xmin".  The keeper must be acquired.
 *
 * A standby keeps WAL for itself, but only the primary can hold catalog rows.
 * The primary's slot would release them before the synced slot has moved, so
 * the keeper holds them instead.  But not for an archive-backed slot, which is to
 * hold no more than the window does.
 */
TransactionId
slot_publish_hold(List *published, List *current, TransactionId xmin)
{
	const ReplicationSlot *keeper = slot_read_acquired();
	TransactionId window_xmin = xmin;
	ListCell   *cell;

	foreach(cell, current)
	{
		PublishedSlot *new = lfirst(cell);
		const PublishedSlot *old = slot_publish_find(published, NameStr(new->state.name));
		const ReplicationSlot *live = slot_read(NameStr(new->state.name));

		if (!is_published_here(new))
			continue;
		if (same_but_for_progress(old, new) && old->state.confirmed_flush == new->state.confirmed_flush &&
			TransactionIdFollowsOrEquals(old->held_xmin, keeper->data.catalog_xmin))
			new->held_xmin = old->held_xmin;
		else
			new->held_xmin = hold_for(new->state.confirmed_flush, keeper);
		if (live != NULL && slot_is_archive_backed(live) && TransactionIdPrecedes(new->held_xmin, window_xmin))
			new->held_xmin = InvalidTransactionId;

		if (TransactionIdIsValid(new->held_xmin) && TransactionIdPrecedes(new->held_xmin, xmin))
			xmin = new->held_xmin;
	}
	return xmin;
}

static bool
is_unchanged(const PublishedSlot *old, const PublishedSlot *new)
{
	return new != NULL && same_but_for_progress(old, new) && old->held_xmin == new->held_xmin &&
		(old->state.confirmed_flush == new->state.confirmed_flush || new->database != MyDatabaseId);
}

/*
 * Makes carried_slots hold "current", and stores the slots' events, in the
 * transaction that inserts a mark.
 *
 * The keeper must be acquired.  Its metadata records that the mark is this
 * server's own.
 */
void
slot_publish_write(List *published, List *current)
{
	Relation	relation = store_open(PUBLISHED_RELATION, RowExclusiveLock);
	ListCell   *cell;

	slot_meta_set_as_of(NameStr(MyReplicationSlot->data.name), wal_now());
	event_log_write(published);
	foreach(cell, store_rows(relation))
	{
		HeapTuple	tuple = lfirst(cell);
		const PublishedSlot *old = from_row(relation, tuple);

		if (!is_unchanged(old, slot_publish_find(current, NameStr(old->state.name))))
			store_delete(relation, &tuple->t_self);
	}
	foreach(cell, current)
	{
		const PublishedSlot *new = lfirst(cell);

		if (!is_unchanged(slot_publish_find(published, NameStr(new->state.name)), new))
			insert_row(relation, new);
	}
	relation_close(relation, NoLock);
}
