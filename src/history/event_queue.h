/*
 * event_queue.h
 *	  What has lately happened to slots, on its way to the event log.
 */
#ifndef SLOTCTL_EVENT_QUEUE_H
#define SLOTCTL_EVENT_QUEUE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "base/shmem.h"
#include "slot/slot_state.h"

/* The values are stored. */
typedef enum SlotEventKind
{
	SLOT_EVENT_CREATED = 'c',
	SLOT_EVENT_MOVED = 'm',
	SLOT_EVENT_DROPPED = 'd',
	SLOT_EVENT_INVALIDATED = 'i',
	SLOT_EVENT_RESTORED = 'r',
	SLOT_EVENT_DIVERGED = 'v'
} SlotEventKind;

typedef struct SlotEvent
{
	uint64		id;				/* rises from each event to the next */
	TimestampTz time;
	SlotEventKind kind;
	Oid			database;		/* the slot's */
	SlotState	slot;			/* its confirmed_flush is not used; timeline 0
								 * if unknown */
	XLogRecPtr	from_lsn;		/* either can be invalid */
	XLogRecPtr	to_lsn;
	Oid			role;			/* invalid if unknown */
} SlotEvent;

extern const ShmemArea event_queue_area;

extern Oid	event_queue_own_role(void);
extern bool event_queue_covers(const ReplicationSlot *slot);
extern void event_queue_push(SlotEvent event);
extern void event_queue_add(SlotEventKind kind, const ReplicationSlot *slot,
							XLogRecPtr from_lsn, XLogRecPtr to_lsn);
extern void event_queue_sign(SlotEventKind kind, const char *slot_name);

extern uint64 event_queue_newest(void);
extern bool event_queue_mentions(const char *slot_name, uint64 after);
extern List *event_queue_read(uint64 after);

#endif							/* SLOTCTL_EVENT_QUEUE_H */
