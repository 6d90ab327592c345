/*
 * archive_check.c
 *	  Trying slotctl.restore_command before anyone needs it.
 *
 * Now and then a worker fetches two segments.  The newest that has been archived
 * shows whether the command works, long before the window depends on it.  The
 * oldest that a window needs shows whether the archive is kept long enough.
 *
 * A failure is logged, and the history view shows it.  Keepers do not move for
 * it, so the whole window is back as soon as the command has been mended.
 */
#include "postgres.h"

#include "access/xlogarchive.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/bgw.h"
#include "base/settings.h"
#include "bgworker/archive_check.h"
#include "history/worker_requests.h"
#include "wal/wal_archive.h"
#include "wal/wal_segments.h"

/*
 * The pause between checks is so many times mark_interval, of which at most ten
 * seconds count.  That makes five minutes, or half a minute after a failure.
 */
#define CHECK_INTERVALS 30
#define RETRY_INTERVALS 3
#define MAX_MARK_INTERVAL_MS 10000

#define MIN_INTERVAL_MS 1000
#define FETCH_TIMEOUT_MS 60000

/* The segments to fetch; either LSN may be invalid.  It travels in bgw_extra. */
typedef struct CheckOrder
{
	XLogRecPtr	newest;
	XLogRecPtr	oldest;
} CheckOrder;

static BackgroundWorkerHandle *running = NULL;
static TimestampTz started_at = 0;
static TimestampTz considered_at = 0;

/* For the launcher: the settings may have changed. */
void
archive_check_soon(void)
{
	started_at = considered_at = 0;
}

/*
 * Only our own archiver tells when it is done with a segment.  Where another
 * server or a tool fills the archive, we try what has left pg_wal.
 */
static CheckOrder
choose_segments(XLogRecPtr horizon)
{
	XLogRecPtr	first = wal_segment_start(horizon);
	XLogRecPtr	local = wal_oldest();
	XLogRecPtr	archived_to = local;
	CheckOrder	order = {0};

	if (XLogArchivingActive() && !RecoveryInProgress())
	{
		/* A segment that has just been completed may have no status yet. */
		archived_to = wal_segment_start(wal_end());
		while (archived_to > Max(local, first) &&
			   (!XLogArchiveIsReadyOrDone(wal_segment_name(archived_to - 1)) ||
				XLogArchiveIsReady(wal_segment_name(archived_to - 1))))
			archived_to -= wal_segment_size;
	}
	if (archived_to > first)
		order.newest = archived_to - wal_segment_size;
	if (first < local && first < order.newest)
		order.oldest = first;
	return order;
}

static bool
is_within(TimestampTz since, TimestampTz now, int64 milliseconds)
{
	return now >= since && now < TimestampTzPlusMilliseconds(since, Max(milliseconds, MIN_INTERVAL_MS));
}

/* For the launcher: starts a check if one is due.  The oldest window starts at "horizon", if that is valid. */
void
archive_check_tick(XLogRecPtr horizon)
{
	TimestampTz now = GetCurrentTimestamp();
	int64		intervals = worker_requests_archive_problem() != NULL ? RETRY_INTERVALS : CHECK_INTERVALS;
	CheckOrder	order = {0};
	BackgroundWorker worker;
	MemoryContext caller;
	pid_t		pid;

	if (running != NULL && GetBackgroundWorkerPid(running, &pid) != BGWH_STOPPED)
		return;
	if (running != NULL)
		pfree(running);
	running = NULL;
	if (is_within(considered_at, now, MIN_INTERVAL_MS) ||
		is_within(started_at, now, intervals * Min(slotctl_mark_interval, MAX_MARK_INTERVAL_MS)))
		return;
	considered_at = now;

	if (wal_archive_is_enabled() && !XLogRecPtrIsInvalid(horizon))
		order = choose_segments(horizon);
	if (XLogRecPtrIsInvalid(order.newest))
	{
		(void) worker_requests_set_archive_problem(NULL);
		return;
	}

	worker = bgw_define("pg_slotctl archive check", "slotctl_archive_check_main");
	memcpy(worker.bgw_extra, &order, sizeof(order));
	caller = MemoryContextSwitchTo(TopMemoryContext);
	if (RegisterDynamicBackgroundWorker(&worker, &running))
		started_at = now;
	else
		running = NULL;
	MemoryContextSwitchTo(caller);
}

/* The worker's entry point. */
void
slotctl_archive_check_main(Datum argument)
{
	const char *remedy = "Correct slotctl.restore_command.";
	const char *problem;
	CheckOrder	order;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	memcpy(&order, MyBgworkerEntry->bgw_extra, sizeof(order));
	if (!wal_archive_is_enabled())
		return;

	problem = wal_archive_check(order.newest, FETCH_TIMEOUT_MS);
	if (problem == NULL && !XLogRecPtrIsInvalid(order.oldest))
	{
		remedy = "Keep the archive longer, or lower slotctl.history_retention.";
		problem = wal_archive_check(order.oldest, FETCH_TIMEOUT_MS);
	}

	if (worker_requests_set_archive_problem(problem != NULL ? psprintf("%s %s", remedy, problem) : NULL))
		ereport(WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("history is stalled: WAL that it needs cannot be read from the archive"),
				errdetail_internal("%s", problem),
				errhint("%s", remedy));
}
