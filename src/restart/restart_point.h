/*
 * restart_point.h
 *	  Reaching a position: plan the restart, pin what it needs, and prove it.
 */
#ifndef SLOTCTL_RESTART_POINT_H
#define SLOTCTL_RESTART_POINT_H

#include "replication/slot.h"

#include "restart/restart_plan.h"

typedef struct RestartRequest
{
	XLogRecPtr	position;
	XLogRecPtr	end;			/* of a range; InvalidXLogRecPtr for a slot */
	bool		cheap_only;		/* do not try verify_wal() */
	bool		trust_horizon;	/* outside recovery too: see
								 * verify_on_standby() */
	bool		force;			/* go on unproven, with a warning */
} RestartRequest;

typedef struct RestartPoint
{
	const char *refusal;		/* a sentence, or NULL if the rest is valid */
	RestartPlan plan;
	TransactionId catalog_xmin; /* what a slot there may truthfully publish */
} RestartPoint;

extern RestartPoint restart_point_find(const RestartRequest *target, const ReplicationSlot *self);
extern XLogRecPtr restart_point_first_position(XLogRecPtr from, XLogRecPtr end);
extern char *restart_point_hint(XLogRecPtr from, XLogRecPtr end);
extern void restart_point_refuse(const RestartRequest *target, const char *refusal);
extern void require_logical_wal(void);
extern void require_decoding(void);

#endif							/* SLOTCTL_RESTART_POINT_H */
