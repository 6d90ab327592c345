/*
 * archive_stream.c
 *	  Streaming an archive-backed slot through the server's walsender.
 *
 * The walsender would read from the slot's restart_lsn, where no record starts:
 * see slot/slot_archive.c.  So its page_read callback is replaced by one that
 * reads no page.  Each call decodes a batch of records with a reader of our own,
 * in the walsender's decoding context, and then reports that there is no record
 * yet.  The walsender's loop serves the client and calls again.
 *
 * When our reader gets to the slot's restart_lsn, the launcher is stopped from
 * advancing that, and the server's reader goes on from the very record.  It has
 * the same reorder buffer and snapshot builder, so nothing is lost or repeated.
 * The server then gives the slot a real restart_lsn in its usual way.  Until it
 * has, the slot stays archive-backed, and a new connection plans afresh.
 *
 * While our reader is at work, the snapshot builder must not see a record at
 * which it saves its state.  No slot holds files at so old an LSN, and a
 * checkpoint that removes one just as it is synced makes the server PANIC.
 *
 * The slot holds its catalog rows, but not the mapping files that a rewrite of
 * a catalog leaves.  So the position is verified again whenever such files come
 * or go.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xact.h"
#include "replication/decode.h"
#include "replication/walsender_private.h"
#include "utils/inval.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/pause.h"
#include "restart/restart_point.h"
#include "restart/snapshot_seed.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "slot/slot_reserve.h"
#include "slot/slot_write.h"
#include "wal/wal_archive.h"
#include "wal/wal_reader.h"
#include "walsender/archive_stream.h"
#include "walsender/walsender_client.h"

/* The walsender's loop runs at least once for this much WAL. */
#define BATCH_BYTES (64 * 1024)

/* How often the client hears of our progress, and how long we sleep when idle. */
#define KEEPALIVE_INTERVAL_MS 100
#define IDLE_MS 50

/* The builder forgets old catalog commits after this many catalog changes. */
#define COMMANDS_PER_PURGE 256

#define MAPPINGS_DIRECTORY "pg_logical/mappings"

typedef struct ArchiveStream
{
	LogicalDecodingContext *context;
	XLogPageReadCB server_read_page;
	RestartPlan plan;
	time_t		mappings_changed_at;	/* as of the last verification */

	XLogReaderState *reader;	/* ours; NULL before the first batch */
	XLogRecPtr	wal_seen;		/* the end of WAL when it last looked */
	bool		has_record;		/* is its current record yet to be decoded? */
	int			catalog_commands;	/* since the last purge */

	XLogRecPtr	decoded_lsn;	/* all before this has been sent, or was not
								 * wanted */
	XLogRecPtr	reported_lsn;
	TimestampTz reported_at;
	ClientWait	wait;
} ArchiveStream;

static ArchiveStream stream;

static time_t
mappings_changed_at(void)
{
	struct stat status;

	return stat(MAPPINGS_DIRECTORY, &status) == 0 ? status.st_mtime : 0;
}

/* Raises an error unless the acquired slot can be read from there.  Needs a transaction. */
static RestartPlan
plan_and_verify(XLogRecPtr position)
{
	RestartRequest target = {.position = position, .archive = ARCHIVE_ALWAYS};
	RestartPoint point;

	stream.mappings_changed_at = mappings_changed_at();
	point = restart_point_find(&target);
	if (point.refusal != NULL)
		restart_point_refuse(&target, point.refusal);
	return point.plan;
}

/* The caches must not mix the catalogs of today with those being decoded. */
static void
verify_again(void)
{
	MemoryContext caller = CurrentMemoryContext;

	InvalidateSystemCaches();
	StartTransactionCommand();
	(void) plan_and_verify(stream.decoded_lsn);
	CommitTransactionCommand();
	InvalidateSystemCaches();
	MemoryContextSwitchTo(caller);
}

/*
 * The walsender's own keepalives stay at the start until it takes over.  Ours
 * let a consumer confirm WAL that held nothing for it.
 */
static void
report_progress(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (stream.decoded_lsn == stream.reported_lsn ||
		!TimestampDifferenceExceeds(stream.reported_at, now, KEEPALIVE_INTERVAL_MS))
		return;
	walsender_client_keepalive(stream.decoded_lsn, false);
	stream.reported_lsn = stream.decoded_lsn;
	stream.reported_at = now;
}

/* Also ends the process at shutdown, which would wait for all WAL to be sent. */
static void
serve_client(void)
{
	report_progress();
	walsender_client_serve(&stream.wait);
}

/*
 * Only at a running-transactions record does the builder forget old catalog
 * commits, and there it also saves its state.  So it is shown one now and then
 * as if it stood at the slot's restart_lsn, where the file is held, and where
 * nobody will look for it.  What it concludes for the slot is discarded.
 */
static void
pass_running_xacts(xl_running_xacts *running)
{
	LogicalDecodingContext *context = stream.context;

	if (stream.catalog_commands >= COMMANDS_PER_PURGE)
	{
		SnapBuildProcessRunningXacts(context->snapshot_builder, slot_archive_stop_advance(), running);
		ReorderBufferSetRestartPoint(context->reorder, InvalidXLogRecPtr);
		slot_forget_candidates();
		slot_archive_allow_advance();
		stream.catalog_commands = 0;
	}
	ReorderBufferAbortOld(context->reorder, running->oldestRunningXid);
}

static void
decode_record(XLogReaderState *record)
{
	/* standby_wait.c and pg_stat_replication look here. */
	SpinLockAcquire(&MyWalSnd->mutex);
	MyWalSnd->sentPtr = record->ReadRecPtr;
	SpinLockRelease(&MyWalSnd->mutex);

	if (wal_is_xact(record, XLOG_XACT_INVALIDATIONS))
		stream.catalog_commands++;
	if (wal_running_xacts(record) != NULL)
		pass_running_xacts(wal_running_xacts(record));
	else if (XLogRecGetRmid(record) == RM_XLOG_ID)
		snapshot_seed_observe(stream.context);
	else
		LogicalDecodingProcessRecord(stream.context, record);
	stream.decoded_lsn = Max(stream.decoded_lsn, record->EndRecPtr);
}

/* Makes sure that there is a current record.  False at the end of WAL. */
static bool
read_record(void)
{
	if (!stream.has_record)
		stream.has_record = wal_next(stream.reader);
	if (!stream.has_record && wal_end() > stream.wal_seen)
	{
		stream.wal_seen = wal_end();
		wal_extend(stream.reader, PG_UINT64_MAX);
		stream.has_record = wal_next(stream.reader);
	}
	return stream.has_record;
}

/* True if the slot holds the WAL from lsn on, and will go on holding it. */
static bool
slot_holds(XLogRecPtr lsn)
{
	/* This look without the mutex only saves the work of the next. */
	if (lsn < MyReplicationSlot->data.restart_lsn)
		return false;
	if (lsn >= slot_archive_stop_advance())
		return true;
	slot_archive_allow_advance();
	return false;
}

/* Returns true if the current record is for the server's reader. */
static bool
decode_batch(void)
{
	XLogReaderState *reader = stream.reader;
	XLogRecPtr	batch_end = reader->EndRecPtr + BATCH_BYTES;

	do
	{
		if (!read_record() || !slot_server_standbys_have(reader->EndRecPtr))
		{
			pause_for_latch(IDLE_MS, PAUSE_ARCHIVE_STREAM);
			break;
		}
		if (slot_holds(reader->ReadRecPtr))
			return true;
		decode_record(reader);
		stream.has_record = false;
	} while (reader->EndRecPtr < batch_end);
	return false;
}

static void
hand_over(XLogReaderState *server_reader)
{
	XLogRecPtr	lsn = stream.reader->ReadRecPtr;

	ereport(LOG,
			errmsg("replication slot \"%s\" has caught up with pg_wal at %X/%X",
				   NameStr(MyReplicationSlot->data.name), LSN_FORMAT_ARGS(lsn)));
	wal_close(stream.reader);
	server_reader->routine.page_read = stream.server_read_page;
	XLogBeginRead(server_reader, lsn);
}

/* The page_read callback of the server's reader.  It never has a page. */
static int
read_no_page(XLogReaderState *server_reader, XLogRecPtr page, int needed,
			 XLogRecPtr record, char *destination)
{
	LogicalDecodingContext *context = stream.context;
	bool		caught_up;

	wal_archive_wait_hook = serve_client;
	if (stream.reader == NULL)
	{
		snapshot_seed_context(context, &stream.plan, PG_UINT64_MAX);
		stream.reader = context->reader;
	}
	if (mappings_changed_at() != stream.mappings_changed_at)
		verify_again();

	/* The server's decoding routines take their LSNs from there. */
	context->reader = stream.reader;
	caught_up = decode_batch();
	context->reader = server_reader;
	wal_archive_wait_hook = NULL;

	if (caught_up)
		hand_over(server_reader);
	else
		serve_client();
	return -1;
}

/*
 * For a walsender in its plugin's startup callback, in a transaction: prepares
 * to stream the acquired, archive-backed slot.  "start" is where the context's
 * output starts.  Raises an error unless the stream can be exact.
 */
void
archive_stream_begin(LogicalDecodingContext *context, XLogRecPtr start)
{
	const ReplicationSlot *slot = slot_read_acquired();

	stream = (ArchiveStream) {
		.context = context,
		.server_read_page = context->reader->routine.page_read,
		.decoded_lsn = start,
		.reported_lsn = start,
		.wait = walsender_client_begin_wait(),
	};
	stream.plan = plan_and_verify(slot->data.confirmed_flush);
	slot_reserve_snapshot_files(slot->data.restart_lsn);
	slot_forget_candidates();

	context->reader->routine.page_read = read_no_page;
	slot_archive_allow_advance();
}

/*
 * To be called between commands, however a stream has ended.  Our reader goes
 * away with the decoding context.
 */
void
archive_stream_end(void)
{
	wal_archive_wait_hook = NULL;
	(void) slot_archive_stop_advance();
}
