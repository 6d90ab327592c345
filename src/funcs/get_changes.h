/*
 * get_changes.h
 *	  Reading a slot from SQL.
 */
#ifndef SLOTCTL_GET_CHANGES_H
#define SLOTCTL_GET_CHANGES_H

#include "fmgr.h"

extern Datum get_changes_for_server(FunctionCallInfo fcinfo);
extern bool get_changes_replaces(Oid function);

#endif							/* SLOTCTL_GET_CHANGES_H */
