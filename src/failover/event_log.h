/*
 * event_log.h
 *	  The stored record of what has happened to slots.
 */
#ifndef SLOTCTL_EVENT_LOG_H
#define SLOTCTL_EVENT_LOG_H

#include "storage/itemptr.h"

#include "history/event_queue.h"

typedef struct LoggedEvent
{
	SlotEvent	event;			/* with its timeline, but not its role */
	NameData	role;			/* empty if unknown */
	ItemPointerData tid;		/* invalid if it is not stored yet */
} LoggedEvent;

extern List *event_log_read(void);
extern bool event_log_is_behind(void);
extern void event_log_note_losses(void);
extern void event_log_write(List *published);

#endif							/* SLOTCTL_EVENT_LOG_H */
