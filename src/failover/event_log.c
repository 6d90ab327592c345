/*
 * event_log.c
 *	  The stored record of what has happened to slots.
 *
 * Each database that keeps history copies the whole cluster's events from the
 * event queue to its slot_event_log, in the transaction of a mark.  So they
 * reach the standbys.  Readers see the stored events followed by the queued
 * ones, and so need not wait for a worker.
 *
 * A crash loses the queue, and a failover loses slots with nobody watching.  In
 * both cases the previous mark still lists the slot, and the worker makes up the
 * missing event from that.
 *
 * Like a mark, a row says in which cluster and database it was written, and
 * means nothing where pg_upgrade or CREATE DATABASE has copied it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "failover/event_log.h"
#include "failover/slot_publish.h"
#include "history/slot_watch.h"
#include "history/store.h"
#include "slot/slot_access.h"
#include "wal/timelines.h"

#define MAX_EVENTS 10000
#define EVENTS_INDEX "slot_event_log_id_idx"

typedef enum EventColumn
{
	EVENT_ID,
	EVENT_TIME,
	EVENT_KIND,
	EVENT_SLOT_NAME,
	EVENT_SLOT_DATABASE,
	EVENT_PLUGIN,
	EVENT_TWO_PHASE,
	EVENT_TWO_PHASE_AT,
	EVENT_FAILOVER,
	EVENT_TIMELINE,
	EVENT_FROM,
	EVENT_TO,
	EVENT_ROLE,
	EVENT_SYSTEM,
	EVENT_DATABASE,
	EVENT_COLUMNS
} EventColumn;

/* Returns the row's event, with ID 0 if the row was written elsewhere. */
static LoggedEvent *
from_row(Relation relation, HeapTuple tuple)
{
	LoggedEvent *logged = palloc0(sizeof(LoggedEvent));
	SlotEvent  *event = &logged->event;
	Datum		values[EVENT_COLUMNS];
	bool		nulls[EVENT_COLUMNS];

	heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
	logged->tid = tuple->t_self;
	if ((uint64) DatumGetInt64(values[EVENT_SYSTEM]) != GetSystemIdentifier() ||
		DatumGetObjectId(values[EVENT_DATABASE]) != MyDatabaseId)
		return logged;

	event->id = DatumGetLSN(values[EVENT_ID]);
	event->time = DatumGetTimestampTz(values[EVENT_TIME]);
	event->kind = (SlotEventKind) DatumGetChar(values[EVENT_KIND]);
	event->slot.name = *DatumGetName(values[EVENT_SLOT_NAME]);
	event->database = DatumGetObjectId(values[EVENT_SLOT_DATABASE]);
	event->slot.plugin = *DatumGetName(values[EVENT_PLUGIN]);
	event->slot.two_phase = DatumGetBool(values[EVENT_TWO_PHASE]);
	event->slot.two_phase_at = DatumGetLSN(values[EVENT_TWO_PHASE_AT]);
	event->slot.failover = DatumGetBool(values[EVENT_FAILOVER]);
	event->slot.timeline = (TimeLineID) DatumGetInt64(values[EVENT_TIMELINE]);
	event->from_lsn = DatumGetLSN(values[EVENT_FROM]);
	event->to_lsn = DatumGetLSN(values[EVENT_TO]);
	logged->role = *DatumGetName(values[EVENT_ROLE]);
	return logged;
}

static void
insert_row(Relation relation, const LoggedEvent *logged)
{
	const SlotEvent *event = &logged->event;
	Datum		values[EVENT_COLUMNS];
	bool		nulls[EVENT_COLUMNS] = {0};

	values[EVENT_ID] = LSNGetDatum(event->id);
	values[EVENT_TIME] = TimestampTzGetDatum(event->time);
	values[EVENT_KIND] = CharGetDatum((char) event->kind);
	values[EVENT_SLOT_NAME] = NameGetDatum(&event->slot.name);
	values[EVENT_SLOT_DATABASE] = ObjectIdGetDatum(event->database);
	values[EVENT_PLUGIN] = NameGetDatum(&event->slot.plugin);
	values[EVENT_TWO_PHASE] = BoolGetDatum(event->slot.two_phase);
	values[EVENT_TWO_PHASE_AT] = LSNGetDatum(event->slot.two_phase_at);
	values[EVENT_FAILOVER] = BoolGetDatum(event->slot.failover);
	values[EVENT_TIMELINE] = Int64GetDatum(event->slot.timeline);
	values[EVENT_FROM] = LSNGetDatum(event->from_lsn);
	values[EVENT_TO] = LSNGetDatum(event->to_lsn);
	values[EVENT_ROLE] = NameGetDatum(&logged->role);
	values[EVENT_SYSTEM] = Int64GetDatum((int64) GetSystemIdentifier());
	values[EVENT_DATABASE] = ObjectIdGetDatum(MyDatabaseId);
	store_insert(relation, values, nulls);
}

/*
 * Returns a LoggedEvent for each row, in the order of their IDs or backward.
 * With only_first, stops after the first one that was written here.
 */
static List *
read_rows(Relation relation, ScanDirection direction, bool only_first)
{
	Oid			index_oid = store_find(EVENTS_INDEX);
	List	   *rows = NIL;
	Relation	index;
	Snapshot	snapshot;
	SysScanDesc scan;
	HeapTuple	tuple;

	if (!OidIsValid(index_oid))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("index \"%s\" of pg_slotctl is missing", EVENTS_INDEX),
				errhint("Drop the extension and create it again."));
	index = index_open(index_oid, AccessShareLock);
	snapshot = store_snapshot(relation);
	scan = systable_beginscan_ordered(relation, index, snapshot, 0, NULL);
	while ((tuple = systable_getnext_ordered(scan, direction)) != NULL)
	{
		LoggedEvent *logged = from_row(relation, tuple);

		rows = lappend(rows, logged);
		if (only_first && logged->event.id != 0)
			break;
	}
	systable_endscan_ordered(scan);
	UnregisterSnapshot(snapshot);
	index_close(index, AccessShareLock);
	return rows;
}

/* The stored event at one end of the log; all zeroes if there is none. */
static SlotEvent
event_at_end(Relation relation, ScanDirection direction)
{
	List	   *rows = read_rows(relation, direction, true);

	return rows != NIL ? ((LoggedEvent *) llast(rows))->event : (SlotEvent) {0};
}

static bool
has_expired(const SlotEvent *event)
{
	return event->time < GetCurrentTimestamp() - (int64) slotctl_time_map_retention * USECS_PER_SEC;
}

/* Adds what the process that queued an event could not look up. */
static LoggedEvent *
from_queue(const SlotEvent *event, List *published)
{
	const PublishedSlot *slot = slot_publish_find(published, NameStr(event->slot.name));
	const char *role = OidIsValid(event->role) ? GetUserNameFromId(event->role, true) : NULL;
	LoggedEvent *logged = palloc0(sizeof(LoggedEvent));

	logged->event = *event;
	if (event->slot.timeline == 0)
		logged->event.slot.timeline = slot != NULL ? slot->state.timeline : timeline_current();
	if (role != NULL)
		namestrcpy(&logged->role, role);
	return logged;
}

/* The rows, foreign and expired ones too, and then the events not yet stored. */
static List *
read_all(Relation relation, List *published)
{
	List	   *events = read_rows(relation, ForwardScanDirection, false);
	uint64		stored = 0;
	ListCell   *cell;

	foreach(cell, events)
		stored = Max(stored, ((LoggedEvent *) lfirst(cell))->event.id);
	foreach(cell, event_queue_read(stored))
		events = lappend(events, from_queue(lfirst(cell), published));
	return events;
}

/* Is the event at this place in the list of read_all() one to keep? */
static bool
is_kept(List *events, int place)
{
	const SlotEvent *event = &((LoggedEvent *) list_nth(events, place))->event;

	return event->id != 0 && !has_expired(event) && list_length(events) - place <= MAX_EVENTS;
}

/* Returns a LoggedEvent for each event of the cluster's slots, oldest first. */
List *
event_log_read(void)
{
	Relation	relation = store_open(EVENTS_RELATION, AccessShareLock);
	List	   *kept = NIL;
	List	   *events;

	if (relation == NULL)
		return NIL;
	slot_watch_observe();
	events = read_all(relation, slot_publish_read());
	for (int i = 0; i < list_length(events); i++)
	{
		if (is_kept(events, i))
			kept = lappend(kept, list_nth(events, i));
	}
	relation_close(relation, AccessShareLock);
	return kept;
}

static bool
has_news(Relation relation)
{
	List	   *queued = event_queue_read(event_at_end(relation, BackwardScanDirection).id);

	return queued != NIL && !has_expired(llast(queued));
}

/* Are there events that this database has yet to store? */
bool
event_log_is_behind(void)
{
	Relation	relation = store_open(EVENTS_RELATION, AccessShareLock);
	bool		behind;

	if (relation == NULL)
		return false;
	slot_watch_observe();
	behind = has_news(relation);
	relation_close(relation, AccessShareLock);
	return behind;
}

/* Does the newest event of the slot tell of its loss? */
static bool
loss_is_known(List *events, const char *name)
{
	for (int i = list_length(events) - 1; i >= 0; i--)
	{
		const SlotEvent *event = &((LoggedEvent *) list_nth(events, i))->event;

		if (strcmp(NameStr(event->slot.name), name) == 0)
			return event->kind == SLOT_EVENT_DROPPED || event->kind == SLOT_EVENT_INVALIDATED;
	}
	return false;
}

/*
 * Returns a SlotEvent for each published slot of this database that is gone or
 * invalidated.  The positions that are published for other databases are stale.
 */
static List *
losses_among(List *published)
{
	List	   *losses = NIL;
	ListCell   *cell;

	foreach(cell, published)
	{
		const PublishedSlot *old = lfirst(cell);
		const ReplicationSlot *live = slot_read(NameStr(old->state.name));
		ReplicationSlot named = {.data = {.name = old->state.name, .database = old->database}};
		SlotEvent  *loss;

		if (old->database != MyDatabaseId || !event_queue_covers(&named) ||
			(live != NULL && !slot_is_invalidated(live)))
			continue;
		loss = palloc(sizeof(SlotEvent));
		*loss = (SlotEvent) {
			.kind = live != NULL ? SLOT_EVENT_INVALIDATED : SLOT_EVENT_DROPPED,
			.database = old->database,
			.slot = old->state,
			.from_lsn = old->state.confirmed_flush,
		};
		losses = lappend(losses, loss);
	}
	return losses;
}

/*
 * Brings the event queue up to date, and adds an event for each slot that was
 * lost with nobody watching.  The observation comes after the search, so that
 * a slot which is being dropped now gets only the watch's event.
 */
static void
report_losses(Relation relation, List *published)
{
	List	   *losses = losses_among(published);
	List	   *events;
	ListCell   *cell;
	Mark		previous;

	slot_watch_observe();

	/* Without a mark of this database, the list was copied from another. */
	if (losses == NIL || !marks_newest(&previous))
		return;

	events = read_all(relation, published);
	foreach(cell, losses)
	{
		const SlotEvent *loss = lfirst(cell);

		if (!loss_is_known(events, NameStr(loss->slot.name)))
			event_queue_push(*loss);
	}
}

/*
 * For the promotion check, before it lets consumers in: queues an event for each
 * slot that the failover has lost.  By the next mark, a consumer may have made a
 * new slot of that name, which would hide the loss.
 */
void
event_log_note_losses(void)
{
	Relation	relation = store_open(EVENTS_RELATION, AccessShareLock);

	if (relation == NULL)
		return;
	report_losses(relation, slot_publish_read());
	relation_close(relation, AccessShareLock);
}

/*
 * Stores the queued events and deletes the expired ones.  "published" is the
 * PublishedSlot list of the previous mark; the row of the new mark must not be
 * inserted yet.  The caller holds history_lock().
 */
void
event_log_write(List *published)
{
	Relation	relation = store_open(EVENTS_RELATION, RowExclusiveLock);
	SlotEvent	oldest;
	List	   *events = NIL;

	if (relation == NULL)
		return;
	report_losses(relation, published);

	oldest = event_at_end(relation, ForwardScanDirection);
	if (has_news(relation) || (oldest.id != 0 && has_expired(&oldest)))
		events = read_all(relation, published);
	for (int i = 0; i < list_length(events); i++)
	{
		LoggedEvent *logged = list_nth(events, i);
		bool		is_stored = ItemPointerIsValid(&logged->tid);

		if (is_stored && !is_kept(events, i))
			store_delete(relation, &logged->tid);
		else if (!is_stored && is_kept(events, i))
			insert_row(relation, logged);
	}
	relation_close(relation, NoLock);
}
