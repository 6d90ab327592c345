/*
 * worker_requests.h
 *	  Asking the launcher for a cycle, and learning how it went.
 */
#ifndef SLOTCTL_WORKER_REQUESTS_H
#define SLOTCTL_WORKER_REQUESTS_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

#include "base/shmem.h"

/* How many databases have a cycle at the same time. */
#define MAX_CYCLES 2

/* What a cycle found in a database. */
typedef struct CycleResult
{
	bool		succeeded;
	bool		is_stalled;		/* have cycles been failing for a while? */
	bool		enabled;		/* does the database keep history? */
	XLogRecPtr	mark_lsn;		/* of the mark that it wrote, if any */
	bool		needs_mark;		/* does the keeper wait for one more to move? */
	TransactionId awaited_xmin; /* as in Window */
	TransactionId horizon_xmin; /* on a standby, as from
								 * verify_standby_horizon() */
	char		problem[PROBLEM_SIZE];	/* why it did not succeed; else empty */
} CycleResult;

/* What has been asked of the launcher for one database. */
typedef struct CycleRequest
{
	Oid			database;
	uint64		ticket;
	bool		mark;
} CycleRequest;

extern const ShmemArea worker_requests_area;

extern bool worker_requests_can_be_served(void);
extern bool worker_requests_launcher_is_running(void);
extern void worker_requests_wake_launcher(void);

extern void worker_requests_set_launcher(bool running);
extern List *worker_requests_take(void);
extern void worker_requests_publish(Oid database, uint64 ticket, const CycleResult *result);
extern void worker_requests_forget(Oid database);
extern CycleResult *worker_requests_result(int index);

extern void worker_requests_ask_for_cycle(void);
extern CycleResult worker_requests_run_cycle(bool mark);
extern bool worker_requests_last_cycle(Oid database, CycleResult *result);
extern char *worker_requests_last_problem(Oid database);

extern bool worker_requests_set_archive_problem(const char *problem);
extern char *worker_requests_archive_problem(void);

#endif							/* SLOTCTL_WORKER_REQUESTS_H */
