/*
 * worker_requests.c
 *	  Asking the launcher for a cycle, and learning how it went.
 *
 * Each request gets a ticket, and is answered by the first cycle that began
 * after the launcher had seen it.  One cycle thus answers many requests.
 */
#include "postgres.h"

#include "pgstat.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/pause.h"
#include "history/worker_requests.h"

#define CYCLE_TIMEOUT_MS 30000
#define POLL_MS 100

typedef struct DatabaseEntry
{
	Oid			database;		/* invalid if the entry is free */
	uint64		requested;		/* the latest ticket given out, */
	uint64		taken;			/* seen by the launcher, */
	uint64		served;			/* and answered */
	bool		mark;			/* does a request not yet taken want one? */
	XLogRecPtr	mark_lsn;		/* of the latest cycle that wrote one */
	CycleResult result;
} DatabaseEntry;

typedef struct Requests
{
	ConditionVariable changed;
	Latch	   *launcher;
	uint64		last_ticket;
	char		archive_problem[PROBLEM_SIZE];	/* or empty */
	CycleResult results[MAX_CYCLES];	/* each written by one worker, with no
										 * lock */
	DatabaseEntry databases[FLEXIBLE_ARRAY_MEMBER];
} Requests;

static Requests *shared = NULL;
static LWLock *lock;

static Size
area_size(void)
{
	return offsetof(Requests, databases) + shmem_entry_count() * sizeof(DatabaseEntry);
}

static void
attach_area(void *memory, LWLock *area_lock, bool is_new)
{
	shared = memory;
	lock = area_lock;
	if (is_new)
		ConditionVariableInit(&shared->changed);
}

const ShmemArea worker_requests_area = {"pg_slotctl requests", area_size, attach_area};

/* Given that the library is preloaded, does this server run a launcher? */
bool
worker_requests_can_be_served(void)
{
	return wal_level >= WAL_LEVEL_LOGICAL && max_replication_slots > 0 && !IsBinaryUpgrade;
}

/*
 * Returns the database's entry, or NULL.  With "make", a missing entry is
 * made, unless all are taken by databases with history.  The caller holds the
 * lock.
 */
static DatabaseEntry *
find_entry(Oid database, bool make)
{
	DatabaseEntry *spare = NULL;

	for (int i = 0; i < shmem_entry_count(); i++)
	{
		DatabaseEntry *entry = &shared->databases[i];

		if (entry->database == database)
			return entry;
		if (!OidIsValid(entry->database) ||
			(spare == NULL && !entry->result.enabled && entry->served == entry->requested))
			spare = entry;
	}
	if (!make || spare == NULL)
		return NULL;
	*spare = (DatabaseEntry) {.database = database};
	return spare;
}

/* The launcher calls this when it starts and when it exits. */
void
worker_requests_set_launcher(bool running)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	shared->launcher = running ? MyLatch : NULL;

	/* Repeat the requests that the previous launcher took and did not answer. */
	for (int i = 0; i < shmem_entry_count(); i++)
	{
		shared->databases[i].mark |= shared->databases[i].taken > shared->databases[i].served;
		shared->databases[i].taken = shared->databases[i].served;
	}
	LWLockRelease(lock);
}

/* Is a launcher running?  Also safe to call if the library is not preloaded. */
bool
worker_requests_launcher_is_running(void)
{
	return shared != NULL && shared->launcher != NULL;
}

/* Wakes the launcher, if one is running.  The library must be preloaded. */
void
worker_requests_wake_launcher(void)
{
	LWLockAcquire(lock, LW_SHARED);
	if (shared->launcher != NULL)
		SetLatch(shared->launcher);
	LWLockRelease(lock);
}

/*
 * For the launcher: returns the requests that it has not seen yet, as a list
 * of CycleRequest.
 */
List *
worker_requests_take(void)
{
	List	   *requests = NIL;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int i = 0; i < shmem_entry_count(); i++)
	{
		DatabaseEntry *entry = &shared->databases[i];
		CycleRequest *request;

		if (entry->taken == entry->requested)
			continue;
		request = palloc(sizeof(CycleRequest));
		*request = (CycleRequest) {entry->database, entry->requested, entry->mark};
		requests = lappend(requests, request);
		entry->taken = entry->requested;
		entry->mark = false;
	}
	LWLockRelease(lock);
	return requests;
}

/*
 * For the launcher: makes a cycle's result known, and answers the requests up
 * to the ticket.  The cycle must have begun after that ticket was taken.
 */
void
worker_requests_publish(Oid database, uint64 ticket, const CycleResult *result)
{
	DatabaseEntry *entry;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	entry = find_entry(database, true);
	if (entry != NULL)
	{
		entry->result = *result;
		entry->served = Max(entry->served, Min(ticket, entry->requested));
		if (!result->enabled || !XLogRecPtrIsInvalid(result->mark_lsn))
			entry->mark_lsn = result->mark_lsn;
	}
	LWLockRelease(lock);
	ConditionVariableBroadcast(&shared->changed);
}

/* For the launcher: frees the entry of a database that has been dropped. */
void
worker_requests_forget(Oid database)
{
	DatabaseEntry *entry;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	entry = find_entry(database, false);
	if (entry != NULL)
		*entry = (DatabaseEntry) {0};
	LWLockRelease(lock);
}

/*
 * Returns the place, one of MAX_CYCLES, where a worker leaves its result.  The
 * launcher reads it once the worker has exited.
 */
CycleResult *
worker_requests_result(int index)
{
	return &shared->results[index];
}

/*
 * Requests a cycle in this database.  Returns a ticket, or 0 if there is no
 * room.
 */
static uint64
ask(bool mark)
{
	DatabaseEntry *entry;
	uint64		ticket = 0;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	entry = find_entry(MyDatabaseId, true);
	if (entry != NULL)
	{
		ticket = entry->requested = ++shared->last_ticket;
		entry->mark |= mark;
	}
	LWLockRelease(lock);
	worker_requests_wake_launcher();
	return ticket;
}

/* Requests a cycle in this database, without waiting for it.  Cannot fail. */
void
worker_requests_ask_for_cycle(void)
{
	if (shared != NULL)
		(void) ask(false);
}

static bool
read_result(Oid database, uint64 ticket, CycleResult *result)
{
	const DatabaseEntry *entry;
	bool		served;

	LWLockAcquire(lock, LW_SHARED);
	entry = find_entry(database, false);
	served = entry != NULL && entry->served >= ticket;
	if (served)
	{
		*result = entry->result;
		result->mark_lsn = entry->mark_lsn;
	}
	LWLockRelease(lock);
	return served;
}

/*
 * Requests a cycle in this database, with a new mark if "mark" is set, and
 * waits for its result.  After a timeout, the result is a failure that says
 * so.  The library must be preloaded.
 */
CycleResult
worker_requests_run_cycle(bool mark)
{
	TimestampTz deadline = pause_deadline(CYCLE_TIMEOUT_MS);
	CycleResult result = {.problem = "The pg_slotctl launcher did not answer. It needs one of max_worker_processes for itself."};
	uint64		ticket = ask(mark);

	while (ticket != 0 && !read_result(MyDatabaseId, ticket, &result) && GetCurrentTimestamp() < deadline)
		(void) ConditionVariableTimedSleep(&shared->changed, POLL_MS, pause_wait_event(PAUSE_WORKER));
	ConditionVariableCancelSleep();
	return result;
}

/*
 * Gets the result of the database's latest cycle, or returns false if none is
 * known.
 */
bool
worker_requests_last_cycle(Oid database, CycleResult *result)
{
	return shared != NULL && read_result(database, 0, result);
}

/*
 * Returns the sentences that tell why history is stalled in the database, or
 * NULL if it is not.
 */
char *
worker_requests_last_problem(Oid database)
{
	CycleResult result;

	if (!worker_requests_last_cycle(database, &result) || !result.is_stalled)
		return NULL;
	return pstrdup(result.problem);
}

/*
 * Records why the archive cannot be read, or with NULL that it can.  Returns
 * true if that is a problem where there was none before.
 */
bool
worker_requests_set_archive_problem(const char *problem)
{
	bool		is_new;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	is_new = problem != NULL && shared->archive_problem[0] == '\0';
	strlcpy(shared->archive_problem, problem != NULL ? problem : "", PROBLEM_SIZE);
	LWLockRelease(lock);
	return is_new;
}

/* Returns the sentences that tell why the last check of the archive failed, or NULL. */
char *
worker_requests_archive_problem(void)
{
	char		problem[PROBLEM_SIZE];

	if (shared == NULL)
		return NULL;
	LWLockAcquire(lock, LW_SHARED);
	memcpy(problem, shared->archive_problem, PROBLEM_SIZE);
	LWLockRelease(lock);
	return problem[0] != '\0' ? pstrdup(problem) : NULL;
}
