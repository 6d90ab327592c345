/*
 * slot_move.h
 *	  Putting a slot at a position.
 */
#ifndef SLOTCTL_SLOT_MOVE_H
#define SLOTCTL_SLOT_MOVE_H

#include "base/attempt.h"
#include "restart/restart_point.h"
#include "slot/slot_meta.h"
#include "slot/slot_write.h"

extern const char *slot_move_new(const SlotState *state, RestartRequest target, bool temporary, SlotRole role);
extern const char *slot_move_acquired(const SlotState *state, RestartRequest target);
extern const char *slot_move_with_slot(const char *name, Attempt attempt, void *arg);
extern const char *slot_move_with_any_slot(const char *name, Attempt attempt, void *arg);
extern void slot_move_release(void);

extern const char *slot_move_seek(XLogRecPtr position, XLogRecPtr start, bool force);
extern const char *slot_move_restore(const SlotState *state);
extern const char *slot_move_restore_new(const SlotState *state, SlotRole role);

#endif							/* SLOTCTL_SLOT_MOVE_H */
