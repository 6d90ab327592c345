/*
 * db_schedule.c
 *	  In the launcher: when a database gets a cycle.
 *
 * Every database gets one to find out whether it keeps history.  After that it
 * gets one when a backend asks or the primary has sent a wakeup.  If it keeps
 * history, it also gets one when a mark is due, a slot has changed, or the
 * window has to age.  A cycle that fails is repeated after a growing pause.
 */
#include "postgres.h"

#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "bgworker/db_schedule.h"
#include "bgworker/downtime.h"
#include "bgworker/keeper_watch.h"
#include "history/keeper.h"

#define MIN_RETRY_MS 250
#define MAX_RETRY_MS 4000
#define MIN_VISIT_MS 250
#define MAX_VISIT_MS 60000

/* Failures that go on for this long are reported; shorter ones pass by themselves. */
#define PATIENCE_MS 3000

/* After this long with no cycle, the window is given up to free catalog rows. */
#define BLOAT_PATIENCE_MS 30000

static bool result_is_in_use[MAX_CYCLES];

static bool
has_passed(const Tick *tick, TimestampTz since, int64 milliseconds)
{
	return tick->now < since || tick->now >= TimestampTzPlusMilliseconds(since, milliseconds);
}

/* Answers the requests.  Logs a problem that lasts, once however often it recurs. */
static void
report_result(Database *database, const Tick *tick, uint64 ticket, CycleResult *result)
{
	if (result->succeeded)
		database->failing_since = database->overdue_since = 0;
	else if (database->failing_since == 0)
		database->failing_since = database->waiting_since != 0 ? database->waiting_since : tick->now;
	result->is_stalled = !result->succeeded && has_passed(tick, database->failing_since, PATIENCE_MS);

	/* A mark that the keeper waits for is still owed after a failure. */
	if (!result->succeeded)
		result->needs_mark |= database->result.needs_mark;

	if (result->is_stalled && result->enabled && database->listed &&
		(!database->result.is_stalled || strcmp(result->problem, database->result.problem) != 0))
		ereport(WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("history is stalled in database \"%s\"", NameStr(database->name)),
				errdetail_internal("%s", result->problem));
	database->result = *result;
	worker_requests_publish(database->oid, ticket, result);
}

static CycleResult
failure(const Database *database, const char *problem)
{
	CycleResult result = {.enabled = database->result.enabled};

	strlcpy(result.problem, problem, sizeof(result.problem));
	return result;
}

/* Takes the result of the running cycle, if its worker has exited. */
void
db_schedule_collect(Database *database, const Tick *tick)
{
	CycleResult *result = worker_requests_result(database->order.result_index);
	pid_t		pid;

	if (GetBackgroundWorkerPid(database->worker, &pid) != BGWH_STOPPED)
		return;
	pfree(database->worker);
	database->worker = NULL;
	result_is_in_use[database->order.result_index] = false;

	if (!XLogRecPtrIsInvalid(result->mark_lsn))
	{
		database->marked_at = database->started_at;
		database->marked_activity = database->started_activity;
	}
	if (result->succeeded && !result->needs_mark)
		database->released_lsn = Max(database->released_lsn, database->order.release_lsn);
	database->retry_ms = result->succeeded ? 0 :
		Min(Max(2 * database->retry_ms, MIN_RETRY_MS), result->enabled ? MAX_RETRY_MS : MAX_VISIT_MS);
	report_result(database, tick, database->order_ticket, result);
}

/* Marks come closer together where the keeper may hold little. */
static uint64
mark_distance(void)
{
	return Min(mark_distance_bytes(), keeper_limit() / 8);
}

static bool
mark_is_due(const Database *database, const Tick *tick)
{
	TransactionId awaited = database->result.awaited_xmin;

	if (tick->in_recovery || !database->result.enabled)
		return false;
	return database->result.needs_mark ||
		tick->activity.written - database->marked_activity.written >= mark_distance() ||
		tick->activity.xids - database->marked_activity.xids >= keeper_xids_per_mark() ||
		(tick->activity.events > database->marked_activity.events &&
		 has_passed(tick, database->marked_at, slotctl_mark_interval)) ||
		(TransactionIdIsValid(awaited) &&
		 TransactionIdFollowsOrEquals(GetOldestActiveTransactionId(), awaited));
}

static bool
progress_is_due(const Database *database, const Tick *tick)
{
	return !tick->in_recovery && tick->activity.slot_progress > database->progress_seen &&
		has_passed(tick, database->progress_at, slotctl_mark_interval);
}

/* Often enough for the window to age, and for the server to see our slots in use. */
static int64
visit_interval(void)
{
	const char *idle_timeout = GetConfigOption("idle_replication_slot_timeout", true, false);
	int64		idle_seconds = idle_timeout != NULL ? strtol(idle_timeout, NULL, 10) : 0;
	int64		interval = Min((int64) slotctl_history_retention * 1000 / 4, MAX_VISIT_MS);

	if (idle_seconds > 0)
		interval = Min(interval, idle_seconds * 1000 / 4);
	return Max(interval, MIN_VISIT_MS);
}

/*
 * A new request, or a promotion, does not wait for the pause that follows a
 * failed cycle.
 */
static bool
cycle_is_due(const Database *database, const Tick *tick)
{
	if (database->ticket > database->order_ticket || database->order_in_recovery != tick->in_recovery)
		return database->due || database->result.enabled || !database->result.succeeded;
	if (database->result.is_stalled && keeper_read(database->oid) == NULL && keeper_lack_of_slot() != NULL)
		return has_passed(tick, database->started_at, MAX_VISIT_MS);
	if (!database->result.succeeded)
		return has_passed(tick, database->started_at, database->retry_ms) ||
			(database->result.enabled && tick->activity.slot_changes > database->started_activity.slot_changes);
	if (database->due)
		return true;
	return database->result.enabled &&
		(mark_is_due(database, tick) || progress_is_due(database, tick) ||
		 (!tick->in_recovery && tick->release_lsn > database->released_lsn) ||
		 tick->activity.slot_changes > database->started_activity.slot_changes ||
		 (tick->in_recovery && tick->activity.written - database->started_activity.written >= 2 * mark_distance()) ||
		 has_passed(tick, database->started_at, visit_interval()));
}

/* False if it has to wait for a free worker. */
static bool
start_cycle(Database *database, const Tick *tick, int result_index)
{
	bool		progress = progress_is_due(database, tick);
	CycleOrder	order = {
		.database = database->oid,
		.result_index = result_index,
		.mark = database->mark_requested || mark_is_due(database, tick) ||
		database->order_in_recovery != tick->in_recovery,
		.active_lsn = progress ? tick->activity.active_lsn : InvalidXLogRecPtr,
		.retention_cutoff = downtime_retention_cutoff(),
		.release_lsn = tick->release_lsn,
		.was_enabled = database->result.enabled,
	};

	*worker_requests_result(result_index) = failure(database, "The worker exited before it was done. The server log may tell why.");
	database->worker = db_worker_start(&order);
	if (database->worker == NULL)
		return false;

	result_is_in_use[result_index] = true;
	database->order = order;
	database->order_ticket = database->ticket;
	database->order_in_recovery = tick->in_recovery;
	database->due = database->mark_requested = false;
	database->waiting_since = 0;
	database->started_at = tick->now;
	database->started_activity = tick->activity;
	if (progress || order.mark)
	{
		database->progress_at = tick->now;
		database->progress_seen = tick->activity.slot_progress;
	}
	return true;
}

/* The next tick tries again.  If that goes on, it counts as a failed cycle. */
static void
note_lack_of_worker(Database *database, const Tick *tick)
{
	if (database->waiting_since == 0)
		database->waiting_since = tick->now;
	if (has_passed(tick, database->waiting_since, PATIENCE_MS))
	{
		CycleResult result = failure(database, "No background worker is free. Raise max_worker_processes and restart.");

		report_result(database, tick, database->ticket, &result);
	}
}

static int
free_result_index(void)
{
	for (int result_index = 0; result_index < MAX_CYCLES; result_index++)
	{
		if (!result_is_in_use[result_index])
			return result_index;
	}
	return -1;
}

static bool
is_awaited(const Database *database)
{
	return database->ticket > database->order_ticket;
}

/* For list_sort(): databases in which a backend is waiting come first, then the longest unvisited. */
int
db_schedule_by_urgency(const ListCell *a, const ListCell *b)
{
	const Database *left = lfirst(a);
	const Database *right = lfirst(b);

	if (is_awaited(left) != is_awaited(right))
		return is_awaited(left) ? -1 : 1;
	return timestamp_cmp_internal(left->started_at, right->started_at);
}

/* A worker would fail to connect, or hang and keep others from starting. */
static bool
is_out_of_reach(const Database *database)
{
	return database->is_half_dropped || keeper_database_is_locked(database->oid);
}

/*
 * Starts a cycle if one is due and can run.  If the database has gone without
 * one for too long, makes its keeper let go of catalog rows from outside.
 */
void
db_schedule_start(Database *database, const Tick *tick)
{
	bool		waiting = database->worker == NULL && cycle_is_due(database, tick);

	if (waiting && database->overdue_since == 0)
		database->overdue_since = tick->now;

	if (waiting && free_result_index() >= 0 && !is_out_of_reach(database) &&
		!start_cycle(database, tick, free_result_index()))
		note_lack_of_worker(database, tick);
	if (database->overdue_since != 0 && has_passed(tick, database->overdue_since, PATIENCE_MS))
		keeper_watch_shed_catalog(database->oid, tick->release_lsn > database->released_lsn &&
								  has_passed(tick, database->overdue_since, BLOAT_PATIENCE_MS));
	if (database->worker == NULL && !waiting && !tick->in_recovery)
		database->order_in_recovery = false;
}
