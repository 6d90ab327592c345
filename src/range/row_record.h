/*
 * row_record.h
 *	  What the server's decoder makes of a heap record.
 */
#ifndef SLOTCTL_ROW_RECORD_H
#define SLOTCTL_ROW_RECORD_H

#include "access/heapam_xlog.h"
#include "replication/reorderbuffer.h"

#include "wal/wal_record.h"

typedef struct RowRecord
{
	enum ReorderBufferChangeType action;

	/*
	 * How many ordinary inserts, updates or deletes the record becomes.  It
	 * is 0 for a TOAST chunk, a step of a speculative insertion and a
	 * truncation.
	 */
	int			count;
	bool		is_chunk;
	bool		takes_chunks;	/* no chunk before it waits any longer */
} RowRecord;

static inline RowRecord
row_record_of_insert(uint8 flags, int count, bool is_last)
{
	bool		is_chunk = (flags & XLH_INSERT_ON_TOAST_RELATION) != 0;
	bool		is_decoded = (flags & XLH_INSERT_CONTAINS_NEW_TUPLE) != 0;

	/* A speculative insertion becomes a change only with a later record. */
	if (is_chunk || !is_decoded || (flags & XLH_INSERT_IS_SPECULATIVE))
		count = 0;
	return (RowRecord) {REORDER_BUFFER_CHANGE_INSERT, count, is_chunk, is_last && is_decoded && !is_chunk};
}

/* False for a record that neither inserts, updates, deletes nor truncates. */
static inline bool
row_record_read(XLogReaderState *record, RowRecord *rows)
{
	char	   *data = XLogRecGetData(record);

	*rows = (RowRecord) {0};
	if (wal_is_heap2(record, XLOG_HEAP2_MULTI_INSERT))
	{
		xl_heap_multi_insert *multi = (xl_heap_multi_insert *) data;

		*rows = row_record_of_insert(multi->flags, multi->ntuples, multi->flags & XLH_INSERT_LAST_IN_MULTI);
		return true;
	}
	if (XLogRecGetRmid(record) != RM_HEAP_ID)
		return false;

	switch (XLogRecGetInfo(record) & XLOG_HEAP_OPMASK)
	{
		case XLOG_HEAP_INSERT:
			*rows = row_record_of_insert(((xl_heap_insert *) data)->flags, 1, true);
			return true;
		case XLOG_HEAP_UPDATE:
		case XLOG_HEAP_HOT_UPDATE:
			*rows = (RowRecord) {REORDER_BUFFER_CHANGE_UPDATE, 1, false, true};
			return true;
		case XLOG_HEAP_DELETE:
			rows->action = REORDER_BUFFER_CHANGE_DELETE;
			rows->count = (((xl_heap_delete *) data)->flags & XLH_DELETE_IS_SUPER) == 0;
			return true;
		case XLOG_HEAP_TRUNCATE:
			rows->action = REORDER_BUFFER_CHANGE_TRUNCATE;
			return true;
		default:
			return false;
	}
}

#endif							/* SLOTCTL_ROW_RECORD_H */
