/*
 * wal_segments.h
 *	  Where the WAL ends, and how much of it can be reserved or read.
 */
#ifndef SLOTCTL_WAL_SEGMENTS_H
#define SLOTCTL_WAL_SEGMENTS_H

#include "access/xlog_internal.h"
#include "nodes/pg_list.h"

#define WAL_PATH_SIZE (sizeof(XLOGDIR) + MAXFNAMELEN)

/* For arguments such as wal_now(), which Min() and Max() would call twice. */
static inline XLogRecPtr
lsn_min(XLogRecPtr a, XLogRecPtr b)
{
	return Min(a, b);
}

static inline XLogRecPtr
lsn_max(XLogRecPtr a, XLogRecPtr b)
{
	return Max(a, b);
}

extern XLogRecPtr wal_now(void);
extern XLogRecPtr wal_end(void);
extern bool wal_is_future(XLogRecPtr position);
extern XLogRecPtr wal_oldest(void);
extern bool wal_is_present(XLogRecPtr lsn);
extern XLogRecPtr wal_oldest_readable(void);
extern bool wal_is_readable(XLogRecPtr lsn);
extern const char *wal_archive_advice(XLogRecPtr lsn);
extern char *wal_why_missing(XLogRecPtr lsn);

extern uint32 wal_page_header_size(XLogRecPtr lsn);
extern XLogRecPtr wal_segment_start(XLogRecPtr lsn);
extern bool wal_segment_is_present(XLogRecPtr lsn);
extern char *wal_segment_name(XLogRecPtr lsn);
extern char *wal_segment_path(XLogRecPtr lsn, List *timelines, char *path);

#endif							/* SLOTCTL_WAL_SEGMENTS_H */
