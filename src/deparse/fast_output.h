/*
 * fast_output.h
 *	  Everyday numbers and times, in the server's forms but with less work.
 */
#ifndef SLOTCTL_FAST_OUTPUT_H
#define SLOTCTL_FAST_OUTPUT_H

#include "datatype/timestamp.h"
#include "pgtime.h"

/* No function here writes more bytes than this. */
#define FAST_OUTPUT_SIZE 48

extern int	fast_numeric_text(char *out, Datum value);
extern int	fast_numeric_copy(char *out, Datum value);
extern int	fast_integer_numeric(char *out, int64 value);

extern int	fast_timestamp_text(char *out, Timestamp value, char separator);
extern int	fast_utc_text(char *out, TimestampTz value);
extern int	fast_zoned_json(char *out, TimestampTz value, const pg_tz *zone);

#endif							/* SLOTCTL_FAST_OUTPUT_H */
