/*
 * db_standby.h
 *	  A round on a standby, and the first one after its promotion.
 */
#ifndef SLOTCTL_DB_STANDBY_H
#define SLOTCTL_DB_STANDBY_H

#include "history/worker_requests.h"

extern void follow_round(RoundResult *result);
extern void follow_take_over(void);
extern void follow_stop(bool in_recovery);

#endif							/* SLOTCTL_DB_STANDBY_H */
