/*
 * heap_wal_scan.c
 *	  A second scan of the WAL, beside decoding, that keeps the page history of
 *	  each table whose old rows are asked for.
 *
 * A table's history (page_history.c) knows which tuple each change replaced, but
 * is right only if it has missed no record.  Hence the invariant: the history of
 * a followed table has been given every record of that table, in WAL order, from
 * scan->start up to and including the one at scan->last.  A start that is too
 * late then gives a missing row, never a wrong one.
 *
 * Nothing is read until the first old row is asked for.  The scan then begins at
 * the range's restart point.  Once it has caught up with the decoder, it takes
 * the records that the decoder reads.  If a tuple turns out to be older than the
 * scan's start, the caller has the scan begin again from further back: first at
 * the checkpoint before the restart point, then at the oldest WAL in pg_wal or,
 * with an archive, at least one more checkpoint back.
 *
 * A table is followed from the first request for one of its rows.  It catches up
 * by reading again the stretch of WAL in which it had records.  Many tables would
 * each read the same WAL, so that rereading has an allowance.  When it is used
 * up, one sweep catches up every table that may be asked about later.  That
 * leaves only tables that are created afterwards, so each stretch of WAL is read
 * a bounded number of times.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "miscadmin.h"
#include "replication/reorderbuffer.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "oldrow/heap_wal_scan.h"
#include "range/range_worker.h"
#include "wal/wal_archive.h"
#include "wal/wal_reader.h"

/*
 * The allowance: so many times the WAL since the last sweep, and for each file
 * as many bytes as could be read in the time that a sweep spends on it.
 */
#define ALLOWED_REREADS 3
#define ALLOWED_BYTES_PER_FILE 4096

/* Which records a table's history gets: none, those read again, or new ones. */
typedef enum Interest
{
	IGNORED,
	CATCHING_UP,
	FOLLOWED
} Interest;

/* A relation's file in this database, met in the WAL or asked for. */
typedef struct TableFile
{
	Oid			number;			/* hash key */
	Oid			tablespace;		/* of its latest record */
	Interest	interest;
	XLogRecPtr	first_ignored;	/* starts of records that the history lacks */
	XLogRecPtr	last_ignored;
	PageHistory history;
} TableFile;

struct HeapWalScan
{
	MemoryContext context;
	PageHistorySpace space;
	HTAB	   *files;
	TableFile  *recent_file;	/* the one looked up last */
	HeapWalForecast forecast;
	XLogRecPtr	swept_at;		/* or the start, before the first sweep */
	uint64		caught_up;		/* bytes of WAL read again since then */

	HeapWalScanStart point;		/* how far back the scan has been asked to go */
	XLogRecPtr	start;
	XLogRecPtr	last;			/* start of the last record taken, or invalid */
	XLogReaderState *reader;	/* falls behind while the decoder's is shared */
	XLogRecPtr	watched;		/* the decoder's last record, or invalid */

	/* The first records that tell full_page_writes, and that it is off. */
	XLogRecPtr	images_told;
	XLogRecPtr	images_off;
};

static void watch_decoder(XLogReaderState *record, void *arg);

static void
start_at(HeapWalScan *scan, XLogRecPtr start)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);

	page_history_open(&scan->space, range_restart_lsn(), (Size) logical_decoding_work_mem * 1024);
	scan->reader = wal_open(start, range_end());
	wal_skim(scan->reader, SKIM_INDEXES);
	scan->start = start;
	scan->swept_at = start;
	scan->caught_up = 0;
	scan->last = InvalidXLogRecPtr;
	scan->images_told = InvalidXLogRecPtr;
	scan->images_off = InvalidXLogRecPtr;
	MemoryContextSwitchTo(caller);
}

/* Make a scan for this worker's range.  It lasts as long as the process. */
HeapWalScan *
heap_wal_scan_begin(HeapWalForecast forecast)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "pg_slotctl heap WAL scan",
												  ALLOCSET_DEFAULT_SIZES);
	HeapWalScan *scan = MemoryContextAllocZero(context, sizeof(HeapWalScan));

	scan->context = context;
	scan->files = hash_table_create("pg_slotctl table files", sizeof(Oid), sizeof(TableFile), context);
	scan->forecast = forecast;
	scan->point = SCAN_FROM_RANGE;
	start_at(scan, range_restart_lsn());
	range_watch(watch_decoder, scan);
	return scan;
}

/* The space that all histories share.  Its address never changes. */
PageHistorySpace *
heap_wal_scan_space(HeapWalScan *scan)
{
	return &scan->space;
}

static void
forget(TableFile *file)
{
	file->tablespace = InvalidOid;
	file->first_ignored = InvalidXLogRecPtr;
	file->last_ignored = InvalidXLogRecPtr;
	memset(&file->history, 0, sizeof(PageHistory));
}

static TableFile *
file_numbered(HeapWalScan *scan, Oid number)
{
	bool		found;

	if (scan->recent_file != NULL && scan->recent_file->number == number)
		return scan->recent_file;

	scan->recent_file = hash_search(scan->files, &number, HASH_ENTER, &found);
	if (!found)
	{
		forget(scan->recent_file);
		scan->recent_file->interest = IGNORED;
	}
	return scan->recent_file;
}

/*
 * Whether the record can be about a page of a heap.  All the blocks of such a
 * record are of one relation.
 */
static bool
may_concern_heap(XLogReaderState *record)
{
	RmgrId		rmid = XLogRecGetRmid(record);

	return (rmid == RM_HEAP_ID || rmid == RM_HEAP2_ID ||
			rmid == RM_XLOG_ID || rmid == RM_GENERIC_ID) &&
		XLogRecHasBlockRef(record, 0);
}

/*
 * Give the record to its table's history if we have that interest in the table.
 * Otherwise return the table, if there is one.
 */
static TableFile *
offer(HeapWalScan *scan, XLogReaderState *record, Interest interest)
{
	RelFileLocator locator;
	TableFile  *file;

	if (!may_concern_heap(record))
		return NULL;
	XLogRecGetBlockTag(record, 0, &locator, NULL, NULL);
	if (locator_database(locator) != MyDatabaseId)
		return NULL;

	file = file_numbered(scan, locator_number(locator));
	if (file->interest == IGNORED)
		file->tablespace = locator_tablespace(locator);
	if (file->interest != interest)
		return file;

	/* A number is unique only within a tablespace: never mix two files. */
	if (file->tablespace != locator_tablespace(locator))
	{
		forget(file);
		file->tablespace = locator_tablespace(locator);
	}
	page_history_apply(&scan->space, &file->history, record);
	return NULL;
}

/* Remember what a record of the xlog resource manager says of full_page_writes. */
static void
track_image_setting(HeapWalScan *scan, XLogReaderState *record)
{
	Size		offset;

	if (wal_is_xlog(record, XLOG_CHECKPOINT_ONLINE) || wal_is_xlog(record, XLOG_CHECKPOINT_SHUTDOWN))
		offset = offsetof(CheckPoint, fullPageWrites);
	else if (wal_is_xlog(record, XLOG_FPW_CHANGE))
		offset = 0;
	else
		return;
	if (XLogRecGetDataLen(record) <= offset)
		return;

	if (XLogRecPtrIsInvalid(scan->images_told))
		scan->images_told = record->ReadRecPtr;
	if (XLogRecPtrIsInvalid(scan->images_off) && !XLogRecGetData(record)[offset])
		scan->images_off = record->ReadRecPtr;
}

/*
 * Whether full_page_writes was off anywhere in the scan before lsn.  Where
 * the WAL does not tell, today's setting stands in.  That is a guess, good only
 * for saying why a row is missing.
 */
bool
heap_wal_scan_images_were_off(const HeapWalScan *scan, XLogRecPtr lsn)
{
	if (XLogRecPtrIsInvalid(scan->images_told) || scan->images_told > lsn)
		return !fullPageWrites;
	return !XLogRecPtrIsInvalid(scan->images_off) && scan->images_off <= lsn;
}

static void
take_record(HeapWalScan *scan, XLogReaderState *record)
{
	TableFile  *ignored = offer(scan, record, FOLLOWED);

	scan->last = record->ReadRecPtr;
	if (ignored != NULL)
	{
		if (XLogRecPtrIsInvalid(ignored->first_ignored))
			ignored->first_ignored = scan->last;
		ignored->last_ignored = scan->last;
	}
	if (XLogRecGetRmid(record) == RM_XLOG_ID)
		track_image_setting(scan, record);
}

/* Take in one more record, or return false at the end of the range. */
bool
heap_wal_scan_step(HeapWalScan *scan)
{
	if (scan->reader->ReadRecPtr < scan->last)
	{
		wal_seek(scan->reader, scan->last);
		(void) wal_next(scan->reader);
	}
	if (!wal_next(scan->reader))
		return false;
	take_record(scan, scan->reader);
	return true;
}

/* Take in the records up to and including the one at lsn. */
void
heap_wal_scan_advance(HeapWalScan *scan, XLogRecPtr lsn)
{
	while (scan->last < lsn && heap_wal_scan_step(scan))
		;
}

/* The RecordWatcher: saves reading what the decoder reads anyway. */
static void
watch_decoder(XLogReaderState *record, void *arg)
{
	HeapWalScan *scan = arg;
	bool		in_step = !XLogRecPtrIsInvalid(scan->watched) && scan->last >= scan->watched;

	scan->watched = record->ReadRecPtr;

	/* Between two of its records, the decoder passes over none that matter. */
	if (!in_step)
		heap_wal_scan_advance(scan, record->ReadRecPtr);
	else if (scan->last < record->ReadRecPtr)
		take_record(scan, record);
}

/*
 * Offer the tables that are catching up the records that start in [from, to].
 */
static void
read_again(HeapWalScan *scan, XLogRecPtr from, XLogRecPtr to)
{
	XLogReaderState *record = wal_open(from, to + 1);

	wal_skim(record, SKIM_INDEXES);
	while (wal_next(record))
		(void) offer(scan, record, CATCHING_UP);
	wal_close(record);
}

/*
 * Follow the listed tables, which were ignored, after giving their histories the
 * records that they lack.  Do nothing and return false if that would take the
 * bytes read again past the limit.
 */
static bool
catch_up(HeapWalScan *scan, List *files, uint64 limit)
{
	XLogRecPtr	from = PG_UINT64_MAX;
	XLogRecPtr	to = InvalidXLogRecPtr;
	ListCell   *cell;

	foreach(cell, files)
	{
		const TableFile *file = lfirst(cell);

		if (!XLogRecPtrIsInvalid(file->first_ignored))
			from = Min(from, file->first_ignored);
		to = Max(to, file->last_ignored);
	}

	if (from <= to)
	{
		if (scan->caught_up + (to - from) > limit)
			return false;

		scan->caught_up += to - from;
		foreach(cell, files)
			((TableFile *) lfirst(cell))->interest = CATCHING_UP;
		read_again(scan, from, to);
	}
	foreach(cell, files)
		((TableFile *) lfirst(cell))->interest = FOLLOWED;
	return true;
}

/* Add a file, unless its number is invalid, to a list of those to catch up. */
static List *
add_if_ignored(HeapWalScan *scan, List *files, Oid number)
{
	TableFile  *file = OidIsValid(number) ? file_numbered(scan, number) : NULL;

	return file != NULL && file->interest == IGNORED ? lappend(files, file) : files;
}

/*
 * Follow the listed tables, whatever it costs, and with them all others that
 * may be asked about.
 */
static void
sweep(HeapWalScan *scan, List *files)
{
	List	   *numbers = NIL;
	HASH_SEQ_STATUS status;
	TableFile  *file;
	ListCell   *cell;

	hash_seq_init(&status, scan->files);
	while ((file = hash_seq_search(&status)) != NULL)
	{
		Oid			companion;

		CHECK_FOR_INTERRUPTS();
		if (file->interest == IGNORED && OidIsValid(file->tablespace) &&
			scan->forecast(file->tablespace, file->number, &companion))
			numbers = lappend_oid(lappend_oid(numbers, file->number), companion);
	}
	foreach(cell, numbers)
		files = add_if_ignored(scan, files, lfirst_oid(cell));

	(void) catch_up(scan, files, PG_UINT64_MAX);
	scan->swept_at = scan->last;
	scan->caught_up = 0;
}

/*
 * Follow the table whose file has that number, and return its history, which stays
 * at one address.  The companion, unless invalid, is a file that will probably
 * be asked for next and can share the cost of catching up.
 */
PageHistory *
heap_wal_scan_follow(HeapWalScan *scan, Oid file_number, Oid companion)
{
	TableFile  *file = file_numbered(scan, file_number);

	if (file->interest == IGNORED)
	{
		List	   *files = add_if_ignored(scan, list_make1(file), companion);
		uint64		progress = Max(scan->last, scan->swept_at) - scan->swept_at;

		if (!catch_up(scan, files, ALLOWED_REREADS * progress +
					  ALLOWED_BYTES_PER_FILE * hash_get_num_entries(scan->files)))
			sweep(scan, files);
	}
	return &file->history;
}

/* Empty every history and go back to an earlier start. */
static void
start_over(HeapWalScan *scan, XLogRecPtr start)
{
	HASH_SEQ_STATUS status;
	TableFile  *file;

	hash_seq_init(&status, scan->files);
	while ((file = hash_seq_search(&status)) != NULL)
		forget(file);
	wal_close(scan->reader);
	page_history_close(&scan->space);
	start_at(scan, start);
}

/*
 * Can the segment of lsn be read?  It is an error if the archive fails to supply
 * it, except in the last resort, which goes further back than an archive has to.
 */
static bool
can_read_segment(const HeapWalScan *scan, XLogRecPtr lsn)
{
	const char *problem;

	if (wal_segment_is_present(lsn))
		return true;
	if (lsn < wal_oldest_readable())
		return false;

	problem = wal_archive_check(lsn, NO_TIMEOUT);
	if (problem != NULL && scan->point == SCAN_FROM_CHECKPOINT)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not read the WAL back to the checkpoint before the range"),
				errdetail_internal("%s", problem),
				errhint("Check slotctl.restore_command and the archive, or choose a later position. Only old values need this WAL."));
	if (problem != NULL)
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("could not read the WAL back to an earlier checkpoint"),
				errdetail_internal("%s", problem),
				errhint("Old rows that need this WAL are reported as missing."));
	return problem == NULL;
}

/*
 * The redo pointer of the last checkpoint record before the scan's start, found by
 * reading backward a segment at a time.  If there is none, the oldest WAL that can
 * be read.
 */
static XLogRecPtr
find_earlier_checkpoint(const HeapWalScan *scan)
{
	XLogRecPtr	lsn = scan->start;
	XLogRecPtr	redo = InvalidXLogRecPtr;

	/* The checkpoint began before its record: go on back to there too. */
	while ((XLogRecPtrIsInvalid(redo) || redo < lsn) && can_read_segment(scan, lsn - 1))
	{
		XLogRecPtr	from = wal_segment_start(lsn - 1);

		if (XLogRecPtrIsInvalid(redo))
		{
			XLogReaderState *reader = wal_open(from, lsn);

			wal_skim(reader, SKIM_DATA);
			while (wal_next(reader))
			{
				if (wal_is_xlog(reader, XLOG_CHECKPOINT_ONLINE) || wal_is_xlog(reader, XLOG_CHECKPOINT_SHUTDOWN))
					redo = ((const CheckPoint *) XLogRecGetData(reader))->redo;
			}
			wal_close(reader);
		}
		lsn = from;
	}
	return Max(redo, lsn);
}

/* The LSN of the start that scan->point names, or the nearest to it that there is. */
static XLogRecPtr
find_start(const HeapWalScan *scan)
{
	XLogRecPtr	redo = range_redo_lsn();

	if (XLogRecPtrIsInvalid(redo))
		redo = GetRedoRecPtr();
	if (scan->point == SCAN_FROM_CHECKPOINT && redo <= range_restart_lsn() &&
		(wal_is_present(redo) || (wal_is_readable(redo) && can_read_segment(scan, redo))))
		return redo;
	if (!wal_archive_is_enabled())
		return wal_oldest();

	/* The archive may go back for years, so take one checkpoint at a time. */
	redo = find_earlier_checkpoint(scan);
	return scan->point == SCAN_FROM_OLDEST ? lsn_min(redo, wal_oldest()) : redo;
}

/*
 * Begin again at the nearest earlier start, but none beyond "limit", and return
 * whether there was one.  If so, all histories are empty and the caller has to
 * advance the scan again.
 *
 * The checkpoint is not always far enough.  With full_page_writes off a tuple
 * may yet be found where it was inserted, and a promoted standby takes images
 * by its last restartpoint, which can be older than the old primary's
 * checkpoint.
 */
bool
heap_wal_scan_begin_earlier(HeapWalScan *scan, HeapWalScanStart limit)
{
	while (scan->point < limit)
	{
		XLogRecPtr	start;

		scan->point++;
		start = find_start(scan);
		if (start < scan->start)
			start = range_hold_wal(start);
		if (start < scan->start)
		{
			start_over(scan, start);
			return true;
		}
	}
	return false;
}
