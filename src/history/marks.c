/*
 * marks.c
 *	  The marks in txn_lsn_time.
 *
 * A mark is a running-transactions record in the WAL and a row that tells
 * where it is, what it says, and when it was written.  LSN, time, xmin and
 * xmax never fall from one mark to the next.
 *
 * A row can outlive its meaning: pg_upgrade and CREATE DATABASE copy it to
 * another cluster or database.  Each row therefore says where it was made,
 * and scans pass over the foreign ones.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/stratnum.h"
#include "access/xact.h"
#include "storage/standby.h"
#include "utils/fmgroids.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "base/compat.h"
#include "base/settings.h"
#include "history/marks.h"
#include "history/store.h"
#include "wal/timelines.h"
#include "wal/wal_reader.h"

/* So that lowering time_map_retention does not make one cycle very long. */
#define MAX_EXPIRED_PER_CYCLE 10000

/* With the default settings: after an hour, one mark a minute or in 256MB. */
#define THIN_AFTER_INTERVALS 360
#define THINNED_INTERVALS 6
#define THINNED_DISTANCES 16

typedef enum MarkColumn
{
	MARK_TIME,
	MARK_LSN,
	MARK_XMIN,
	MARK_XMAX,
	MARK_REDO,
	MARK_HORIZON_LSN,
	MARK_HORIZON_XMIN,
	MARK_TIMELINE,
	MARK_SYSTEM,
	MARK_DATABASE,
	MARK_COLUMNS
} MarkColumn;

struct MarkScan
{
	Relation	relation;		/* NULL without the extension */
	Relation	index;
	Snapshot	snapshot;
	SysScanDesc scan;
	ScanDirection direction;
	ItemPointerData tid;		/* of the current row */
};

static MarkScan *
begin_scan(const char *index, MarkColumn column, ScanDirection direction,
		   RegProcedure comparison, Datum bound)
{
	MarkScan   *scan = palloc0(sizeof(MarkScan));
	ScanKeyData key;
	Oid			index_oid;

	scan->relation = store_open(MARKS_RELATION, AccessShareLock);
	if (scan->relation == NULL)
		return scan;
	index_oid = store_find(index);
	if (!OidIsValid(index_oid))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("index \"%s\" of pg_slotctl is missing", index),
				errhint("Drop the extension and create it again."));

	ScanKeyInit(&key, (AttrNumber) (column + 1),
				ScanDirectionIsForward(direction) ?
				BTGreaterEqualStrategyNumber : BTLessEqualStrategyNumber,
				comparison, bound);
	scan->direction = direction;
	scan->index = index_open(index_oid, AccessShareLock);
	scan->snapshot = store_snapshot(scan->relation);
	scan->scan = systable_beginscan_ordered(scan->relation, scan->index, scan->snapshot, 1, &key);
	return scan;
}

/*
 * Begins a scan forward over the marks at or after lsn, or backward over those
 * at or before it.  Needs a transaction.  Without the extension the scan is
 * empty.
 */
MarkScan *
marks_from_lsn(XLogRecPtr lsn, ScanDirection direction)
{
	return begin_scan("txn_lsn_time_create_lsn_idx", MARK_LSN, direction,
					  ScanDirectionIsForward(direction) ? F_PG_LSN_GE : F_PG_LSN_LE,
					  LSNGetDatum(lsn));
}

/* Like marks_from_lsn(), but by the marks' times. */
MarkScan *
marks_from_time(TimestampTz time, ScanDirection direction)
{
	return begin_scan("txn_lsn_time_create_time_idx", MARK_TIME, direction,
					  ScanDirectionIsForward(direction) ? F_TIMESTAMPTZ_GE : F_TIMESTAMPTZ_LE,
					  TimestampTzGetDatum(time));
}

static bool
next_row(MarkScan *scan, Mark *mark, bool *foreign)
{
	Datum		values[MARK_COLUMNS];
	bool		nulls[MARK_COLUMNS];
	HeapTuple	tuple;

	CHECK_FOR_INTERRUPTS();
	if (scan->relation == NULL)
		return false;
	tuple = systable_getnext_ordered(scan->scan, scan->direction);
	if (tuple == NULL)
		return false;

	heap_deform_tuple(tuple, RelationGetDescr(scan->relation), values, nulls);
	scan->tid = tuple->t_self;
	mark->is_shutdown = false;
	mark->time = DatumGetTimestampTz(values[MARK_TIME]);
	mark->lsn = DatumGetLSN(values[MARK_LSN]);
	mark->xmin = XidFromFullTransactionId(DatumGetFullTransactionId(values[MARK_XMIN]));
	mark->xmax = XidFromFullTransactionId(DatumGetFullTransactionId(values[MARK_XMAX]));
	mark->redo = DatumGetLSN(values[MARK_REDO]);
	mark->horizon_lsn = DatumGetLSN(values[MARK_HORIZON_LSN]);
	mark->horizon_xmin = XidFromFullTransactionId(DatumGetFullTransactionId(values[MARK_HORIZON_XMIN]));
	*foreign = (uint64) DatumGetInt64(values[MARK_SYSTEM]) != GetSystemIdentifier() ||
		DatumGetObjectId(values[MARK_DATABASE]) != MyDatabaseId ||
		DatumGetInt64(values[MARK_TIMELINE]) != timeline_at(mark->lsn);
	return true;
}

/* Reads the next mark.  At the end, returns false and leaves *mark unchanged. */
bool
marks_next(MarkScan *scan, Mark *mark)
{
	Mark		row;
	bool		foreign;

	while (next_row(scan, &row, &foreign))
	{
		if (!foreign)
		{
			*mark = row;
			return true;
		}
	}
	return false;
}

/*
 * Ends a scan.  Its locks are released at once, so that a caller's long
 * transaction blocks nobody.
 */
void
marks_end(MarkScan *scan)
{
	if (scan->relation != NULL)
	{
		systable_endscan_ordered(scan->scan);
		UnregisterSnapshot(scan->snapshot);
		index_close(scan->index, AccessShareLock);
		relation_close(scan->relation, AccessShareLock);
	}
	pfree(scan);
}

/*
 * Reads the first mark of a scan and ends the scan.  If there is no mark,
 * returns false and leaves *mark unchanged.
 */
bool
marks_first(MarkScan *scan, Mark *mark)
{
	bool		found = marks_next(scan, mark);

	marks_end(scan);
	return found;
}

/* Reads the newest mark, or returns false and leaves *mark unchanged. */
bool
marks_newest(Mark *mark)
{
	return marks_first(marks_from_lsn(PG_UINT64_MAX, BackwardScanDirection), mark);
}

/*
 * Writes and flushes the WAL record of a new mark, and fills in all of *mark
 * but its horizon.  The caller should have no transaction ID yet, or the mark
 * cannot be quiet.
 */
void
mark_log(Mark *mark)
{
	XLogRecPtr	end;
	XLogReaderState *reader;
	const xl_running_xacts *running;
	Mark		previous;

	*mark = (Mark) {.redo = GetRedoRecPtr()};
	end = LogStandbySnapshot();
	mark->lsn = ProcLastRecPtr;

	/* Read after the record, so every commit before it was stamped earlier. */
	mark->time = GetCurrentTimestamp() + 1;
	if (marks_newest(&previous))
		mark->time = Max(mark->time, previous.time);

	/* The server does not tell what it logged, so read it back. */
	XLogFlush(end);
	reader = wal_open(mark->lsn, end);
	running = wal_next(reader) ? wal_running_xacts(reader) : NULL;
	if (running == NULL)
		elog(ERROR, "no running-transactions record at %X/%X", LSN_FORMAT_ARGS(mark->lsn));
	mark->xmin = running->oldestRunningXid;
	mark->xmax = running->nextXid;
	wal_close(reader);
}

/* The xid8 for a transaction of the recent past. */
static Datum
with_epoch(TransactionId xid)
{
	FullTransactionId next = ReadNextFullTransactionId();
	uint32		age = XidFromFullTransactionId(next) - xid;

	return FullTransactionIdGetDatum(FullTransactionIdFromU64(U64FromFullTransactionId(next) - age));
}

/* Inserts the mark's row.  The caller holds history_lock(). */
void
mark_insert(const Mark *mark)
{
	Relation	relation = store_open(MARKS_RELATION, RowExclusiveLock);
	Datum		values[MARK_COLUMNS];
	bool		nulls[MARK_COLUMNS] = {0};

	values[MARK_TIME] = TimestampTzGetDatum(mark->time);
	values[MARK_LSN] = LSNGetDatum(mark->lsn);
	values[MARK_XMIN] = with_epoch(mark->xmin);
	values[MARK_XMAX] = with_epoch(mark->xmax);
	values[MARK_REDO] = LSNGetDatum(mark->redo);
	values[MARK_HORIZON_LSN] = LSNGetDatum(mark->horizon_lsn);
	values[MARK_HORIZON_XMIN] = with_epoch(mark->horizon_xmin);
	values[MARK_TIMELINE] = Int64GetDatum(timeline_current());
	values[MARK_SYSTEM] = Int64GetDatum((int64) GetSystemIdentifier());
	values[MARK_DATABASE] = ObjectIdGetDatum(MyDatabaseId);
	store_insert(relation, values, nulls);
	relation_close(relation, NoLock);
}

/*
 * Finds the marks from which a restart for the present would be planned.  Under
 * a long transaction some are older than the window.
 */
static void
find_current_chain(XLogRecPtr lsns[MARK_CHAIN_LENGTH])
{
	MarkScan   *scan = marks_from_lsn(PG_UINT64_MAX, BackwardScanDirection);
	int			length = 0;
	Mark		later;
	Mark		mark;

	while (length < MARK_CHAIN_LENGTH && marks_next(scan, &mark))
	{
		if (length > 0 && !mark_precedes(&mark, &later))
			continue;
		lsns[length++] = mark.lsn;
		later = mark;
		if (mark_is_quiet(&mark))
			break;
	}
	marks_end(scan);
}

static bool
is_in_chain(const XLogRecPtr lsns[MARK_CHAIN_LENGTH], const Mark *mark)
{
	for (int i = 0; i < MARK_CHAIN_LENGTH; i++)
	{
		if (lsns[i] == mark->lsn)
			return true;
	}
	return false;
}

/*
 * Deletes the marks before new_horizon that have outlived the time map, and of
 * those from old_horizon on all but the first of each minute.  The caller
 * holds history_lock().
 *
 * The marks from before a transaction that is still running stay.  Without
 * them each plan for a slot, here and on standbys, would search all its WAL.
 */
void
marks_trim(XLogRecPtr old_horizon, XLogRecPtr new_horizon)
{
	TimestampTz expiry = GetCurrentTimestamp() -
	((int64) slotctl_history_retention + slotctl_time_map_retention) * USECS_PER_SEC;
	Relation	relation = store_open(MARKS_RELATION, RowExclusiveLock);
	MarkScan   *scan = marks_from_lsn(InvalidXLogRecPtr, ForwardScanDirection);
	XLogRecPtr	needed[MARK_CHAIN_LENGTH] = {0};
	Mark		kept = {0};
	Mark		mark;

	find_current_chain(needed);
	for (int count = 0; count < MAX_EXPIRED_PER_CYCLE; count++)
	{
		if (!marks_next(scan, &mark) || mark.lsn >= new_horizon || mark.time >= expiry)
			break;
		if (!is_in_chain(needed, &mark))
			store_delete(relation, &scan->tid);
	}
	marks_end(scan);
	CommandCounterIncrement();

	(void) marks_first(marks_from_lsn(old_horizon - 1, BackwardScanDirection), &kept);
	scan = marks_from_lsn(old_horizon, ForwardScanDirection);
	while (marks_next(scan, &mark) && mark.lsn < new_horizon)
	{
		if (mark.time / USECS_PER_MINUTE == kept.time / USECS_PER_MINUTE && !is_in_chain(needed, &mark))
			store_delete(relation, &scan->tid);
		else
			kept = mark;
	}
	marks_end(scan);
	relation_close(relation, NoLock);
}

/*
 * Thins the marks after "keep_lsn" that have come of age since the time
 * "previous", so that a window of weeks has about one mark a minute.  A position
 * among them can still be planned, at the cost of reading more WAL.  The caller
 * holds history_lock().
 */
void
marks_thin(XLogRecPtr keep_lsn, TimestampTz previous)
{
	int64		interval = (int64) slotctl_mark_interval * 1000;
	TimestampTz from = previous - THIN_AFTER_INTERVALS * interval;
	TimestampTz to = GetCurrentTimestamp() - THIN_AFTER_INTERVALS * interval;
	Relation	relation = store_open(MARKS_RELATION, RowExclusiveLock);
	Mark		kept = {0};
	MarkScan   *scan;
	Mark		mark;

	(void) marks_first(marks_from_time(from - 1, BackwardScanDirection), &kept);
	scan = marks_from_time(from, ForwardScanDirection);
	while (marks_next(scan, &mark) && mark.time < to)
	{
		if (mark.lsn > keep_lsn && mark.time - kept.time < THINNED_INTERVALS * interval &&
			mark.lsn - kept.lsn < THINNED_DISTANCES * mark_distance_bytes())
			store_delete(relation, &scan->tid);
		else
			kept = mark;
	}
	marks_end(scan);
	relation_close(relation, NoLock);
}

/*
 * Deletes the rows that were made in another cluster or database, or on an
 * abandoned timeline.  The caller holds history_lock().
 */
void
marks_delete_foreign(void)
{
	Relation	relation = store_open(MARKS_RELATION, RowExclusiveLock);
	MarkScan   *scan = marks_from_lsn(InvalidXLogRecPtr, ForwardScanDirection);
	Mark		mark;
	bool		foreign;

	while (next_row(scan, &mark, &foreign))
	{
		if (foreign)
			store_delete(relation, &scan->tid);
	}
	marks_end(scan);
	relation_close(relation, NoLock);
}

/*
 * Adds a mark to a chain, which starts zeroed and takes marks in WAL order.
 * Returns true at the first mark at whose position a restart can be planned
 * from the marks given so far.  The server's snapshot builder needs the same
 * three steps to become consistent.
 */
bool
mark_chain_extend(MarkChain *chain, const Mark *mark)
{
	if (chain->length > 0 && !mark_precedes(&chain->last, mark))
		return false;
	chain->last = *mark;
	chain->length++;
	return chain->length == MARK_CHAIN_LENGTH || mark_is_quiet(mark);
}

/*
 * Finds the first position that can be planned from the marks at or after lsn:
 * it is chain->last.  If there is none yet, returns false, and a mark that
 * follows chain->last would get further.
 */
bool
marks_find_chain(XLogRecPtr lsn, MarkChain *chain)
{
	MarkScan   *scan = marks_from_lsn(lsn, ForwardScanDirection);
	bool		complete = false;
	Mark		mark;

	*chain = (MarkChain) {0};
	while (!complete && marks_next(scan, &mark))
		complete = mark_chain_extend(chain, &mark);
	marks_end(scan);
	return complete;
}
