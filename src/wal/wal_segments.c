/*
 * wal_segments.c
 *	  Where the WAL ends, and how much of it lies in pg_wal.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/timeline.h"
#include "access/xlog_internal.h"

#include "base/compat.h"
#include "wal/timelines.h"
#include "wal/wal_segments.h"

/* How far WAL can be read without waiting.  It may be inside a record. */
XLogRecPtr
wal_end(void)
{
	TimeLineID	timeline;

	if (RecoveryInProgress())
		return GetXLogReplayRecPtr(NULL);
	return flushed_wal_end(&timeline);
}

/* The size of the header of the page that lsn is on. */
uint32
wal_page_header_size(XLogRecPtr lsn)
{
	return XLogSegmentOffset(lsn, wal_segment_size) < XLOG_BLCKSZ ?
		SizeOfXLogLongPHD : SizeOfXLogShortPHD;
}

/* The end of the last record, flushed first; on a standby, of the last replayed. */
XLogRecPtr
wal_now(void)
{
	XLogRecPtr	now;

	if (RecoveryInProgress())
		return GetXLogReplayRecPtr(NULL);

	/* When a page is full, the insert position is past the next one's header. */
	now = GetXLogInsertRecPtr();
	if (now % XLOG_BLCKSZ == wal_page_header_size(now))
		now -= wal_page_header_size(now);
	XLogFlush(now);
	return now;
}

/* Could a record that is not written yet start before the position? */
bool
wal_is_future(XLogRecPtr position)
{
	XLogRecPtr	next = wal_now();

	if (next % XLOG_BLCKSZ == 0)
		next += wal_page_header_size(next);
	return position > next;
}

XLogRecPtr
wal_segment_start(XLogRecPtr lsn)
{
	return lsn - XLogSegmentOffset(lsn, wal_segment_size);
}

/*
 * Fills in a path of WAL_PATH_SIZE bytes, and returns the file's name within it.
 * A segment in which the timeline changes is whole only on the newer one.
 */
char *
wal_segment_path(XLogRecPtr lsn, List *timelines, char *path)
{
	XLogRecPtr	last_byte = wal_segment_start(lsn) + wal_segment_size - 1;
	char	   *name = path + strlcpy(path, XLOGDIR "/", WAL_PATH_SIZE);

	XLogFileName(name, tliOfPointInHistory(last_byte, timelines),
				 lsn / wal_segment_size, wal_segment_size);
	return name;
}

char *
wal_segment_name(XLogRecPtr lsn)
{
	char		path[WAL_PATH_SIZE];

	return pstrdup(wal_segment_path(lsn, timeline_history(), path));
}

static bool
segment_exists(XLogRecPtr lsn)
{
	char		path[WAL_PATH_SIZE];
	struct stat status;

	if (lsn / wal_segment_size <= XLogGetLastRemovedSegno())
		return false;
	(void) wal_segment_path(lsn, timeline_history(), path);
	return stat(path, &status) == 0;
}

/* The start of the unbroken run of segments that reaches now, or "enough". */
static XLogRecPtr
present_since(XLogRecPtr enough)
{
	XLogRecPtr	oldest = wal_segment_start(wal_end() - 1);

	while (oldest > enough && segment_exists(oldest - 1))
		oldest -= wal_segment_size;
	return oldest;
}

/* From here to now, all WAL is in pg_wal. */
XLogRecPtr
wal_oldest(void)
{
	return present_since(InvalidXLogRecPtr);
}

/* Is all WAL from lsn to now in pg_wal? */
bool
wal_is_present(XLogRecPtr lsn)
{
	return present_since(lsn) <= lsn;
}
