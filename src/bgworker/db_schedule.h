/*
 * db_schedule.h
 *	  In the launcher: when a database gets a cycle.
 */
#ifndef SLOTCTL_DB_SCHEDULE_H
#define SLOTCTL_DB_SCHEDULE_H

#include "nodes/pg_list.h"

#include "bgworker/activity.h"
#include "bgworker/db_worker.h"
#include "history/worker_requests.h"

/* What the launcher sees of the cluster at one wake-up. */
typedef struct Tick
{
	TimestampTz now;
	bool		in_recovery;
	Activity	activity;
	XLogRecPtr	release_lsn;	/* catalog rows that died before it must go */
} Tick;

/* What the launcher knows of a database and its cycles. */
typedef struct Database
{
	Oid			oid;
	NameData	name;
	Oid			tablespace;
	bool		is_half_dropped;	/* so nobody can connect to it */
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

extern void db_schedule_collect(Database *database, const Tick *tick);
extern void db_schedule_start(Database *database, const Tick *tick);
extern int	db_schedule_by_urgency(const ListCell *a, const ListCell *b);

#endif							/* SLOTCTL_DB_SCHEDULE_H */
