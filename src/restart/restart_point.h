/*
 * restart_point.h
 *	  Reaching a position: plan the restart, pin what it needs, and prove it.
 */
#ifndef SLOTCTL_RESTART_POINT_H
#define SLOTCTL_RESTART_POINT_H

#include "replication/slot.h"

#include "restart/restart_plan.h"

typedef struct Target
{
	XLogRecPtr	position;
	XLogRecPtr	end;			/* of a range; InvalidXLogRecPtr for a slot */
	bool		cheap_only;		/* do not try wal_proof() */
	bool		trust_floor;	/* outside recovery too: see proof_by_floor() */
	bool		force;			/* go on unproven, with a warning */
} Target;

typedef struct Reach
{
	const char *refusal;		/* a sentence, or NULL if the rest is valid */
	RestartPlan plan;
	TransactionId catalog_xmin; /* what a slot there may truthfully publish */
} Reach;

extern Reach reach_position(const Target *target, const ReplicationSlot *self);
extern XLogRecPtr reach_first_position(XLogRecPtr from, XLogRecPtr end);
extern char *reach_hint(XLogRecPtr from, XLogRecPtr end);
extern void reach_refuse(const Target *target, const char *refusal);
extern void require_logical_wal(void);
extern void require_decoding(void);

#endif							/* SLOTCTL_RESTART_POINT_H */
