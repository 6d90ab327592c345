/*
 * verify_standby.h
 *	  Showing, on a standby, that the primary has kept the catalog rows of a plan.
 */
#ifndef SLOTCTL_VERIFY_STANDBY_H
#define SLOTCTL_VERIFY_STANDBY_H

#include "restart/restart_plan.h"

extern TransactionId verify_standby_horizon_at(XLogRecPtr now, const char **why_not);
extern TransactionId verify_standby_horizon(const char **why_not);
extern bool verify_standby_covers(const RestartPlan *plan);
extern bool verify_on_standby(const RestartPlan *plan);

#endif							/* SLOTCTL_VERIFY_STANDBY_H */
