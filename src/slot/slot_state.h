/*
 * slot_state.h
 *	  The part of a slot that its consumer can observe.
 */
#ifndef SLOTCTL_SLOT_STATE_H
#define SLOTCTL_SLOT_STATE_H

#include "replication/slot.h"

/*
 * Two slots with the same state give a consumer the same stream, so this is
 * all that must be sent to another server.  restart_lsn and catalog_xmin are
 * left out: each server works them out for itself.
 */
typedef struct SlotState
{
	NameData	name;
	NameData	plugin;
	XLogRecPtr	confirmed_flush;
	bool		two_phase;
	XLogRecPtr	two_phase_at;
	bool		failover;
	TimeLineID	timeline;		/* on which the consumer last read */
} SlotState;

extern SlotState slot_state_in_memory(const ReplicationSlot *slot);
extern SlotState slot_state_of(const ReplicationSlot *slot);
extern bool slot_state_same_kind(const SlotState *a, const SlotState *b);

#endif							/* SLOTCTL_SLOT_STATE_H */
