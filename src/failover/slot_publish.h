/*
 * slot_publish.h
 *	  Publishing the state of the primary's slots to its standbys.
 */
#ifndef SLOTCTL_SLOT_PUBLISH_H
#define SLOTCTL_SLOT_PUBLISH_H

#include "position/slot_move.h"

/* A row of carried_slots. */
typedef struct PublishedSlot
{
	SlotState	state;
	Oid			database;		/* if another, the slot is only listed */
	bool		chosen;			/* by the primary's synchronize_slot_names */
	XLogRecPtr	furthest;		/* the latest position that it ever had */
	TransactionId held_xmin;	/* held by the keeper for standbys, or invalid */
} PublishedSlot;

extern List *slot_publish_read(void);
extern const PublishedSlot *slot_publish_find(List *slots, const char *name);
extern bool slot_publish_is_behind(const PublishedSlot *slot, XLogRecPtr position);
extern List *slot_publish_gather(List *published);
extern bool slot_publish_is_outdated(List *published, List *current, XLogRecPtr active_lsn);
extern TransactionId slot_publish_hold(List *published, List *current, TransactionId xmin);
extern void slot_publish_write(List *published, List *current);

#endif							/* SLOTCTL_SLOT_PUBLISH_H */
