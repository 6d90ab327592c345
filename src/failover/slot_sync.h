/*
 * slot_sync.h
 *	  A standby's copies of the carried slots.
 */
#ifndef SLOTCTL_SLOT_SYNC_H
#define SLOTCTL_SLOT_SYNC_H

#include "base/shmem.h"
#include "failover/slot_publish.h"

/* What a round knows about the primary, and how it may place slots. */
typedef struct Following
{
	bool		taking_over;
	List	   *carried;
	XLogRecPtr	newest_mark;
	TransactionId floor_xmin;	/* invalid if not known */
	bool		abandoned;		/* no mark for more than history_max_size */
	bool		spare_imported; /* they need no check against the floor */
	Target		how;
} Following;

extern void copies_update(const Following *following);
extern void copies_review_uncarried(const Following *following);
extern const char *copies_why_not(const CarriedSlot *slot);

extern bool standby_keeper_lacks_xmin(void);
extern bool standby_guards_slots(void);

extern const SharedArea slot_problems_area;

extern void slot_problems_clear(Oid database);
extern void slot_problems_add(const char *slot_name, const char *problem);
extern char *slot_problems_find(const char *slot_name);

#endif							/* SLOTCTL_SLOT_SYNC_H */
