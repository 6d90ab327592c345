/*
 * wal.h
 *	  Reading the WAL that lies in pg_wal, along this server's timelines.
 */
#ifndef SLOTCTL_WAL_H
#define SLOTCTL_WAL_H

#include "access/heapam_xlog.h"
#include "access/xact.h"
#include "access/xlogreader.h"
#include "datatype/timestamp.h"
#include "storage/standbydefs.h"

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
extern XLogRecPtr wal_segment_start(XLogRecPtr lsn);
extern char *wal_segment_name(XLogRecPtr lsn);

extern XLogReaderState *wal_open(XLogRecPtr from, XLogRecPtr to);
extern void wal_report_progress(XLogReaderState *reader, const char *purpose);
extern void wal_skim(XLogReaderState *reader, bool skim);
extern void wal_seek(XLogReaderState *reader, XLogRecPtr record_start);
extern bool wal_next(XLogReaderState *reader);
extern void wal_close(XLogReaderState *reader);
extern XLogRecPtr wal_first_record(XLogRecPtr lsn);

static inline bool
wal_is_heap2(XLogReaderState *record, uint8 kind)
{
	return XLogRecGetRmid(record) == RM_HEAP2_ID &&
		(XLogRecGetInfo(record) & XLOG_HEAP_OPMASK) == kind;
}

static inline bool
wal_is_xact(XLogReaderState *record, uint8 kind)
{
	return XLogRecGetRmid(record) == RM_XACT_ID &&
		(XLogRecGetInfo(record) & XLOG_XACT_OPMASK) == kind;
}

static inline bool
wal_is_xlog(XLogReaderState *record, uint8 kind)
{
	return XLogRecGetRmid(record) == RM_XLOG_ID &&
		(XLogRecGetInfo(record) & ~XLR_INFO_MASK) == kind;
}

static inline bool
wal_is_commit(XLogReaderState *record)
{
	return wal_is_xact(record, XLOG_XACT_COMMIT) ||
		wal_is_xact(record, XLOG_XACT_COMMIT_PREPARED);
}

extern TimestampTz wal_commit_time(XLogReaderState *record);
extern TransactionId wal_ended_xid(XLogReaderState *record);
extern int	wal_ended_subxids(XLogReaderState *record, TransactionId **subxids);
extern bool wal_changes_rows(XLogReaderState *record);
extern bool wal_is_truncate(XLogReaderState *record);
extern xl_running_xacts *wal_running_xacts(XLogReaderState *record);

#endif							/* SLOTCTL_WAL_H */
