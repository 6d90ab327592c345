/*
 * db_worker.c
 *	  The worker that runs one cycle in one database.
 *
 * The worker exits after each cycle, so that the database can be dropped or
 * used as a template.  It uses no SQL and evaluates no expression, and so runs
 * no code that a user can define.
 */
#include "postgres.h"

#include "access/xact.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/bgw.h"
#include "base/compat.h"
#include "bgworker/db_primary.h"
#include "bgworker/db_standby.h"
#include "bgworker/db_worker.h"
#include "bgworker/standby_wakeup.h"
#include "failover/slot_revive.h"
#include "history/history.h"
#include "history/keeper.h"
#include "history/store_cleanup.h"
#include "history/worker_requests.h"
#include "position/slot_move.h"
#include "wal/wal_archive.h"

StaticAssertDecl(sizeof(CycleOrder) <= BGW_EXTRALEN, "CycleOrder must fit in bgw_extra");

#define LOCK_TIMEOUT "1s"

/* These override whatever is set for the database or the cluster. */
static const char *const fixed_settings[][2] = {
	{"search_path", "pg_catalog"},
	{"synchronous_commit", "local"},
	{"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "off"},
	{"lock_timeout", LOCK_TIMEOUT},
	{"transaction_timeout", "0"},
};

/*
 * Starts a worker for the order.  Returns its handle, which is allocated in
 * TopMemoryContext, or NULL if no worker is free.
 */
BackgroundWorkerHandle *
db_worker_start(const CycleOrder *order)
{
	BackgroundWorker worker = bgw_define(BGW_TYPE_WORKER, "slotctl_worker_main");
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	BackgroundWorkerHandle *handle;

	snprintf(worker.bgw_name, BGW_MAXLEN, "pg_slotctl worker for database %u", order->database);
	memcpy(worker.bgw_extra, order, sizeof(CycleOrder));
	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
	{
		handle = NULL;
		bgw_ask_for_worker();
	}
	MemoryContextSwitchTo(caller);
	return handle;
}

static void
do_cycle(const CycleOrder *order, CycleResult *result)
{
	bool		in_recovery = RecoveryInProgress();

	StartTransactionCommand();
	if (!keeper_lock_database(MyDatabaseId))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("the database is being dropped or moved"));
	result->enabled = history_lock() && history_is_enabled();

	if (!result->enabled)
	{
		bool		was_kept = keeper_drop();

		db_standby_stop(in_recovery);
		if (!in_recovery && (was_kept || order->was_enabled))
			standby_wakeup_send();
	}
	else if (in_recovery)
		db_standby_cycle(result);
	else
	{
		db_standby_check_promotion();

		/*
		 * First so that standbys see no loss, then in case the keeper was
		 * lost too.
		 */
		slot_revive_all();
		db_primary_cycle(order, result);
		slot_revive_all();
	}
	slot_revive_limit_all();
	CommitTransactionCommand();
	store_vacuum_if_due();
}

/* The worker's entry point. */
void
slotctl_worker_main(Datum argument)
{
	CycleOrder	order;
	CycleResult *result;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	memcpy(&order, MyBgworkerEntry->bgw_extra, sizeof(order));
	result = worker_requests_result(order.result_index);

	/* The database may have been locked since the launcher looked. */
	bgw_set_option("lock_timeout", LOCK_TIMEOUT, PGC_S_OVERRIDE);
	BackgroundWorkerInitializeConnectionByOid(order.database, InvalidOid, BGWORKER_BYPASS_ALLOWCONN);
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		bgw_set_option(fixed_settings[i][0], fixed_settings[i][1], PGC_S_OVERRIDE);
	wal_archive_timeout_ms = UNATTENDED_FETCH_TIMEOUT_MS;

	/* An error is not logged here: the launcher reports it. */
	PG_TRY();
	{
		do_cycle(&order, result);
		result->succeeded = true;
		result->problem[0] = '\0';
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(TopMemoryContext);
		strlcpy(result->problem, error_as_sentences(CopyErrorData()), sizeof(result->problem));
		FlushErrorState();

		/* Before the abort gives up the lock on the database. */
		slot_move_release();
		AbortOutOfAnyTransaction();
	}
	PG_END_TRY();
}
