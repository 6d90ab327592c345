/*
 * position.h
 *	  Arguments that name a position.
 */
#ifndef SLOTCTL_POSITION_H
#define SLOTCTL_POSITION_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "fmgr.h"

/* A position as the caller gave it. */
typedef struct PositionArg
{
	bool		is_time;
	XLogRecPtr	lsn;
	TimestampTz time;
} PositionArg;

extern bool position_parse_lsn(const char *text, XLogRecPtr *lsn);
extern PositionArg position_parse(const char *text);
extern XLogRecPtr position_start(PositionArg start);
extern XLogRecPtr position_start_arg(FunctionCallInfo fcinfo, int argno);
extern PositionArg position_end_arg(FunctionCallInfo fcinfo, int argno);
extern void position_range_args(FunctionCallInfo fcinfo, int argno,
								XLogRecPtr *start, XLogRecPtr *end);
extern void position_stream_args(FunctionCallInfo fcinfo, int argno,
								 XLogRecPtr *start, XLogRecPtr *end);

#endif							/* SLOTCTL_POSITION_H */
