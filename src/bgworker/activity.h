/*
 * activity.h
 *	  What the launcher can see of the cluster without entering a database.
 */
#ifndef SLOTCTL_ACTIVITY_H
#define SLOTCTL_ACTIVITY_H

#include "access/xlogdefs.h"

#include "base/shmem.h"

/* Counters that only grow; the launcher compares them with earlier values. */
typedef struct Activity
{
	uint64		events;			/* others began or ended transactions, or a
								 * standby joined */
	XLogRecPtr	active_lsn;		/* the end of WAL when that was last seen */
	uint64		written;		/* bytes of WAL that count toward
								 * mark_distance */
	uint64		xids;			/* transaction IDs assigned */
	uint64		slot_changes;	/* a slot was made, dropped, altered or moved
								 * back */
	uint64		slot_progress;	/* a slot moved forward */
} Activity;

extern const ShmemArea activity_area;

extern void activity_count_own_transaction(void);
extern void activity_take(Activity *activity);

#endif							/* SLOTCTL_ACTIVITY_H */
