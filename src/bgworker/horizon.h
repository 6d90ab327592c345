/*
 * horizon.h
 *	  Choosing where a primary's window starts, and which catalog rows to hold.
 */
#ifndef SLOTCTL_HORIZON_H
#define SLOTCTL_HORIZON_H

#include "history/marks.h"
#include "history/window_state.h"

typedef struct HorizonChoice
{
	Mark		mark;			/* the window's first; lsn invalid if a new
								 * mark must be that */
	TransactionId xmin;			/* hold catalog rows from here */
	bool		is_releasing;	/* must dead catalog rows be let go at once? */
	WindowState state;			/* to be stored before the keeper moves */
} HorizonChoice;

extern HorizonChoice horizon_choose(TimestampTz retention_cutoff, XLogRecPtr release_lsn);
extern HorizonChoice horizon_begin(bool was_invalidated);

#endif							/* SLOTCTL_HORIZON_H */
