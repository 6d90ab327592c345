/*
 * timemap.h
 *	  Between times and positions.
 */
#ifndef SLOTCTL_TIMEMAP_H
#define SLOTCTL_TIMEMAP_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"

extern void refuse_future_time(TimestampTz time);
extern XLogRecPtr time_to_position(TimestampTz time);
extern XLogRecPtr time_to_stream_start(TimestampTz time);
extern XLogRecPtr time_lower_bound(TimestampTz time);
extern XLogRecPtr time_upper_bound(TimestampTz time);
extern bool position_to_time(XLogRecPtr position, TimestampTz *time);

#endif							/* SLOTCTL_TIMEMAP_H */
