/*
 * change_args.h
 *	  Reading the arguments that the functions on changes have in common.
 */
#ifndef SLOTCTL_CHANGE_ARGS_H
#define SLOTCTL_CHANGE_ARGS_H

#include "fmgr.h"

#include "changes/change_query.h"

extern void change_args_read(ChangeQuery *query, FunctionCallInfo fcinfo, int unmatched_level);
extern void change_args_read_xids(ChangeQuery *query, FunctionCallInfo fcinfo, int argument);
extern void change_args_check_end(const ChangeQuery *query, FunctionCallInfo fcinfo);

#endif							/* SLOTCTL_CHANGE_ARGS_H */
