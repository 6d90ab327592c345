/*
 * event_queue.c
 *	  What has lately happened to slots, on its way to the event log.
 *
 * The process in which something happens to a slot often cannot write a row: it
 * has no transaction, is about to fail, or is in another database.  So it adds
 * the event to a ring in shared memory, from which each database's worker copies
 * what it has not stored yet (failover/event_log.c).  Nothing is taken out of
 * the ring; the oldest events are overwritten.
 *
 * An event's ID is at least the WAL position at which it happened.  Storing the
 * event writes WAL, so after a restart or a failover new IDs are still higher
 * than every stored one, whatever the clock does.
 *
 * There are no events in recovery or without preloading.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "history/event_queue.h"
#include "slot/slot_access.h"

#define RING_SIZE 1024

/* An event that is older than this is not from the command that has just run. */
#define SIGN_WITHIN_MS 1000

typedef struct EventRing
{
	uint64		count;			/* of all events that were ever added */
	uint64		newest_id;
	SlotEvent	events[RING_SIZE];
} EventRing;

static EventRing *ring = NULL;
static LWLock *lock;

static Size
area_size(void)
{
	return sizeof(EventRing);
}

static void
attach_area(void *memory, LWLock *area_lock, bool is_new)
{
	ring = memory;
	lock = area_lock;
}

const ShmemArea event_queue_area = {"pg_slotctl slot events", area_size, attach_area};

/* The event that has so many newer ones, or NULL.  The caller holds the lock. */
static SlotEvent *
nth_newest(uint64 n)
{
	return n < Min(ring->count, RING_SIZE) ? &ring->events[(ring->count - 1 - n) % RING_SIZE] : NULL;
}

/* The newest event of the slot, or NULL.  The caller holds the lock. */
static SlotEvent *
newest_of(const char *slot_name)
{
	SlotEvent  *event;

	for (uint64 n = 0; (event = nth_newest(n)) != NULL; n++)
	{
		if (strcmp(NameStr(event->slot.name), slot_name) == 0)
			break;
	}
	return event;
}

/* The role to which this process's actions are put down; invalid in a worker. */
Oid
event_queue_own_role(void)
{
	return MyBackendType == B_BACKEND || MyBackendType == B_WAL_SENDER ? GetOuterUserId() : InvalidOid;
}

/* Is the slot a user's, and neither temporary nor one for a table's initial copy? */
bool
event_queue_covers(const ReplicationSlot *slot)
{
	int			length = 0;

	(void) sscanf(NameStr(slot->data.name), "pg_%*[0-9]_sync_%*[0-9]_%*[0-9]%n", &length);
	return SlotIsLogical(slot) && slot->data.persistency != RS_TEMPORARY && !slot_is_own(slot) &&
		NameStr(slot->data.name)[length] != '\0';
}

/* Adds the event, and gives it its ID and time.  Raises no error. */
void
event_queue_push(SlotEvent event)
{
	XLogRecPtr	now;

	if (ring == NULL || RecoveryInProgress())
		return;
	now = GetXLogInsertRecPtr();

	/* The server lets a consumer confirm WAL that has not been written. */
	if (event.kind != SLOT_EVENT_DIVERGED)
		event.from_lsn = Min(event.from_lsn, now);

	LWLockAcquire(lock, LW_EXCLUSIVE);
	event.id = ring->newest_id = Max(ring->newest_id + 1, now);
	event.time = GetCurrentTimestamp();
	ring->events[ring->count++ % RING_SIZE] = event;
	LWLockRelease(lock);
}

/* Adds an event that this process has caused, if the slot is of a kind that has any. */
void
event_queue_add(SlotEventKind kind, const ReplicationSlot *slot, XLogRecPtr from_lsn, XLogRecPtr to_lsn)
{
	SlotEvent	event = {
		.kind = kind,
		.database = slot->data.database,
		.slot = slot_state_in_memory(slot),
		.from_lsn = from_lsn,
		.to_lsn = to_lsn,
		.role = event_queue_own_role(),
	};

	if (event_queue_covers(slot))
		event_queue_push(event);
}

/* Puts the slot's newest event down to this process, which has just caused it. */
void
event_queue_sign(SlotEventKind kind, const char *slot_name)
{
	SlotEvent  *event;

	if (ring == NULL)
		return;
	LWLockAcquire(lock, LW_EXCLUSIVE);
	event = newest_of(slot_name);
	if (event != NULL && event->kind == kind &&
		!TimestampDifferenceExceeds(event->time, GetCurrentTimestamp(), SIGN_WITHIN_MS))
		event->role = event_queue_own_role();
	LWLockRelease(lock);
}

/* The ID of the newest event; 0 if there has been none since the server started. */
uint64
event_queue_newest(void)
{
	uint64		id;

	if (ring == NULL)
		return 0;
	LWLockAcquire(lock, LW_SHARED);
	id = ring->newest_id;
	LWLockRelease(lock);
	return id;
}

/* Has the slot had an event with an ID above "after"? */
bool
event_queue_mentions(const char *slot_name, uint64 after)
{
	const SlotEvent *event;
	bool		found;

	if (ring == NULL)
		return false;
	LWLockAcquire(lock, LW_SHARED);
	event = newest_of(slot_name);
	found = event != NULL && event->id > after;
	LWLockRelease(lock);
	return found;
}

/* Returns a SlotEvent for each event with an ID above "after", oldest first. */
List *
event_queue_read(uint64 after)
{
	List	   *events = NIL;
	const SlotEvent *event;

	if (ring == NULL)
		return NIL;
	LWLockAcquire(lock, LW_SHARED);
	for (uint64 n = 0; (event = nth_newest(n)) != NULL && event->id > after; n++)
		events = lcons(memcpy(palloc(sizeof(SlotEvent)), event, sizeof(SlotEvent)), events);
	LWLockRelease(lock);
	return events;
}
