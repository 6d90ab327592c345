/*
 * arguments.h
 *	  Arguments of SQL functions that must not be null.
 */
#ifndef SLOTCTL_ARGUMENTS_H
#define SLOTCTL_ARGUMENTS_H

#include "fmgr.h"

static inline void
require_argument(FunctionCallInfo fcinfo, int argno, const char *name)
{
	if (PG_ARGISNULL(argno))
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be null", name),
				errhint("Pass a value for it."));
}

static inline bool
flag_argument(FunctionCallInfo fcinfo, int argno, const char *name)
{
	require_argument(fcinfo, argno, name);
	return PG_GETARG_BOOL(argno);
}

#endif							/* SLOTCTL_ARGUMENTS_H */
