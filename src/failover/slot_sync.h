/*
 * slot_sync.h
 *	  Keeping a standby's synced slots in step with the primary's.
 */
#ifndef SLOTCTL_SLOT_SYNC_H
#define SLOTCTL_SLOT_SYNC_H

#include "failover/slot_publish.h"

/* What a cycle knows about the primary, and how it may place slots. */
typedef struct SyncContext
{
	bool		after_promotion;
	List	   *published;
	XLogRecPtr	newest_mark;
	TransactionId horizon_xmin; /* invalid if not known */
	bool		abandoned;		/* no mark for more than history_max_size */
	bool		marks_are_lost; /* so nothing says which slots are wanted */
	bool		spare_imported; /* they need no check against the horizon */
	RestartRequest how;
} SyncContext;

extern void slot_sync_update(const SyncContext *sync);
extern void slot_sync_review_unpublished(const SyncContext *sync);
extern const char *slot_sync_why_not(const PublishedSlot *slot);

extern bool standby_keeper_lacks_xmin(void);
extern bool standby_guards_slots(void);

#endif							/* SLOTCTL_SLOT_SYNC_H */
