/*
 * downtime.c
 *	  The launcher's record of when the server was down.
 *
 * History is needed most after a long outage, so such time does not count
 * against history_retention.  The latest outages are kept in a file, whose
 * modification time tells when the launcher last ran.  A crash can only make an
 * outage seem longer, and the limits on size hold regardless.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <utime.h>

#include "pgstat.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "base/state_file.h"
#include "bgworker/downtime.h"

#define DOWNTIME_FILE PGSTAT_STAT_PERMANENT_DIRECTORY "/pg_slotctl_downtime"
#define MAX_OUTAGES 32
#define MAX_TOUCH_INTERVAL_MS 60000

typedef struct Outage
{
	TimestampTz end;
	int64		length;			/* in microseconds; 0 if unused */
} Outage;

/* Newest first. */
static Outage outages[MAX_OUTAGES];

/* Records that the server did not serve as a primary from "since" until now. */
void
downtime_add(TimestampTz since)
{
	TimestampTz now = GetCurrentTimestamp();
	int64		oldest_length = outages[MAX_OUTAGES - 1].length;

	since = Max(since, outages[0].end);
	if (since >= now)
		return;
	memmove(&outages[1], &outages[0], (MAX_OUTAGES - 1) * sizeof(Outage));
	outages[MAX_OUTAGES - 1].length += oldest_length;
	outages[0] = (Outage) {now, now - since};
	state_file_write(DOWNTIME_FILE, outages, sizeof(outages), LOG);
}

/* Reads the record when the launcher starts, and adds the outage that has just ended. */
void
downtime_load(void)
{
	struct stat status;

	if (state_file_read(DOWNTIME_FILE, outages, sizeof(outages)) && stat(DOWNTIME_FILE, &status) == 0)
		downtime_add(time_t_to_timestamptz(status.st_mtime));
}

/* Notes that the server is up.  Unless at_once is set, most calls do nothing. */
void
downtime_note_alive(bool at_once)
{
	static TimestampTz noted_at = 0;
	TimestampTz now = GetCurrentTimestamp();
	int			interval = (int) Min((int64) slotctl_history_retention * 1000 / 60, MAX_TOUCH_INTERVAL_MS);

	if (!at_once && now >= noted_at && !TimestampDifferenceExceeds(noted_at, now, Max(interval, 1000)))
		return;
	noted_at = now;
	if (utime(DOWNTIME_FILE, NULL) != 0)
		state_file_write(DOWNTIME_FILE, outages, sizeof(outages), DEBUG1);
}

/* The time since which the server has been up for history_retention. */
TimestampTz
downtime_retention_cutoff(void)
{
	TimestampTz cutoff = GetCurrentTimestamp() - (int64) slotctl_history_retention * USECS_PER_SEC;

	for (int i = 0; i < MAX_OUTAGES && outages[i].end > cutoff; i++)
		cutoff -= outages[i].length;
	return cutoff;
}
