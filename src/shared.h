/*
 * shared.h
 *	  What the launcher, its workers and ordinary backends tell each other.
 */
#ifndef SLOTCTL_SHARED_H
#define SLOTCTL_SHARED_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

#define PROBLEM_SIZE 512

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
	char		problem[PROBLEM_SIZE];	/* why it did not succeed */
} RoundResult;

/* What has been asked of the launcher for one database. */
typedef struct RoundRequest
{
	Oid			database;
	uint64		ticket;
	bool		mark;
} RoundRequest;

extern void shared_install(void);
extern bool shared_is_available(void);

extern void shared_set_launcher(bool running);
extern bool shared_launcher_is_running(void);
extern List *shared_take_requests(void);
extern void shared_publish(Oid database, uint64 ticket, const RoundResult *result);
extern void shared_forget(Oid database);
extern RoundResult *shared_seat(int seat);

extern void shared_ask_for_round(void);
extern RoundResult shared_run_round(bool mark);
extern bool shared_last_round(Oid database, RoundResult *result);

extern void shared_count_own_transaction(void);
extern uint64 shared_others_activity(void);

extern void shared_end_takeover(void);
extern bool shared_takeover_is_pending(void);
extern void shared_wait_for_takeover(void);

extern void shared_clear_slot_problems(void);
extern void shared_set_slot_problem(const char *slot_name, const char *problem);
extern char *shared_slot_problem(const char *slot_name);


#endif							/* SLOTCTL_SHARED_H */
