/*
 * worker_requests.c
 *	  Asking the launcher for a round, and learning how it went.
 *
 * Each request gets a ticket, and is answered by the first round that began
 * after the launcher had seen it.  One round thus answers many requests.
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
	XLogRecPtr	mark_lsn;		/* of the latest round that wrote one */
	CycleResult result;
} DatabaseEntry;

typedef struct Requests
{
	ConditionVariable changed;
	Latch	   *launcher;
	uint64		last_ticket;
	CycleResult seats[MAX_CYCLES];	/* each written by one worker, with no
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

/* If the library is preloaded, does this server get a launcher? */
bool
worker_requests_can_be_served(void)
{
	return wal_level >= WAL_LEVEL_LOGICAL && max_replication_slots > 0 && !IsBinaryUpgrade;
}

/*
 * The database's entry.  With "make", NULL means that all are taken by
 * databases with history.  The caller holds the lock.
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

/* For the launcher, when it starts and when it exits. */
void
worker_requests_set_launcher(bool running)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	shared->launcher = running ? MyLatch : NULL;

	/* What the last launcher had taken on and not served is asked again. */
	for (int i = 0; i < shmem_entry_count(); i++)
	{
		shared->databases[i].mark |= shared->databases[i].taken > shared->databases[i].served;
		shared->databases[i].taken = shared->databases[i].served;
	}
	LWLockRelease(lock);
}

bool
worker_requests_launcher_is_running(void)
{
	return shared != NULL && shared->launcher != NULL;
}

void
worker_requests_wake_launcher(void)
{
	LWLockAcquire(lock, LW_SHARED);
	if (shared->launcher != NULL)
		SetLatch(shared->launcher);
	LWLockRelease(lock);
}

/* For the launcher: a list of the RoundRequest that it has not seen yet. */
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

/* For the launcher: a round that began after the ticket was taken has ended. */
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

/* For the launcher: the database has been dropped. */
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

/* Where a worker leaves its result, for the launcher to read once it has exited. */
CycleResult *
worker_requests_seat(int seat)
{
	return &shared->seats[seat];
}

/* Returns the ticket, or 0 if there is no room. */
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

/* Has the launcher look at this database soon.  Cannot fail. */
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

/* Waits for a round in this database that begins after now. */
CycleResult
worker_requests_run_cycle(bool mark)
{
	TimestampTz deadline = pause_deadline(CYCLE_TIMEOUT_MS);
	CycleResult result = {.problem = "The pg_slotctl launcher did not answer. It needs one of max_worker_processes for itself."};
	uint64		ticket = ask(mark);

	while (ticket != 0 && !read_result(MyDatabaseId, ticket, &result) && GetCurrentTimestamp() < deadline)
		(void) ConditionVariableTimedSleep(&shared->changed, POLL_MS, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
	return result;
}

/* False if nothing is known about the database. */
bool
worker_requests_last_cycle(Oid database, CycleResult *result)
{
	return shared != NULL && read_result(database, 0, result);
}

/* Why the database's last round failed; NULL if it did not. */
char *
worker_requests_last_problem(Oid database)
{
	CycleResult result;

	if (!worker_requests_last_cycle(database, &result) || result.problem[0] == '\0')
		return NULL;
	return pstrdup(result.problem);
}
