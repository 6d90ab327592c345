/*
 * worker_requests.h
 *	  Asking the launcher for a round, and learning how it went.
 */
#ifndef SLOTCTL_WORKER_REQUESTS_H
#define SLOTCTL_WORKER_REQUESTS_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

#include "base/shmem.h"

/* How many databases have a round at the same time. */
#define MAX_ROUNDS 2

/* What a round found in a database. */
typedef struct RoundResult
{
	bool		succeeded;
	bool		enabled;		/* does the database keep history? */
	bool		has_led;		/* it ran on a primary, and any takeover is
								 * done */
	XLogRecPtr	mark_lsn;		/* of the mark that it wrote, if any */
	TransactionId awaited_xmin; /* as in Window */
	TransactionId floor_xmin;	/* on a standby, as from proof_floor() */
	char		problem[PROBLEM_SIZE];	/* why it did not succeed; else empty */
} RoundResult;

/* What has been asked of the launcher for one database. */
typedef struct RoundRequest
{
	Oid			database;
	uint64		ticket;
	bool		mark;
} RoundRequest;

extern const SharedArea requests_area;

extern bool requests_can_be_served(void);
extern bool requests_launcher_is_running(void);
extern void requests_wake_launcher(void);

extern void requests_set_launcher(bool running);
extern List *requests_take(void);
extern void requests_publish(Oid database, uint64 ticket, const RoundResult *result);
extern void requests_forget(Oid database);
extern RoundResult *requests_seat(int seat);

extern void requests_ask_for_round(void);
extern RoundResult requests_run_round(bool mark);
extern bool requests_last_round(Oid database, RoundResult *result);
extern char *requests_last_problem(Oid database);

#endif							/* SLOTCTL_WORKER_REQUESTS_H */
