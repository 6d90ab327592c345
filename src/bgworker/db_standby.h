/*
 * db_standby.h
 *	  The cycle of a standby, and the promotion check that ends its time as one.
 */
#ifndef SLOTCTL_DB_STANDBY_H
#define SLOTCTL_DB_STANDBY_H

#include "history/worker_requests.h"

extern void db_standby_cycle(CycleResult *result);
extern void db_standby_check_promotion(void);
extern void db_standby_stop(bool in_recovery);

#endif							/* SLOTCTL_DB_STANDBY_H */
