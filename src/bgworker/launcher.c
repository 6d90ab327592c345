/*
 * launcher.c
 *	  The process that starts the cycles of all databases.
 *
 * It is connected to no database and looks only at shared memory, so its
 * frequent wake-ups, the ticks, cost next to nothing.  This file has its loop
 * and its list of databases; db_schedule.c decides when each gets a cycle.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "postmaster/interrupt.h"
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
#include "bgworker/db_schedule.h"
#include "bgworker/keeper_watch.h"
#include "bgworker/launcher.h"
#include "bgworker/standby_wakeup.h"
#include "failover/slot_problems.h"
#include "history/keeper.h"
#include "history/worker_requests.h"
#include "slot/slot_archive.h"

#define RESTART_SECONDS 1
#define TICK_MS 100

static List *databases = NIL;
static bool list_is_stale = true;
static Tick tick;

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

	if (find_database(oid) != NULL)
		catalog_churn_ignore_message();
	foreach(cell, databases)
	{
		Database   *database = lfirst(cell);

		if (tick.in_recovery && (database->oid == oid || !OidIsValid(oid)))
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
	 * Leave out a database that takes no connections: ours would fail, or get
	 * in the way of a copy.  But list one that has a keeper, which must still
	 * obey the limits.
	 */
	if ((database_is_half_dropped(row) || !row->datallowconn) && keeper_read(row->oid) == NULL)
		return;
	if (database == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		database = palloc0(sizeof(Database));
		database->oid = row->oid;
		database->due = database->result.succeeded = true;
		database->order_in_recovery = tick.in_recovery;
		databases = lappend(databases, database);
		MemoryContextSwitchTo(caller);
	}

	/* A move ends the window, and the next one begins with a mark. */
	if (database->result.enabled && database->tablespace != row->dattablespace)
		database->due = database->mark_requested = true;
	database->tablespace = row->dattablespace;
	database->name = row->datname;
	database->is_half_dropped = database_is_half_dropped(row);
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

/* Collects the cycles that have ended, and starts those that are due. */
static void
tend_databases(void)
{
	ListCell   *cell;

	foreach(cell, databases)
	{
		Database   *database = lfirst(cell);

		if (database->worker != NULL)
			db_schedule_collect(database, &tick);
		if (database->worker == NULL && !database->listed)
		{
			worker_requests_forget(database->oid);
			slot_problems_clear(database->oid);
			databases = foreach_delete_current(databases, cell);
			pfree(database);
		}
	}

	list_sort(databases, db_schedule_by_urgency);
	foreach(cell, databases)
		db_schedule_start(lfirst(cell), &tick);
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
	MemoryContext memory = AllocSetContextCreate(TopMemoryContext, "pg_slotctl launcher",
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
	tick.in_recovery = RecoveryInProgress();
	keeper_watch_start();

	for (;;)
	{
		bool		recovery_has_ended = !RecoveryInProgress();

		MemoryContextSwitchTo(memory);
		if (ConfigReloadPending)
			reload_settings();

		/* Wakeups from the last WAL replayed must still count as a standby's. */
		take_requests();
		tick.in_recovery = !recovery_has_ended;
		tick.now = GetCurrentTimestamp();
		slot_archive_advance_all();
		activity_take(&tick.activity);
		keeper_watch_tick();
		tick.release_lsn = catalog_churn_release_lsn();
		tend_databases();
		MemoryContextReset(memory);
		pause_for_latch(Min(TICK_MS, slotctl_mark_interval), PAUSE_LAUNCHER_MAIN);
	}
}
