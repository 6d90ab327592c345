/*
 * slot_publish.h
 *	  The primary's slots as its marks tell them to standbys.
 */
#ifndef SLOTCTL_SLOT_PUBLISH_H
#define SLOTCTL_SLOT_PUBLISH_H

#include "position/slot_move.h"

typedef struct PublishedSlot
{
	SlotState	state;
	Oid			database;		/* another database's slot is listed, not
								 * carried */
	bool		chosen;			/* by the primary's synchronize_slot_names */
	XLogRecPtr	furthest;		/* past confirmed_flush if it has been moved
								 * back */
	TransactionId held_xmin;	/* what the keeper holds for a copy, if it can */
} PublishedSlot;

extern List *slot_publish_read(void);
extern const PublishedSlot *slot_publish_find(List *slots, const char *name);
extern bool slot_publish_is_behind(const PublishedSlot *slot, XLogRecPtr position);
extern List *slot_publish_gather(List *published);
extern bool slot_publish_is_outdated(List *published, List *current, XLogRecPtr active_lsn);
extern TransactionId slot_publish_hold(List *published, List *current, TransactionId xmin);
extern void slot_publish_write(List *published, List *current);

#endif							/* SLOTCTL_SLOT_PUBLISH_H */
