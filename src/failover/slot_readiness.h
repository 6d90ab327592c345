/*
 * slot_readiness.h
 *	  Would a slot survive a failover, and if not, why not?
 */
#ifndef SLOTCTL_SLOT_READINESS_H
#define SLOTCTL_SLOT_READINESS_H

#include "failover/slot_publish.h"

/* The oldest xmin whose catalog rows the primary holds, as a standby knows it. */
typedef struct StandbyHorizon
{
	TransactionId xmin;
	const char *why_not;		/* if xmin is invalid */
} StandbyHorizon;

extern StandbyHorizon slot_readiness_horizon(void);
extern const char *slot_readiness_reason(const ReplicationSlot *slot, const PublishedSlot *published,
										 StandbyHorizon horizon);
extern const char *slot_readiness_reason_absent(const PublishedSlot *published, StandbyHorizon horizon);

#endif							/* SLOTCTL_SLOT_READINESS_H */
