/*
 * wal_segments.c
 *	  Where the WAL ends, and how much of it can be reserved or read.
 *
 * WAL is "present" if it is in pg_wal and no checkpoint has removed it.  Only
 * such WAL can be reserved by a slot, or read by the server's own readers.  It
 * is "readable" if wal_open() can be expected to read it: it is present, or
 * slotctl.restore_command is set.  What the archive really has shows only when
 * a segment is fetched, so reading can still raise an error.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/timeline.h"
#include "access/xlog_internal.h"

#include "base/compat.h"
#include "wal/timelines.h"
#include "wal/wal_archive.h"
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

/* The first byte of the segment that holds lsn. */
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

/* The name of the file that holds lsn, palloc'd. */
char *
wal_segment_name(XLogRecPtr lsn)
{
	char		path[WAL_PATH_SIZE];

	return pstrdup(wal_segment_path(lsn, timeline_history(), path));
}

static bool
file_exists(XLogRecPtr lsn)
{
	char		path[WAL_PATH_SIZE];
	struct stat status;

	(void) wal_segment_path(lsn, timeline_history(), path);
	return stat(path, &status) == 0;
}

/*
 * Is the one segment that holds lsn present?  A file that was copied back after
 * its removal does not count: the server refuses it by its number, and the next
 * checkpoint can take it again whatever the slots reserve.
 */
bool
wal_segment_is_present(XLogRecPtr lsn)
{
	return lsn / wal_segment_size > XLogGetLastRemovedSegno() && file_exists(lsn);
}

/* The start of the unbroken run of segments that reaches now, or "enough". */
static XLogRecPtr
present_since(XLogRecPtr enough)
{
	XLogRecPtr	oldest = wal_segment_start(wal_end() - 1);

	while (oldest > enough && wal_segment_is_present(oldest - 1))
		oldest -= wal_segment_size;
	return oldest;
}

/* The oldest LSN from which all WAL is present. */
XLogRecPtr
wal_oldest(void)
{
	return present_since(InvalidXLogRecPtr);
}

/* Is all WAL from lsn to now present? */
bool
wal_is_present(XLogRecPtr lsn)
{
	return present_since(lsn) <= lsn;
}

/*
 * No WAL before this LSN is readable.  Use it as the limit of a search that
 * goes backward, not as the place to start one that goes forward.
 */
XLogRecPtr
wal_oldest_readable(void)
{
	/* There is no segment 0. */
	return wal_archive_is_enabled() ? (XLogRecPtr) wal_segment_size : wal_oldest();
}

/* Is all WAL from lsn to now readable? */
bool
wal_is_readable(XLogRecPtr lsn)
{
	return wal_archive_is_enabled() ? lsn >= wal_oldest_readable() : wal_is_present(lsn);
}

/*
 * For a refusal because the WAL from lsn on is not present: sentences on how to
 * read it all the same.  NULL if nothing suggests that it still exists, or if
 * slotctl.restore_command is set already.
 */
const char *
wal_archive_advice(XLogRecPtr lsn)
{
	if (wal_archive_is_enabled())
		return NULL;
	if (file_exists(wal_oldest() - 1))
		return "The server ignores a removed segment that is copied back into pg_wal. Move such files to another directory, and set slotctl.restore_command to copy them from there.";
	return XLogArchivingActive() || file_exists(lsn) ? "With slotctl.restore_command set, it is read from the archive." : NULL;
}

/* For a refusal: sentences that say why the WAL from lsn on is not present. */
char *
wal_why_missing(XLogRecPtr lsn)
{
	XLogRecPtr	missing = lsn_max(lsn, wal_oldest() - 1);
	const char *advice = wal_archive_advice(lsn);

	return psprintf("It needs WAL segment %s, which %s.%s%s", wal_segment_name(missing),
					file_exists(missing) ? "a checkpoint has removed" : "is no longer in pg_wal",
					advice != NULL ? " " : "", advice != NULL ? advice : "");
}
