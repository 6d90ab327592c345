/*
 * wal_reader.c
 *	  Reading WAL from pg_wal or the archive, along this server's timelines.
 *
 * Unlike the server's readers, this one starts at any LSN, reads ahead, and
 * never waits for new WAL: it sees what was flushed or replayed when it was
 * opened.  It keeps no file open between calls, so it survives the end of a
 * transaction and needs no clean-up after an error.
 *
 * It reserves nothing.  Each read tries pg_wal first and then the archive, so a
 * checkpoint may remove a segment at any moment.  WAL that is in neither place,
 * or is damaged, gives an error; no record is ever left out for that.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog_internal.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/progress.h"
#include "wal/timelines.h"
#include "wal/wal_archive.h"
#include "wal/wal_reader.h"

/* Sequential reading doubles the read-ahead from the first to the second. */
#define MIN_READ_AHEAD (2 * XLOG_BLCKSZ)
#define MAX_READ_AHEAD (32 * XLOG_BLCKSZ)

/* Many readers stop after a few records.  Only one that gets this far fetches ahead. */
#define PREFETCH_AFTER (32 * XLOG_BLCKSZ)

/* A scan reports its progress after this much time or WAL. */
#define PROGRESS_MS 5000
#define PROGRESS_BYTES (UINT64CONST(1) << 30)

/* A reader that skims remembers about this many transactions. */
#define SEEN_XIDS 256

typedef struct WalSource
{
	MemoryContext context;
	XLogRecPtr	from;			/* records starting in [from, to) are wanted */
	XLogRecPtr	to;
	XLogRecPtr	limit;			/* nothing from here on may be read */
	bool		hit_limit;
	bool		has_first_record;	/* did one start before the limit? */
	XLogRecPtr	resume_at;		/* a record that was begun but not returned */
	List	   *timelines;

	char	   *buffer;			/* holds [buffer_start, buffer_end) */
	XLogRecPtr	buffer_start;
	XLogRecPtr	buffer_end;

	XLogRecPtr	segment;		/* start of the one that was read last */
	MemoryContext in_archive;	/* from wal_archive_retain(), if it came from
								 * there */
	XLogRecPtr	prefetched_at;	/* start of the last that we fetched ahead of */

	WalSkim		skim;
	TransactionId seen[SEEN_XIDS];	/* some that had a record returned */

	const char *purpose;		/* if set, progress is reported */
	Progress   *progress;
	XLogRecPtr	reported_lsn;
	TimestampTz reported_at;
} WalSource;

/* The errhint() for damage in the segment that was read last. */
static int
hint_for_damage(const WalSource *source)
{
	if (source->in_archive != NULL)
		return errhint("Replace the archive's damaged copy of segment %s, or choose a later position.",
					   wal_segment_name(source->segment));
	return errhint("Restore segment %s from the archive, or choose a later position.",
				   wal_segment_name(source->segment));
}

static void
report_progress(WalSource *source, XLogRecPtr lsn)
{
	TimestampTz now = GetCurrentTimestamp();
	bool		is_due = lsn >= source->reported_lsn + PROGRESS_BYTES ||
	TimestampDifferenceExceeds(source->reported_at, now, PROGRESS_MS);

	progress_update(source->progress, lsn);
	if (is_due)
	{
		source->reported_lsn = lsn;
		source->reported_at = now;
	}
	else if (lsn != wal_segment_start(lsn))
		return;
	ereport(is_due ? NOTICE : DEBUG1,
			errmsg("%s: read %llu of %llu MB of WAL", source->purpose,
				   (unsigned long long) (lsn - source->from) >> 20,
				   (unsigned long long) (source->to - source->from) >> 20));
}

/* Reads into the buffer, and returns the number of bytes; -1 if there is no file. */
static ssize_t
read_file(WalSource *source, const char *path, uint32 offset, Size size)
{
	int			fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);
	ssize_t		got;

	if (fd < 0 && errno == ENOENT)
		return -1;
	if (fd < 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not open file \"%s\": %m", path));

	pgstat_report_wait_start(WAIT_EVENT_WAL_READ);
	got = pg_pread(fd, source->buffer, size, offset);
	pgstat_report_wait_end();
	if (got < 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", path));
	(void) CloseTransientFile(fd);
	return got;
}

/* Like read_file(), from the archive's copy of the page's segment. */
static ssize_t
read_archived(WalSource *source, XLogRecPtr page, Size size)
{
	XLogRecPtr	prefetch_to = InvalidXLogRecPtr;
	char		path[MAXPGPATH];

	if (source->in_archive == NULL)
		source->in_archive = wal_archive_retain(source->context);

	/*
	 * Once for each segment, or two readers would evict each other's all the
	 * time.
	 */
	if (page >= source->from + PREFETCH_AFTER && source->prefetched_at != wal_segment_start(page))
	{
		source->prefetched_at = wal_segment_start(page);
		prefetch_to = source->to;
	}
	wal_archive_fetch(page, source->timelines, prefetch_to, path);
	return read_file(source, path, XLogSegmentOffset(page, wal_segment_size), size);
}

static void
leave_archive(WalSource *source)
{
	if (source->in_archive != NULL)
		MemoryContextDelete(source->in_archive);
	source->in_archive = NULL;
}

/* Fills the buffer from the given page on. */
static void
read_ahead(WalSource *source, XLogRecPtr page)
{
	char		path[WAL_PATH_SIZE];
	const char *name = wal_segment_path(page, source->timelines, path);
	uint32		offset = XLogSegmentOffset(page, wal_segment_size);
	uint64		size = MIN_READ_AHEAD;
	ssize_t		got;

	if (page == source->buffer_end)
		size = Min(2 * (source->buffer_end - source->buffer_start), MAX_READ_AHEAD);
	size = Min(Max(size, MIN_READ_AHEAD), (uint64) wal_segment_size - offset);
	source->buffer_start = source->buffer_end = InvalidXLogRecPtr;
	source->segment = wal_segment_start(page);

	/* The file can have been recycled and written again while it was open. */
	got = read_file(source, path, offset, size);
	if (got >= 0 && page / wal_segment_size > XLogGetLastRemovedSegno())
		leave_archive(source);
	else
		got = wal_archive_is_enabled() ? read_archived(source, page, size) : -1;

	if (got < 0)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("WAL segment %s is no longer in pg_wal", name),
				errhint("Choose a later position, or set slotctl.restore_command to read it from the archive."));
	if (got < XLOG_BLCKSZ)
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("WAL segment %s is cut off at offset %u", name, offset),
				hint_for_damage(source));

	source->buffer_start = page;
	source->buffer_end = page + got - got % XLOG_BLCKSZ;
	if (source->purpose != NULL && page > source->from)
		report_progress(source, page);
}

static const char *
get_page(WalSource *source, XLogRecPtr page)
{
	if (page < source->buffer_start || page >= source->buffer_end)
		read_ahead(source, page);
	return source->buffer + (page - source->buffer_start);
}

/* The page_read callback. */
static int
read_page(XLogReaderState *reader, XLogRecPtr page, int needed,
		  XLogRecPtr record, char *destination)
{
	WalSource  *source = reader->private_data;

	if (page + needed > source->limit)
	{
		source->hit_limit = true;
		return -1;
	}
	memcpy(destination, get_page(source, page), XLOG_BLCKSZ);
	return (int) Min(XLOG_BLCKSZ, source->limit - page);
}

/*
 * The first record that starts on the given page or later, or the limit if
 * there is none.  InvalidXLogRecPtr if a page on the way has no valid header.
 */
static XLogRecPtr
first_record_from(WalSource *source, XLogRecPtr page)
{
	for (; page < source->limit; page += XLOG_BLCKSZ)
	{
		const char *bytes = get_page(source, page);
		const XLogPageHeaderData *header = (const XLogPageHeaderData *) bytes;
		uint64		offset = wal_page_header_size(page);

		CHECK_FOR_INTERRUPTS();
		if (header->xlp_magic != XLOG_PAGE_MAGIC || header->xlp_pageaddr != page)
			return InvalidXLogRecPtr;
		if ((header->xlp_info & XLP_FIRST_IS_CONTRECORD) == 0)
			return page + offset;

		offset += MAXALIGN((uint64) header->xlp_rem_len);
		if (offset >= XLOG_BLCKSZ)
			continue;

		/* Only padding follows the tail of a segment switch record. */
		if (header->xlp_rem_len < SizeOfXLogRecord && page + offset < source->limit &&
			((const XLogRecord *) (bytes + offset))->xl_tot_len == 0)
			return wal_segment_start(page) + wal_segment_size;
		return page + offset;
	}
	return source->limit;
}

/* Puts the reader before the first record on the page of source->from, or later. */
static void
seek_first_record(XLogReaderState *reader)
{
	WalSource  *source = reader->private_data;
	XLogRecPtr	from = source->from;
	XLogRecPtr	first;

	if (from >= source->to)
		first = source->limit;
	else
		first = first_record_from(source, from - from % XLOG_BLCKSZ);

	/*
	 * The pages after a segment switch have no header.  To tell them from
	 * damage, come at them through the records before.
	 */
	if (XLogRecPtrIsInvalid(first))
		first = first_record_from(source, wal_segment_start(from));
	if (XLogRecPtrIsInvalid(first))
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("WAL segment %s has an invalid page header", wal_segment_name(source->segment)),
				hint_for_damage(source));

	source->has_first_record = first < source->limit;
	XLogBeginRead(reader, first);
}

/*
 * Opens a reader for the records that start in [from, to).  Neither need be
 * the start of a record.  The reader lives in the current memory context, and
 * stands before the first record: call wal_next().
 */
XLogReaderState *
wal_open(XLogRecPtr from, XLogRecPtr to)
{
	WalSource  *source = palloc0(sizeof(WalSource));
	XLogReaderState *reader;

	source->context = CurrentMemoryContext;
	source->limit = wal_end();
	source->from = from;
	source->to = Min(to, source->limit);
	source->timelines = timeline_history();
	source->buffer = palloc(MAX_READ_AHEAD);

	reader = XLogReaderAllocate(wal_segment_size, NULL,
								XL_ROUTINE(.page_read = read_page), source);
	if (reader == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));
	reader->system_identifier = GetSystemIdentifier();

	seek_first_record(reader);
	return reader;
}

/*
 * Lets the reader go on to a later end, and see the WAL that has been flushed or
 * replayed since it was opened.  wal_next() may have returned false before.
 */
void
wal_extend(XLogReaderState *reader, XLogRecPtr to)
{
	WalSource  *source = reader->private_data;

	/* What was read at or near the old limit may have been written since. */
	if (source->buffer_end > source->limit)
		source->buffer_start = source->buffer_end = InvalidXLogRecPtr;
	source->limit = wal_end();
	source->to = Min(to, source->limit);
	source->timelines = timeline_history();
	if (!source->has_first_record)
		seek_first_record(reader);
	else if (!XLogRecPtrIsInvalid(source->resume_at))
		XLogBeginRead(reader, source->resume_at);
	source->resume_at = InvalidXLogRecPtr;
}

/*
 * Shows the scan in the progress view, with "purpose" as its phase.  A long scan
 * also sends the client a notice now and then.
 */
void
wal_report_progress(XLogReaderState *reader, const char *purpose)
{
	WalSource  *source = reader->private_data;

	source->purpose = purpose;
	source->progress = progress_begin(source->context, purpose, source->from, source->to);
	source->reported_lsn = source->from;
	source->reported_at = GetCurrentTimestamp();
}

/*
 * Lets wal_next() skip such records, which is several times faster than returning
 * them.  It still returns the first of each transaction and subtransaction.
 */
void
wal_skim(XLogReaderState *reader, WalSkim skim)
{
	((WalSource *) reader->private_data)->skim = skim;
}

static inline bool
is_skimmed_kind(const XLogRecord *record, WalSkim skim)
{
	switch (record->xl_rmid)
	{
		case RM_BTREE_ID:
		case RM_HASH_ID:
		case RM_GIN_ID:
		case RM_GIST_ID:
		case RM_SPGIST_ID:
		case RM_BRIN_ID:
			return true;
		case RM_XLOG_ID:
		case RM_XACT_ID:
		case RM_STANDBY_ID:
			return false;
		case RM_HEAP2_ID:
			return skim == SKIM_DATA && (record->xl_info & XLOG_HEAP_OPMASK) != XLOG_HEAP2_NEW_CID;
		default:
			return skim == SKIM_DATA;
	}
}

static inline bool
may_pass_over(const WalSource *source, const XLogRecord *record)
{
	return is_skimmed_kind(record, source->skim) &&
		(!TransactionIdIsValid(record->xl_xid) ||
		 source->seen[record->xl_xid % SEEN_XIDS] == record->xl_xid);
}

static inline bool
has_valid_checksum(const XLogRecord *record)
{
	pg_crc32c	crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, (const char *) record + SizeOfXLogRecord, record->xl_tot_len - SizeOfXLogRecord);
	COMP_CRC32C(crc, record, offsetof(XLogRecord, xl_crc));
	FIN_CRC32C(crc);
	return EQ_CRC32C(crc, record->xl_crc);
}

/*
 * Skips the records that the reader may, up to the end of the current page.
 * Anything that looks damaged is left for XLogReadRecord() to report.  That
 * cannot check the next record's xl_prev after a skip, so the caller must: the
 * right value is returned, or InvalidXLogRecPtr if nothing was looked at.
 */
static XLogRecPtr
skim_page(XLogReaderState *reader, WalSource *source)
{
	XLogRecPtr	previous = reader->ReadRecPtr;
	XLogRecPtr	next = reader->EndRecPtr;
	XLogRecPtr	page = next - next % XLOG_BLCKSZ;
	XLogRecPtr	end = Min(page + XLOG_BLCKSZ, source->to);
	const char *bytes;

	if (XLogRecPtrIsInvalid(previous) || next == page || next >= end)
		return InvalidXLogRecPtr;

	bytes = get_page(source, page);
	while (next + SizeOfXLogRecord < end)
	{
		const XLogRecord *record = (const XLogRecord *) (bytes + (next - page));
		XLogRecPtr	after = next + MAXALIGN((uint64) record->xl_tot_len);

		if (record->xl_tot_len < SizeOfXLogRecord || after >= end || record->xl_prev != previous ||
			!may_pass_over(source, record) || !has_valid_checksum(record))
			break;
		previous = next;
		next = after;
	}
	if (next != reader->EndRecPtr)
		XLogBeginRead(reader, next);
	return previous;
}

/* Makes the record that starts exactly there the next one. */
void
wal_seek(XLogReaderState *reader, XLogRecPtr record_start)
{
	WalSource  *source = reader->private_data;

	source->from = record_start;
	source->has_first_record = true;
	source->resume_at = InvalidXLogRecPtr;
	XLogBeginRead(reader, record_start);
}

static void
report_bad_record(const WalSource *source, XLogRecPtr lsn, const char *problem)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("could not read the WAL record at %X/%X", LSN_FORMAT_ARGS(lsn)),
			problem ? errdetail_internal("%s", problem) : 0,
			hint_for_damage(source));
}

/* Moves to the next record; false at the end.  Checks for interrupts. */
bool
wal_next(XLogReaderState *reader)
{
	WalSource  *source = reader->private_data;

	do
	{
		XLogRecPtr	previous = InvalidXLogRecPtr;
		XLogRecPtr	next;
		MemoryContext caller;
		XLogRecord *record;
		char	   *problem;

		CHECK_FOR_INTERRUPTS();
		if (source->skim != SKIM_NOTHING)
			previous = skim_page(reader, source);
		next = reader->EndRecPtr;
		if (next >= source->to)
			return false;

		source->hit_limit = false;
		caller = MemoryContextSwitchTo(source->context);
		record = XLogReadRecord(reader, &problem);
		MemoryContextSwitchTo(caller);

		/* A record that is not all flushed yet starts after any "now" so far. */
		if (record == NULL && source->hit_limit)
		{
			source->resume_at = next;
			return false;
		}
		if (record == NULL)
			report_bad_record(source, next, problem);
		if (!XLogRecPtrIsInvalid(previous) && record->xl_prev != previous)
			report_bad_record(source, next, psprintf("It does not link back to the record at %X/%X.",
													 LSN_FORMAT_ARGS(previous)));
	} while (reader->ReadRecPtr < source->from);

	if (reader->ReadRecPtr >= source->to)
	{
		source->resume_at = reader->ReadRecPtr;
		return false;
	}
	source->seen[XLogRecGetXid(reader) % SEEN_XIDS] = XLogRecGetXid(reader);
	return true;
}

/* Frees the reader.  Deleting its memory context does as well. */
void
wal_close(XLogReaderState *reader)
{
	WalSource  *source = reader->private_data;

	progress_end(source->progress);
	leave_archive(source);
	XLogReaderFree(reader);
	pfree(source->buffer);
	pfree(source);
}

/* The start of the first record at or after lsn; now if there is none. */
XLogRecPtr
wal_first_record(XLogRecPtr lsn)
{
	XLogRecPtr	now = wal_now();
	XLogReaderState *reader = wal_open(lsn, now);

	lsn = wal_next(reader) ? reader->ReadRecPtr : now;
	wal_close(reader);
	return lsn;
}
