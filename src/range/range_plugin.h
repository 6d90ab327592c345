/*
 * range_plugin.h
 *	  Reading a range through an output plugin.
 */
#ifndef SLOTCTL_RANGE_PLUGIN_H
#define SLOTCTL_RANGE_PLUGIN_H

#include "nodes/pg_list.h"
#include "utils/array.h"

#include "range/range_leader.h"

#define PLUGIN_ROW_COLUMNS 3	/* lsn, xid, data */

typedef struct PluginRequest
{
	XLogRecPtr	start;
	XLogRecPtr	end;
	const char *plugin;
	List	   *options;		/* names and values in turn, as C strings */
	bool		binary;
	XLogRecPtr	two_phase_at;	/* invalid: no two-phase decoding */
	int32		max_rows;		/* stop after the transaction that reaches it;
								 * 0: never */
} PluginRequest;

extern List *range_plugin_options(ArrayType *array);
extern RangeReader *range_plugin_open(const PluginRequest *request);
extern bool range_plugin_next(RangeReader *reader, Datum *values);

#endif							/* SLOTCTL_RANGE_PLUGIN_H */
