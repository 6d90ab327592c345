/*
 * wal_archive.c
 *	  The WAL segments that this process has fetched from the archive.
 *
 * This is a cache, private to the process and shared by its readers.  It holds
 * the segments that are fetched ahead and a few that were read lately, and the
 * least recently used makes room for the next.  No reader keeps a file open, so
 * the cache can be emptied at any time.  That happens when no reader is in the
 * archive and no transaction is open, on an error while waiting, and at exit.
 * The steps of one statement thus fetch a segment once, and an idle session
 * holds nothing.
 *
 * No file is handed out before its size and its first page have shown it to be
 * the segment that was asked for, from this cluster.  The reader checks the
 * rest: each page's address, and each record's checksum and link.  A failure is
 * never cached, and one that happened while fetching ahead is not even reported:
 * the command is run again when the segment is needed.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/timeline.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "wal/restore_command.h"
#include "wal/timelines.h"
#include "wal/wal_archive.h"
#include "wal/wal_segments.h"

/*
 * Besides those that are fetched ahead, the cache holds this many segments.
 * Large segments lower both numbers, so as to stay within the sizes.
 */
#define RECENT_SEGMENTS 4
#define RECENT_BYTES (64 * 1024 * 1024)
#define PREFETCH_BYTES (512 * 1024 * 1024)

#define WAIT_HOOK_INTERVAL_MS 100

typedef struct Segment
{
	char		name[MAXFNAMELEN];	/* empty if the entry is free */
	uint64		last_used;		/* by use_counter; 0 if the entry is free */
	bool		is_checked;		/* the file is there, and is the right one */
	RestoreRun	run;
} Segment;

/* Why a segment could not be had. */
typedef struct Failure
{
	int			sqlstate;		/* 0 if there was none */
	const char *detail;
} Failure;

void		(*wal_archive_wait_hook) (void) = NULL;
int			wal_archive_timeout_ms = NO_TIMEOUT;

static Segment cache[MAX_RESTORE_PREFETCH + RECENT_SEGMENTS];
static uint64 use_counter = 0;
static int	retainers = 0;

/* Is slotctl.restore_command set? */
bool
wal_archive_is_enabled(void)
{
	return slotctl_restore_command != NULL &&
		slotctl_restore_command[strspn(slotctl_restore_command, " \t\r\n")] != '\0';
}

static int
prefetch_distance(void)
{
	return Min(slotctl_restore_prefetch, PREFETCH_BYTES / wal_segment_size);
}

static int
cache_size(void)
{
	return prefetch_distance() + Max(2, Min(RECENT_SEGMENTS, RECENT_BYTES / wal_segment_size));
}

static void
empty_cache(void)
{
	if (use_counter == 0)
		return;
	restore_command_clean_up();
	memset(cache, 0, sizeof(cache));
	use_counter = 0;
}

static void
at_exit(int code, Datum arg)
{
	empty_cache();
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (retainers == 0 && !IsTransactionState())
		empty_cache();
}

static void
release(void *arg)
{
	if (--retainers == 0 && !IsTransactionState())
		empty_cache();
}

/*
 * Keeps the cache from being emptied for as long as the returned memory context
 * lives.  It is a child of the given one, so it goes after an error too.
 */
MemoryContext
wal_archive_retain(MemoryContext parent)
{
	static bool has_callbacks = false;
	MemoryContext context = AllocSetContextCreate(parent, "pg_slotctl archive", ALLOCSET_SMALL_SIZES);
	MemoryContextCallback *callback = MemoryContextAllocZero(context, sizeof(MemoryContextCallback));

	if (!has_callbacks)
	{
		on_shmem_exit(at_exit, (Datum) 0);
		RegisterXactCallback(at_transaction_end, NULL);
		has_callbacks = true;
	}
	callback->func = release;
	MemoryContextRegisterResetCallback(context, callback);
	retainers++;
	return context;
}

static void
evict(Segment *segment)
{
	char		path[MAXPGPATH];

	if (segment->name[0] != '\0')
	{
		restore_command_stop(&segment->run);
		restore_command_path(segment->name, path);
		(void) unlink(path);
	}
	memset(segment, 0, sizeof(Segment));
}

/* The cache's entry for the segment that holds lsn, or NULL.  Counts as a use. */
static Segment *
look_up(XLogRecPtr lsn, List *timelines)
{
	char		path[WAL_PATH_SIZE];
	const char *name = wal_segment_path(lsn, timelines, path);

	for (size_t i = 0; i < lengthof(cache); i++)
	{
		if (strcmp(cache[i].name, name) == 0)
		{
			cache[i].last_used = ++use_counter;
			return &cache[i];
		}
	}
	return NULL;
}

/* Starts to fetch the segment that holds lsn, in place of the least recently used. */
static Segment *
start_fetch(XLogRecPtr lsn, List *timelines)
{
	char		path[WAL_PATH_SIZE];
	const char *name = wal_segment_path(lsn, timelines, path);
	Segment    *segment = &cache[0];

	for (int i = 1; i < cache_size(); i++)
	{
		if (cache[i].last_used < segment->last_used)
			segment = &cache[i];
	}
	evict(segment);

	ereport(DEBUG1, errmsg_internal("fetching WAL segment %s from the archive", name));
	segment->last_used = ++use_counter;
	restore_command_start(&segment->run, name);
	strlcpy(segment->name, name, sizeof(segment->name));
	return segment;
}

/* Starts to fetch the segments after that of lsn, as far as they begin before "to". */
static void
prefetch(XLogRecPtr lsn, List *timelines, XLogRecPtr to)
{
	XLogRecPtr	next = wal_segment_start(lsn);

	for (int i = 0; i < prefetch_distance(); i++)
	{
		next += wal_segment_size;
		if (next >= to || wal_segment_is_present(next))
			break;
		if (look_up(next, timelines) == NULL)
			(void) start_fetch(next, timelines);
	}
}

/* Waits until the segment's command has ended.  False if the time runs out first. */
static bool
wait_for(Segment *segment, int timeout_ms)
{
	TimestampTz deadline = timeout_ms == NO_TIMEOUT ? DT_NOEND : pause_deadline(timeout_ms);
	volatile bool ended = false;

	PG_TRY();
	{
		while (!ended && GetCurrentTimestamp() <= deadline)
		{
			CHECK_FOR_INTERRUPTS();
			if (wal_archive_wait_hook != NULL)
				wal_archive_wait_hook();
			ended = restore_command_wait(&segment->run, WAIT_HOOK_INTERVAL_MS);
		}
	}
	PG_CATCH();
	{
		empty_cache();
		PG_RE_THROW();
	}
	PG_END_TRY();
	return ended;
}

/* What is wrong with the file as the segment that holds lsn, or NULL. */
static const char *
check_file(const char *path, XLogRecPtr lsn, List *timelines)
{
	XLogLongPageHeaderData header = {0};
	int			fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) != 0 ||
		(S_ISREG(status.st_mode) && read(fd, &header, sizeof(header)) < 0))
	{
		const char *problem = psprintf("cannot be read: %m");

		if (fd >= 0)
			(void) CloseTransientFile(fd);
		return problem;
	}
	(void) CloseTransientFile(fd);

	if (status.st_size != wal_segment_size)
		return psprintf("has %lld bytes instead of %d", (long long) status.st_size, wal_segment_size);
	if (header.std.xlp_magic != XLOG_PAGE_MAGIC || (header.std.xlp_info & XLP_LONG_HEADER) == 0)
		return "does not begin like a WAL segment of this server version";
	if (header.xlp_sysid != GetSystemIdentifier())
		return psprintf("is from another cluster, whose system identifier is " UINT64_FORMAT, header.xlp_sysid);
	if (header.std.xlp_pageaddr != wal_segment_start(lsn))
		return psprintf("is another segment, which starts at %X/%X", LSN_FORMAT_ARGS(header.std.xlp_pageaddr));
	if (!tliInHistory(header.std.xlp_tli, timelines))
		return psprintf("is from timeline %u, which is not in this server's history", header.std.xlp_tli);
	return NULL;
}

/* Judges the outcome of a command that has ended, or else has taken too long. */
static Failure
judge(Segment *segment, XLogRecPtr lsn, List *timelines, bool ended)
{
	Failure		failure = {ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE};
	char	   *output = segment->run.output;
	char		path[MAXPGPATH];
	const char *problem;

	restore_command_path(segment->name, path);
	if (!ended)
		failure.detail = "slotctl.restore_command did not end in time.";
	else if (segment->run.status != 0)
		failure.detail = psprintf("slotctl.restore_command failed: %s.", wait_result_to_str(segment->run.status));
	else if (access(path, F_OK) != 0)
		failure.detail = "slotctl.restore_command succeeded, but wrote no file at %p.";
	else if ((problem = check_file(path, lsn, timelines)) != NULL)
		failure = (Failure) {ERRCODE_DATA_CORRUPTED, psprintf("The file from slotctl.restore_command %s.", problem)};
	else
		return (Failure) {0};

	for (Size length = strlen(output); length > 0 && output[length - 1] == ' '; length--)
		output[length - 1] = '\0';
	if (output[0] != '\0')
		failure.detail = psprintf("%s The command printed: \"%s\".", failure.detail, output);
	return failure;
}

/* Gets the segment that holds lsn into the cache, checked, or says why not. */
static Failure
obtain(XLogRecPtr lsn, List *timelines, XLogRecPtr prefetch_to, int timeout_ms)
{
	for (;;)
	{
		Segment    *segment = look_up(lsn, timelines);
		bool		was_prefetched = segment != NULL;
		Failure		failure = {0};

		if (segment == NULL)
			segment = start_fetch(lsn, timelines);
		prefetch(lsn, timelines, prefetch_to);

		if (!segment->is_checked)
			failure = judge(segment, lsn, timelines, wait_for(segment, timeout_ms));
		segment->is_checked = failure.sqlstate == 0;
		if (!segment->is_checked)
			evict(segment);
		if (failure.sqlstate == 0 || !was_prefetched)
			return failure;
	}
}

/*
 * Fetches the segment that holds lsn, or raises an error that names it.  Fills
 * in MAXPGPATH bytes with the file's path, which is good until the next call.
 * The segments that follow, up to prefetch_to, are fetched in the background.
 *
 * The caller has called wal_archive_retain().
 */
void
wal_archive_fetch(XLogRecPtr lsn, List *timelines, XLogRecPtr prefetch_to, char *path)
{
	char		local_path[WAL_PATH_SIZE];
	const char *name = wal_segment_path(lsn, timelines, local_path);
	Failure		failure = obtain(lsn, timelines, prefetch_to, wal_archive_timeout_ms);

	Assert(retainers > 0);
	if (failure.sqlstate != 0)
	{
		empty_cache();
		ereport(ERROR,
				errcode(failure.sqlstate),
				errmsg("could not fetch WAL segment %s from the archive", name),
				errdetail_internal("%s", failure.detail),
				errhint("Check slotctl.restore_command and the archive, or choose a later position."));
	}
	restore_command_path(name, path);
}

/*
 * Tries to fetch the segment that holds lsn, even if it is in pg_wal too.
 * Returns NULL, or sentences that name the file and say what went wrong.  The
 * timeout may be NO_TIMEOUT.  The archive must be enabled.
 */
const char *
wal_archive_check(XLogRecPtr lsn, int timeout_ms)
{
	MemoryContext retained = wal_archive_retain(CurrentMemoryContext);
	Failure		failure = obtain(lsn, timeline_history(), InvalidXLogRecPtr, timeout_ms);

	MemoryContextDelete(retained);
	if (failure.sqlstate == 0)
		return NULL;
	return psprintf("WAL segment %s could not be fetched from the archive. %s",
					wal_segment_name(lsn), failure.detail);
}
