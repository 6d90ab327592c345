/*
 * checks.h
 *	  Checks of the server, and of the caller's rights and arguments.
 */
#ifndef SLOTCTL_CHECKS_H
#define SLOTCTL_CHECKS_H

#include "fmgr.h"

extern const char *server_release_problem(void);
extern bool check_server_release(int level);

extern void require_replication(void);
extern void require_monitor(void);
extern void require_monitor_rights(void);
extern void require_superuser(const char *action);
extern void require_plugin(const char *plugin);

/* Raises an error that names the argument if it is null. */
static inline void
require_argument(FunctionCallInfo fcinfo, int argno, const char *name)
{
	if (PG_ARGISNULL(argno))
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be null", name),
				errhint("Pass a value for it."));
}

/* Returns a boolean argument that must not be null. */
static inline bool
flag_argument(FunctionCallInfo fcinfo, int argno, const char *name)
{
	require_argument(fcinfo, argno, name);
	return PG_GETARG_BOOL(argno);
}

#endif							/* SLOTCTL_CHECKS_H */
