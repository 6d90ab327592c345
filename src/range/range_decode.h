/*
 * range_decode.h
 *	  In a worker: the loop that shows the range's records to the server's decoder.
 *
 * The functions that a producer calls are declared in range_worker.h.
 */
#ifndef SLOTCTL_RANGE_DECODE_H
#define SLOTCTL_RANGE_DECODE_H

#include "restart/restart_plan.h"

/* One worker's part of a proven range. */
typedef struct RangeShare
{
	XLogRecPtr	start;
	XLogRecPtr	end;
	RestartPlan plan;
	uint32		number;			/* counts from 0 */
	uint32		count;
	int			client_encoding;	/* the leader's */
} RangeShare;

extern void range_decode_begin(const RangeShare *assigned);
extern XLogRecPtr range_decode_end(void);

#endif							/* SLOTCTL_RANGE_DECODE_H */
