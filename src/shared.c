/*
 * shared.c
 *	  What the launcher, its workers and ordinary backends tell each other.
 *
 * Nothing here decides whether a position is exact: it is requests and
 * explanations, and is lost in a restart without harm.  It exists only if the
 * library was preloaded.
 */
#include "postgres.h"

#include <unistd.h>

#include "pgstat.h"
#include "storage/condition_variable.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "pause.h"
#include "shared.h"
#include "slot_array.h"
#include "slot_note.h"

/* Beyond one entry for each slot, room for those that could not get one. */
#define SPARE_ENTRIES 256

#define ROUND_TIMEOUT_MS 30000
#define TAKEOVER_TIMEOUT_MS 20000
#define POLL_MS 100

typedef struct DatabaseEntry
{
	Oid			database;		/* invalid if the entry is free */
	uint64		requested;		/* tickets */
	uint64		taken;
	uint64		served;
	bool		mark;
	XLogRecPtr	mark_lsn;		/* of the latest round that wrote one */
	RoundResult result;
} DatabaseEntry;

typedef struct SlotEntry
{
	Oid			database;		/* invalid if the entry is free */
	NameData	name;
	char		problem[PROBLEM_SIZE];
} SlotEntry;

typedef struct SharedState
{
	LWLock	   *lock;			/* for all but the atomics and the seats */
	ConditionVariable changed;
	Latch	   *launcher;
	uint64		last_ticket;
	pg_atomic_uint64 own_transactions;

	bool		takeover_pending;
	TimestampTz takeover_deadline;

	RoundResult seats[MAX_ROUNDS];	/* each written by one worker */
	SlotEntry  *slots;
	DatabaseEntry databases[FLEXIBLE_ARRAY_MEMBER];
} SharedState;

static SharedState *shared = NULL;
static void (*next_request_hook) (void);
static shmem_startup_hook_type next_startup_hook;

static int
entry_count(void)
{
	return max_replication_slots + SPARE_ENTRIES;
}

static Size
shared_size(void)
{
	return offsetof(SharedState, databases) + entry_count() * (sizeof(DatabaseEntry) + sizeof(SlotEntry));
}

static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(shared_size());
	RequestNamedLWLockTranche("pg_slotctl", 1);
}

/* Will this start-up end in a promotion, or did the last one not finish its own? */
static bool
may_have_copies(void)
{
	bool		found = access(STANDBY_SIGNAL_FILE, F_OK) == 0 || access(RECOVERY_SIGNAL_FILE, F_OK) == 0;
	DIR		   *slots = AllocateDir("pg_replslot");
	const struct dirent *slot;

	while (!found && (slot = ReadDirExtended(slots, "pg_replslot", LOG)) != NULL)
	{
		if (slot->d_name[strspn(slot->d_name, SLOT_NAME_CHARACTERS)] == '\0' &&
			strncmp(slot->d_name, OWN_SLOT_PREFIX, strlen(OWN_SLOT_PREFIX)) == 0)
			found = slot_note_read(slot->d_name).role == SLOT_COPY;
	}
	(void) FreeDir(slots);
	return found;
}

static void
attach_memory(void)
{
	bool		found;

	if (next_startup_hook != NULL)
		next_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct("pg_slotctl", shared_size(), &found);
	if (!found)
	{
		memset(shared, 0, shared_size());
		shared->lock = &GetNamedLWLockTranche("pg_slotctl")->lock;
		shared->slots = (SlotEntry *) &shared->databases[entry_count()];
		ConditionVariableInit(&shared->changed);
		pg_atomic_init_u64(&shared->own_transactions, 0);
		shared->takeover_pending = wal_level >= WAL_LEVEL_LOGICAL && max_replication_slots > 0 &&
			!IsBinaryUpgrade && may_have_copies();
	}
	LWLockRelease(AddinShmemInitLock);
}

void
shared_install(void)
{
	on_shmem_request(request_memory, &next_request_hook);
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

/* Was the library preloaded? */
bool
shared_is_available(void)
{
	return shared != NULL;
}

/*
 * The database's entry.  With "make", NULL means that all are taken by
 * databases with history.  The caller holds the lock.
 */
static DatabaseEntry *
find_entry(Oid database, bool make)
{
	DatabaseEntry *spare = NULL;

	for (int i = 0; i < entry_count(); i++)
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

void
shared_set_launcher(bool running)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	shared->launcher = running ? MyLatch : NULL;

	/* What the last launcher had taken on and not served is asked again. */
	for (int i = 0; i < entry_count(); i++)
	{
		shared->databases[i].mark |= shared->databases[i].taken > shared->databases[i].served;
		shared->databases[i].taken = shared->databases[i].served;
	}
	LWLockRelease(shared->lock);
}

bool
shared_launcher_is_running(void)
{
	return shared != NULL && shared->launcher != NULL;
}

/* For the launcher: a list of the RoundRequest that it has not seen yet. */
List *
shared_take_requests(void)
{
	List	   *requests = NIL;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < entry_count(); i++)
	{
		DatabaseEntry *entry = &shared->databases[i];
		RoundRequest *request;

		if (entry->taken == entry->requested)
			continue;
		request = palloc(sizeof(RoundRequest));
		*request = (RoundRequest) {entry->database, entry->requested, entry->mark};
		requests = lappend(requests, request);
		entry->taken = entry->requested;
		entry->mark = false;
	}
	LWLockRelease(shared->lock);
	return requests;
}

/* For the launcher: a round that began after the ticket was taken has ended. */
void
shared_publish(Oid database, uint64 ticket, const RoundResult *result)
{
	DatabaseEntry *entry;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	entry = find_entry(database, true);
	if (entry != NULL)
	{
		entry->result = *result;
		entry->served = Max(entry->served, Min(ticket, entry->requested));
		if (!result->enabled || !XLogRecPtrIsInvalid(result->mark_lsn))
			entry->mark_lsn = result->mark_lsn;
	}
	LWLockRelease(shared->lock);
	ConditionVariableBroadcast(&shared->changed);
}

/* The caller holds the lock. */
static void
clear_slot_problems(Oid database)
{
	for (int i = 0; i < entry_count(); i++)
	{
		if (shared->slots[i].database == database)
			shared->slots[i].database = InvalidOid;
	}
}

/* For the launcher: the database has been dropped. */
void
shared_forget(Oid database)
{
	DatabaseEntry *entry;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	entry = find_entry(database, false);
	if (entry != NULL)
		*entry = (DatabaseEntry) {0};
	clear_slot_problems(database);
	LWLockRelease(shared->lock);
}

/* Where a worker leaves its result, for the launcher to read once it has exited. */
RoundResult *
shared_seat(int seat)
{
	return &shared->seats[seat];
}

/* Returns the ticket, or 0 if there is no room. */
static uint64
ask(bool mark)
{
	DatabaseEntry *entry;
	uint64		ticket = 0;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	entry = find_entry(MyDatabaseId, true);
	if (entry != NULL)
	{
		ticket = entry->requested = ++shared->last_ticket;
		entry->mark |= mark;
	}
	if (shared->launcher != NULL)
		SetLatch(shared->launcher);
	LWLockRelease(shared->lock);
	return ticket;
}

/* Has the launcher look at this database soon.  Cannot fail. */
void
shared_ask_for_round(void)
{
	if (shared != NULL)
		(void) ask(false);
}

static bool
read_result(Oid database, uint64 ticket, RoundResult *result)
{
	const DatabaseEntry *entry;
	bool		served;

	LWLockAcquire(shared->lock, LW_SHARED);
	entry = find_entry(database, false);
	served = entry != NULL && entry->served >= ticket;
	if (served)
	{
		*result = entry->result;
		result->mark_lsn = entry->mark_lsn;
	}
	LWLockRelease(shared->lock);
	return served;
}

/* Waits for a round in this database that begins after now. */
RoundResult
shared_run_round(bool mark)
{
	TimestampTz deadline = pause_deadline(ROUND_TIMEOUT_MS);
	RoundResult result = {.problem = "The pg_slotctl launcher did not answer. It needs one of max_worker_processes for itself."};
	uint64		ticket = ask(mark);

	while (ticket != 0 && !read_result(MyDatabaseId, ticket, &result) && GetCurrentTimestamp() < deadline)
		(void) ConditionVariableTimedSleep(&shared->changed, POLL_MS, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
	return result;
}

/* False if nothing is known about the database. */
bool
shared_last_round(Oid database, RoundResult *result)
{
	return shared != NULL && read_result(database, 0, result);
}

/* For a worker, before it takes a transaction ID. */
void
shared_count_own_transaction(void)
{
	(void) pg_atomic_fetch_add_u64(&shared->own_transactions, 1);
}

/*
 * A number that grows whenever a transaction that is not a worker's takes an
 * ID or ends.  While a worker has one open, it is a little too low.
 */
uint64
shared_others_activity(void)
{
	uint64		events = U64FromFullTransactionId(ReadNextFullTransactionId());

	LWLockAcquire(ProcArrayLock, LW_SHARED);
	events += TransamVariables->xactCompletionCount;
	LWLockRelease(ProcArrayLock);
	return events - 2 * pg_atomic_read_u64(&shared->own_transactions);
}

/* Is this a standby, or a promoted one whose slots have not all been checked? */
bool
shared_takeover_is_pending(void)
{
	return shared != NULL && shared->takeover_pending;
}

void
shared_end_takeover(void)
{
	shared->takeover_pending = false;
	ConditionVariableBroadcast(&shared->changed);
}

/*
 * Just after a promotion, waits until the slots have been checked.  A server
 * whose workers cannot run must not stay closed, so the wait has an end.
 */
void
shared_wait_for_takeover(void)
{
	TimestampTz deadline;

	if (!shared_takeover_is_pending() || RecoveryInProgress())
		return;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (shared->takeover_deadline == 0)
		shared->takeover_deadline = pause_deadline(TAKEOVER_TIMEOUT_MS);
	deadline = shared->takeover_deadline;
	if (shared->launcher != NULL)
		SetLatch(shared->launcher);
	LWLockRelease(shared->lock);

	while (shared->takeover_pending && GetCurrentTimestamp() < deadline)
		(void) ConditionVariableTimedSleep(&shared->changed, POLL_MS, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
}

/* Forgets why this database's slots could not be copied. */
void
shared_clear_slot_problems(void)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	clear_slot_problems(MyDatabaseId);
	LWLockRelease(shared->lock);
}

void
shared_set_slot_problem(const char *slot_name, const char *problem)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < entry_count(); i++)
	{
		SlotEntry  *entry = &shared->slots[i];

		if (OidIsValid(entry->database))
			continue;
		entry->database = MyDatabaseId;
		namestrcpy(&entry->name, slot_name);
		strlcpy(entry->problem, problem, sizeof(entry->problem));
		break;
	}
	LWLockRelease(shared->lock);
}

/* Why the last round could not copy the slot; NULL if it did not say. */
char *
shared_slot_problem(const char *slot_name)
{
	char	   *problem = NULL;

	if (shared == NULL)
		return NULL;
	LWLockAcquire(shared->lock, LW_SHARED);
	for (int i = 0; i < entry_count() && problem == NULL; i++)
	{
		const SlotEntry *entry = &shared->slots[i];

		if (OidIsValid(entry->database) && strcmp(NameStr(entry->name), slot_name) == 0)
			problem = pstrdup(entry->problem);
	}
	LWLockRelease(shared->lock);
	return problem;
}
