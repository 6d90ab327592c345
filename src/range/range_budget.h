/*
 * range_budget.h
 *	  How many of the server's workers and slots a range may take.
 */
#ifndef SLOTCTL_RANGE_BUDGET_H
#define SLOTCTL_RANGE_BUDGET_H

#include "range/range_shm.h"

typedef struct RangeGrant
{
	int			decoders;		/* 0 if the range has to wait */
	RangePriority priority;
} RangeGrant;

extern RangeGrant range_budget_grant(int wanted, bool is_urgent, bool may_borrow);
extern bool range_budget_is_used_up(void);
extern bool range_budget_is_exceeded(RangePriority priority);
extern void range_budget_refuse(bool is_urgent);

#endif							/* SLOTCTL_RANGE_BUDGET_H */
