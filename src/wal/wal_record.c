/*
 * wal_record.c
 *	  What a WAL record says.
 */
#include "postgres.h"

#include "wal/wal_record.h"

/* This server's time in a commit record, never that of a replication origin. */
TimestampTz
wal_commit_time(XLogReaderState *record)
{
	return ((xl_xact_commit *) XLogRecGetData(record))->xact_time;
}

/* The transaction that a record commits or aborts; invalid for other records. */
TransactionId
wal_ended_xid(XLogReaderState *record)
{
	if (XLogRecGetRmid(record) != RM_XACT_ID)
		return InvalidTransactionId;
	if (wal_is_xact(record, XLOG_XACT_COMMIT) || wal_is_xact(record, XLOG_XACT_ABORT))
		return XLogRecGetXid(record);

	if (wal_is_xact(record, XLOG_XACT_COMMIT_PREPARED))
	{
		xl_xact_parsed_commit commit;

		ParseCommitRecord(XLogRecGetInfo(record),
						  (xl_xact_commit *) XLogRecGetData(record), &commit);
		return commit.twophase_xid;
	}
	if (wal_is_xact(record, XLOG_XACT_ABORT_PREPARED))
	{
		xl_xact_parsed_abort rollback;

		ParseAbortRecord(XLogRecGetInfo(record),
						 (xl_xact_abort *) XLogRecGetData(record), &rollback);
		return rollback.twophase_xid;
	}
	return InvalidTransactionId;
}

/* The subtransactions that end with a commit or abort record, and their count. */
int
wal_ended_subxids(XLogReaderState *record, TransactionId **subxids)
{
	xl_xact_parsed_commit commit;
	xl_xact_parsed_abort rollback;

	if (wal_is_commit(record))
	{
		ParseCommitRecord(XLogRecGetInfo(record),
						  (xl_xact_commit *) XLogRecGetData(record), &commit);
		*subxids = commit.subxacts;
		return commit.nsubxacts;
	}
	ParseAbortRecord(XLogRecGetInfo(record),
					 (xl_xact_abort *) XLogRecGetData(record), &rollback);
	*subxids = rollback.subxacts;
	return rollback.nsubxacts;
}

/* Does the record insert, update or delete rows of the relation in block 0? */
bool
wal_changes_rows(XLogReaderState *record)
{
	uint8		kind = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;

	if (XLogRecGetRmid(record) != RM_HEAP_ID)
		return wal_is_heap2(record, XLOG_HEAP2_MULTI_INSERT);
	return kind == XLOG_HEAP_INSERT || kind == XLOG_HEAP_UPDATE ||
		kind == XLOG_HEAP_HOT_UPDATE || kind == XLOG_HEAP_DELETE ||
		kind == XLOG_HEAP_CONFIRM;
}

/* The contents of a running-transactions record; NULL for other records. */
xl_running_xacts *
wal_running_xacts(XLogReaderState *record)
{
	if (XLogRecGetRmid(record) != RM_STANDBY_ID ||
		(XLogRecGetInfo(record) & ~XLR_INFO_MASK) != XLOG_RUNNING_XACTS)
		return NULL;
	return (xl_running_xacts *) XLogRecGetData(record);
}
