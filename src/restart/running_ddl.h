/*
 * running_ddl.h
 *	  Restart points for servers that forget the DDL that runs across one.
 */
#ifndef SLOTCTL_RUNNING_DDL_H
#define SLOTCTL_RUNNING_DDL_H

#include "restart/restart_plan.h"

extern const char *running_ddl_avoid(RestartPlan *plan, PlanSource source);

#endif							/* SLOTCTL_RUNNING_DDL_H */
