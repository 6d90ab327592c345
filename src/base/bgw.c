/*
 * bgw.c
 *	  What all our background workers have in common.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/proc.h"

#include "base/bgw.h"

volatile sig_atomic_t bgw_was_asked_for = false;

/*
 * A worker that runs the exported function once, may connect to a database,
 * and notifies the calling process, unless that is the postmaster.  Its name
 * is its type, until the caller gives it a better one.
 */
BackgroundWorker
bgw_define(const char *type, const char *function)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "pg_slotctl",
		.bgw_notify_pid = IsUnderPostmaster ? MyProcPid : 0,
	};

	strlcpy(worker.bgw_type, type, sizeof(worker.bgw_type));
	strlcpy(worker.bgw_name, type, sizeof(worker.bgw_name));
	strlcpy(worker.bgw_function_name, function, sizeof(worker.bgw_function_name));
	return worker;
}

/* Changes a setting for the rest of the process, if this server has it. */
void
bgw_set_option(const char *name, const char *value, GucSource source)
{
	if (GetConfigOption(name, true, false) != NULL)
		SetConfigOption(name, value, PGC_SUSET, source);
}

/* Is this process the worker that keeps a database's history? */
bool
bgw_is_database_worker(void)
{
	return MyBgworkerEntry != NULL && strcmp(MyBgworkerEntry->bgw_type, BGW_TYPE_WORKER) == 0;
}

/*
 * The process IDs of the running background workers of a type, or of all if it
 * is NULL.  The server does not show those that are registered but not running.
 */
static List *
running_workers(const char *type)
{
	List	   *pids = NIL;

	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		int			pid = ((volatile PGPROC *) &ProcGlobal->allProcs[i])->pid;
		const char *found = pid != 0 ? GetBackgroundWorkerTypeByPid(pid) : NULL;

		/*
		 * An unused PGPROC can still have an ID that has been given out
		 * again.
		 */
		if (found != NULL && (type == NULL || strcmp(found, type) == 0))
			pids = list_append_unique_int(pids, pid);
	}
	return pids;
}

/* How many background workers of a type are running; with NULL, of any type. */
int
bgw_count(const char *type)
{
	List	   *pids = running_workers(type);
	int			count = list_length(pids);

	list_free(pids);
	return count;
}

static void
on_request(SIGNAL_ARGS)
{
	int			saved_errno = errno;

	bgw_was_asked_for = true;
	SetLatch(MyLatch);
	errno = saved_errno;
}

/* In a decoder: has bgw_ask_for_worker() set bgw_was_asked_for. */
void
bgw_listen_for_requests(void)
{
	pqsignal(SIGUSR2, on_request);
}

/*
 * For history or an undo that finds no background worker free: asks a decoder
 * that has borrowed one to exit.  Does not wait.
 */
void
bgw_ask_for_worker(void)
{
	List	   *pids = running_workers(BGW_TYPE_DECODER);
	ListCell   *cell;

	foreach(cell, pids)
		(void) kill(lfirst_int(cell), SIGUSR2);
	list_free(pids);
}
