/*
 * copies.h
 *	  A standby's copies of the carried slots.
 */
#ifndef SLOTCTL_COPIES_H
#define SLOTCTL_COPIES_H

#include "carried.h"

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

#endif							/* SLOTCTL_COPIES_H */
