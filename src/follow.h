/*
 * follow.h
 *	  A round on a standby, and the first one after its promotion.
 */
#ifndef SLOTCTL_FOLLOW_H
#define SLOTCTL_FOLLOW_H

#include "carried.h"
#include "requests.h"

extern void follow_round(RoundResult *result);
extern void follow_take_over(void);
extern void follow_stop(bool in_recovery);

extern bool follow_keeper_lacks_xmin(void);
extern bool follow_server_guards_slots(void);
extern const char *follow_why_not(const CarriedSlot *slot);

#endif							/* SLOTCTL_FOLLOW_H */
