/*
 * slot_revive.h
 *	  Bringing back slots that lost their WAL, for as long as the window lasts.
 */
#ifndef SLOTCTL_SLOT_REVIVE_H
#define SLOTCTL_SLOT_REVIVE_H

#include "replication/slot.h"

extern void slot_revive_all(void);
extern void slot_revive_limit_all(void);
extern const char *slot_revive_why_not(const ReplicationSlot *slot);

#endif							/* SLOTCTL_SLOT_REVIVE_H */
