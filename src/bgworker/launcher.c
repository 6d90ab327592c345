/*
 * launcher.c
 *	  The process that decides when each database gets a cycle.
 *
 * It is connected to no database and looks only at shared memory, so its
 * frequent wake-ups cost next to nothing.  Every database gets one cycle to
 * find out whether it keeps history.  After that it gets one when a backend
 * asks, when the primary has sent a wakeup, and if it does keep history, when a mark is
 * due or a slot has changed.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "postmaster/interrupt.h"
#include "storage/procarray.h"
#include "tcop/tcopprot.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/bgw.h"
#include "base/compat.h"
#include "base/pause.h"
#include "base/settings.h"
#include "bgworker/activity.h"
#include "bgworker/archive_check.h"
#include "bgworker/catalog_churn.h"
#include "bgworker/db_worker.h"
#include "bgworker/downtime.h"
#include "bgworker/keeper_watch.h"
#include "bgworker/launcher.h"
#include "bgworker/standby_wakeup.h"
#include "failover/slot_sync.h"
#include "history/keeper.h"
#include "history/worker_requests.h"
#include "slot/slot_archive.h"

#define RESTART_SECONDS 1
#define TICK_MS 100
#define MIN_RETRY_MS 250
#define MAX_RETRY_MS 4000
#define MIN_VISIT_MS 250
#define MAX_VISIT_MS 60000

/* Failures that go on for this long are reported; shorter ones pass by themselves. */
#define PATIENCE_MS 3000

/* After this long with no cycle, the window is given up to free catalog rows. */
#define BLOAT_PATIENCE_MS 30000

typedef struct Database
{
	Oid			oid;
	NameData	name;
	Oid			tablespace;
	bool		listed;			/* seen in the latest scan of pg_database */

	bool		due;			/* a cycle is needed, whatever the activity */
	bool		mark_requested;
	uint64		ticket;			/* of the latest request */
	TimestampTz overdue_since;	/* no cycle has succeeded since one was due */
	TimestampTz failing_since;	/* each cycle since then has failed */
	TimestampTz waiting_since;	/* for a free worker.  Each is 0 if not so. */
	XLogRecPtr	released_lsn;	/* the latest release_lsn that was obeyed */

	BackgroundWorkerHandle *worker; /* NULL between cycles */
	CycleOrder	order;
	uint64		order_ticket;
	bool		order_in_recovery;
	TimestampTz started_at;		/* of the latest cycle */
	Activity	started_activity;
	TimestampTz marked_at;		/* start of the latest cycle that wrote a mark */
	Activity	marked_activity;
	TimestampTz progress_at;	/* when slots' progress was last looked at */
	uint64		progress_seen;
	int64		retry_ms;		/* doubles while cycles keep failing */
	CycleResult result;
} Database;

static List *databases = NIL;
static bool list_is_stale = true;
static bool result_is_in_use[MAX_CYCLES];
static Activity activity;
static XLogRecPtr release_lsn;
static bool in_recovery;
static TimestampTz now;

/* Registers the launcher.  To be called while preloading. */
void
launcher_install(void)
{
	BackgroundWorker worker = bgw_define("pg_slotctl launcher", "slotctl_launcher_main");

	worker.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&worker);
}

static Database *
find_database(Oid oid)
{
	ListCell   *cell;

	foreach(cell, databases)
	{
		if (((Database *) lfirst(cell))->oid == oid)
			return lfirst(cell);
	}
	return NULL;
}

static void
on_standby_wakeup(Oid oid)
{
	ListCell   *cell;

	foreach(cell, databases)
	{
		Database   *database = lfirst(cell);

		if (in_recovery && (database->oid == oid || !OidIsValid(oid)))
			database->due = true;
	}
}

static void
on_database_change(Datum argument, int cache, uint32 hash)
{
	list_is_stale = true;
}

static void
list_database(Form_pg_database row)
{
	Database   *database = find_database(row->oid);

	/*
	 * Connecting to one that allows it to nobody could get in the way of a
	 * copy.
	 */
	if (database_is_half_dropped(row) || (!row->datallowconn && keeper_read(row->oid) == NULL))
		return;
	if (database == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		database = palloc0(sizeof(Database));
		database->oid = row->oid;
		database->due = database->result.succeeded = true;
		database->order_in_recovery = in_recovery;
		databases = lappend(databases, database);
		MemoryContextSwitchTo(caller);
	}

	/* A move ends the window, and the next one begins with a mark. */
	if (database->result.enabled && database->tablespace != row->dattablespace)
		database->due = database->mark_requested = true;
	database->tablespace = row->dattablespace;
	database->name = row->datname;
	database->listed = true;
}

static void
list_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	Relation	relation;
	SysScanDesc scan;
	HeapTuple	tuple;
	ListCell   *cell;

	list_is_stale = false;
	foreach(cell, databases)
		((Database *) lfirst(cell))->listed = false;

	StartTransactionCommand();
	relation = table_open(DatabaseRelationId, AccessShareLock);
	scan = systable_beginscan(relation, InvalidOid, false, NULL, 0, NULL);
	while ((tuple = systable_getnext(scan)) != NULL)
		list_database((Form_pg_database) GETSTRUCT(tuple));
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
}

static void
take_requests(void)
{
	List	   *requests = worker_requests_take();
	ListCell   *cell;

	/* After the requests, so that each one's database has been heard of. */
	AcceptInvalidationMessages();
	if (list_is_stale)
		list_databases();

	foreach(cell, requests)
	{
		const CycleRequest *request = lfirst(cell);
		Database   *database = find_database(request->database);

		if (database == NULL)
			continue;
		database->due = true;
		database->mark_requested |= request->mark;
		database->ticket = request->ticket;
	}
}

static bool
has_passed(TimestampTz since, int64 milliseconds)
{
	return now < since || now >= TimestampTzPlusMilliseconds(since, milliseconds);
}

/* Answers the requests.  Logs a problem that lasts, once however often it recurs. */
static void
report_result(Database *database, uint64 ticket, CycleResult *result)
{
	if (result->succeeded)
		database->failing_since = database->overdue_since = 0;
	else if (database->failing_since == 0)
		database->failing_since = database->waiting_since != 0 ? database->waiting_since : now;
	result->is_stalled = !result->succeeded && has_passed(database->failing_since, PATIENCE_MS);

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

/* Takes the result of the cycle, if its worker has exited. */
static void
collect_cycle(Database *database)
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
	report_result(database, database->order_ticket, result);
}

/* Marks come closer together where the keeper may hold little. */
static uint64
mark_distance(void)
{
	return Min(mark_distance_bytes(), keeper_limit() / 8);
}

static bool
mark_is_due(const Database *database)
{
	TransactionId awaited = database->result.awaited_xmin;

	if (in_recovery || !database->result.enabled)
		return false;
	return database->result.needs_mark ||
		activity.written - database->marked_activity.written >= mark_distance() ||
		activity.xids - database->marked_activity.xids >= keeper_xids_per_mark() ||
		(activity.events > database->marked_activity.events &&
		 has_passed(database->marked_at, slotctl_mark_interval)) ||
		(TransactionIdIsValid(awaited) &&
		 TransactionIdFollowsOrEquals(GetOldestActiveTransactionId(), awaited));
}

static bool
progress_is_due(const Database *database)
{
	return !in_recovery && activity.slot_progress > database->progress_seen &&
		has_passed(database->progress_at, slotctl_mark_interval);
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
cycle_is_due(const Database *database)
{
	if (database->ticket > database->order_ticket || database->order_in_recovery != in_recovery)
		return database->due || database->result.enabled || !database->result.succeeded;
	if (database->result.is_stalled && keeper_read(database->oid) == NULL && keeper_lack_of_slot() != NULL)
		return has_passed(database->started_at, MAX_VISIT_MS);
	if (!database->result.succeeded)
		return has_passed(database->started_at, database->retry_ms) ||
			(database->result.enabled && activity.slot_changes > database->started_activity.slot_changes);
	if (database->due)
		return true;
	return database->result.enabled &&
		(mark_is_due(database) || progress_is_due(database) ||
		 (!in_recovery && release_lsn > database->released_lsn) ||
		 activity.slot_changes > database->started_activity.slot_changes ||
		 (in_recovery && activity.written - database->started_activity.written >= 2 * mark_distance()) ||
		 has_passed(database->started_at, visit_interval()));
}

/* False if it has to wait for a free worker. */
static bool
start_cycle(Database *database, int result_index)
{
	bool		progress = progress_is_due(database);
	CycleOrder	order = {
		.database = database->oid,
		.result_index = result_index,
		.mark = database->mark_requested || mark_is_due(database) ||
		database->order_in_recovery != in_recovery,
		.active_lsn = progress ? activity.active_lsn : InvalidXLogRecPtr,
		.retention_cutoff = downtime_retention_cutoff(),
		.release_lsn = release_lsn,
		.was_enabled = database->result.enabled,
	};

	*worker_requests_result(result_index) = failure(database, "The worker exited before it was done. The server log may tell why.");
	database->worker = db_worker_start(&order);
	if (database->worker == NULL)
		return false;

	result_is_in_use[result_index] = true;
	database->order = order;
	database->order_ticket = database->ticket;
	database->order_in_recovery = in_recovery;
	database->due = database->mark_requested = false;
	database->waiting_since = 0;
	database->started_at = now;
	database->started_activity = activity;
	if (progress || order.mark)
	{
		database->progress_at = now;
		database->progress_seen = activity.slot_progress;
	}
	return true;
}

/* The next tick tries again.  If that goes on, it counts as a failed cycle. */
static void
note_lack_of_worker(Database *database)
{
	if (database->waiting_since == 0)
		database->waiting_since = now;
	if (has_passed(database->waiting_since, PATIENCE_MS))
	{
		CycleResult result = failure(database, "No background worker is free. Raise max_worker_processes and restart.");

		report_result(database, database->ticket, &result);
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

/* Databases in which a backend is waiting come first, then the longest unvisited. */
static int
by_urgency(const ListCell *a, const ListCell *b)
{
	const Database *left = lfirst(a);
	const Database *right = lfirst(b);

	if (is_awaited(left) != is_awaited(right))
		return is_awaited(left) ? -1 : 1;
	return timestamp_cmp_internal(left->started_at, right->started_at);
}

/* Collects the cycles that have ended, and starts those that are due. */
static void
tend_databases(void)
{
	ListCell   *cell;

	foreach(cell, databases)
	{
		Database   *database = lfirst(cell);

		if (database->worker != NULL)
			collect_cycle(database);
		if (database->worker == NULL && !database->listed)
		{
			worker_requests_forget(database->oid);
			slot_sync_problems_clear(database->oid);
			databases = foreach_delete_current(databases, cell);
			pfree(database);
		}
	}

	list_sort(databases, by_urgency);
	foreach(cell, databases)
	{
		Database   *database = lfirst(cell);
		bool		waiting = database->worker == NULL && cycle_is_due(database);

		if (waiting && database->overdue_since == 0)
			database->overdue_since = now;

		/* A worker would hang on connecting, and keep others from starting. */
		if (waiting && free_result_index() >= 0 && !keeper_database_is_locked(database->oid) &&
			!start_cycle(database, free_result_index()))
			note_lack_of_worker(database);
		if (database->overdue_since != 0 && has_passed(database->overdue_since, PATIENCE_MS))
			keeper_watch_shed_catalog(database->oid, release_lsn > database->released_lsn &&
									  has_passed(database->overdue_since, BLOAT_PATIENCE_MS));
		if (database->worker == NULL && !waiting && !in_recovery)
			database->order_in_recovery = false;
	}
}

static void
reload_settings(void)
{
	ListCell   *cell;

	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	archive_check_soon();
	foreach(cell, databases)
		((Database *) lfirst(cell))->due |= ((Database *) lfirst(cell))->result.enabled;
}

static void
on_exit_launcher(int code, Datum argument)
{
	LWLockReleaseAll();
	worker_requests_set_launcher(false);
	keeper_watch_stop();
}

/* The launcher's entry point. */
void
slotctl_launcher_main(Datum argument)
{
	MemoryContext tick = AllocSetContextCreate(TopMemoryContext, "pg_slotctl launcher",
											   ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	bgw_set_option("default_transaction_isolation", "read committed", PGC_S_OVERRIDE);

	before_shmem_exit(on_exit_launcher, (Datum) 0);
	worker_requests_set_launcher(true);
	standby_wakeup_listen(on_standby_wakeup);
	CacheRegisterSyscacheCallback(DATABASEOID, on_database_change, (Datum) 0);
	in_recovery = RecoveryInProgress();
	keeper_watch_start();

	for (;;)
	{
		bool		recovery_has_ended = !RecoveryInProgress();

		MemoryContextSwitchTo(tick);
		if (ConfigReloadPending)
			reload_settings();

		/* Wakeups from the last WAL replayed must still count as a standby's. */
		take_requests();
		in_recovery = !recovery_has_ended;
		now = GetCurrentTimestamp();
		slot_archive_advance_all();
		activity_take(&activity);
		keeper_watch_tick();
		release_lsn = catalog_churn_release_lsn();
		tend_databases();
		MemoryContextReset(tick);
		pause_for_latch(Min(TICK_MS, slotctl_mark_interval), PAUSE_LAUNCHER_MAIN);
	}
}
