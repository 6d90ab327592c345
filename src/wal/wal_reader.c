/*
 * wal_reader.c
 *	  Reading the WAL that lies in pg_wal, along this server's timelines.
 *
 * Unlike the server's readers, this one starts at any LSN, reads ahead, and
 * never waits: it sees the WAL that was flushed or replayed when it was
 * opened.  It keeps no file open between calls, so it survives the end of a
 * transaction and needs no clean-up after an error.  It pins nothing; WAL
 * that a checkpoint takes away gives an error.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog_internal.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "wal/timelines.h"
#include "wal/wal_reader.h"

/* Sequential reading doubles the read-ahead from the first to the second. */
#define MIN_READ_AHEAD (2 * XLOG_BLCKSZ)
#define MAX_READ_AHEAD (32 * XLOG_BLCKSZ)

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
	List	   *timelines;

	char	   *buffer;			/* holds [buffer_start, buffer_end) */
	XLogRecPtr	buffer_start;
	XLogRecPtr	buffer_end;

	WalSkim		skim;
	TransactionId seen[SEEN_XIDS];	/* some of which a record was given */

	const char *purpose;		/* if set, progress is reported */
	XLogRecPtr	reported_lsn;
	TimestampTz reported_at;
} WalSource;

static void
report_removed(const char *segment)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("WAL segment %s is no longer in pg_wal", segment),
			errhint("Choose a later position; slotctl.history shows the oldest that is held."));
}

static void
report_progress(WalSource *source, XLogRecPtr lsn)
{
	TimestampTz now = GetCurrentTimestamp();
	bool		is_due = lsn >= source->reported_lsn + PROGRESS_BYTES ||
	TimestampDifferenceExceeds(source->reported_at, now, PROGRESS_MS);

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

/* Fills the buffer from the given page on. */
static void
read_ahead(WalSource *source, XLogRecPtr page)
{
	char		path[WAL_PATH_SIZE];
	const char *name = wal_segment_path(page, source->timelines, path);
	uint32		offset = XLogSegmentOffset(page, wal_segment_size);
	uint64		size = MIN_READ_AHEAD;
	ssize_t		got;
	int			fd;

	if (page == source->buffer_end)
		size = Min(2 * (source->buffer_end - source->buffer_start), MAX_READ_AHEAD);
	size = Min(Max(size, MIN_READ_AHEAD), (uint64) wal_segment_size - offset);
	source->buffer_start = source->buffer_end = InvalidXLogRecPtr;

	fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);
	if (fd < 0 && errno == ENOENT)
		report_removed(name);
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

	/* The file can have been recycled and written again while it was open. */
	if (page / wal_segment_size <= XLogGetLastRemovedSegno())
		report_removed(name);
	if (got < XLOG_BLCKSZ)
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("WAL segment %s is cut off at offset %u", name, offset),
				errhint("Restore the segment from the archive, or choose a later position."));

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

/*
 * Opens a reader for the records that start in [from, to).  Neither need be
 * the start of a record.
 */
XLogReaderState *
wal_open(XLogRecPtr from, XLogRecPtr to)
{
	WalSource  *source = palloc0(sizeof(WalSource));
	XLogReaderState *reader;
	XLogRecPtr	first;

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
				errmsg("WAL segment %s has an invalid page header", wal_segment_name(from)),
				errhint("Restore the segment from the archive, or choose a later position."));

	XLogBeginRead(reader, first);
	return reader;
}

/* Has a long scan tell the client now and then how far it is. */
void
wal_report_progress(XLogReaderState *reader, const char *purpose)
{
	WalSource  *source = reader->private_data;

	source->purpose = purpose;
	source->reported_lsn = source->from;
	source->reported_at = GetCurrentTimestamp();
}

/*
 * Lets wal_next() pass over such records, which is several times faster than
 * giving them.  It still gives the first of each transaction and subtransaction.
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
 * Passes over what a skimming reader may, as far as the page of its current
 * record goes.  Whatever is in doubt is left for the server's code to judge,
 * but for the next record's link back: that has to be to the LSN returned,
 * unless it is invalid.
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
	XLogBeginRead(reader, record_start);
}

static void
report_bad_record(XLogRecPtr lsn, const char *problem)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("could not read the WAL record at %X/%X", LSN_FORMAT_ARGS(lsn)),
			problem ? errdetail_internal("%s", problem) : 0,
			errhint("Restore segment %s from the archive, or choose a later position.",
					wal_segment_name(lsn)));
}

/* Moves to the next record; false at the end. */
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
			return false;
		if (record == NULL)
			report_bad_record(next, problem);
		if (!XLogRecPtrIsInvalid(previous) && record->xl_prev != previous)
			report_bad_record(next, psprintf("It does not link back to the record at %X/%X.",
											 LSN_FORMAT_ARGS(previous)));
	} while (reader->ReadRecPtr < source->from);

	source->seen[XLogRecGetXid(reader) % SEEN_XIDS] = XLogRecGetXid(reader);
	return reader->ReadRecPtr < source->to;
}

void
wal_close(XLogReaderState *reader)
{
	WalSource  *source = reader->private_data;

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
