/*
 * wal_record.h
 *	  What a WAL record says.
 */
#ifndef SLOTCTL_WAL_RECORD_H
#define SLOTCTL_WAL_RECORD_H

#include "access/heapam_xlog.h"
#include "access/xact.h"
#include "access/xlogreader.h"
#include "datatype/timestamp.h"
#include "storage/standbydefs.h"

/* These tell the record's kind by its resource manager and its info bits. */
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

static inline bool
wal_is_truncate(XLogReaderState *record)
{
	return XLogRecGetRmid(record) == RM_HEAP_ID &&
		(XLogRecGetInfo(record) & XLOG_HEAP_OPMASK) == XLOG_HEAP_TRUNCATE;
}

extern TimestampTz wal_commit_time(XLogReaderState *record);
extern TransactionId wal_ended_xid(XLogReaderState *record);
extern int	wal_ended_subxids(XLogReaderState *record, TransactionId **subxids);
extern bool wal_changes_rows(XLogReaderState *record);
extern xl_running_xacts *wal_running_xacts(XLogReaderState *record);

#endif							/* SLOTCTL_WAL_RECORD_H */
