/*
 * bgw.c
 *	  What all our background workers have in common.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/bgw.h"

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
