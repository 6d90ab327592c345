/*
 * slot_move.h
 *	  Putting a slot at a position.
 */
#ifndef SLOTCTL_SLOT_MOVE_H
#define SLOTCTL_SLOT_MOVE_H

#include "base/attempt.h"
#include "restart/restart_point.h"
#include "slot/slot_meta.h"

/* All that a slot's consumer can tell apart, and so all that has to travel. */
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

extern SlotState slot_state_of(const ReplicationSlot *slot);
extern bool slot_state_same_kind(const SlotState *a, const SlotState *b);

extern const char *slot_move_new(const SlotState *state, RestartRequest target, bool temporary, SlotRole role);
extern const char *slot_move_acquired(const SlotState *state, RestartRequest target);
extern const char *slot_move_with_slot(const char *name, Attempt attempt, void *arg);
extern void slot_move_release(void);
extern void slot_invalidate(void);

extern const char *slot_move_seek(XLogRecPtr position, XLogRecPtr two_phase_at, bool force);

#endif							/* SLOTCTL_SLOT_MOVE_H */
