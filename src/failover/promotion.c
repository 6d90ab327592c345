/*
 * promotion.c
 *	  Keeping readers away from slots that a promotion has left unchecked.
 *
 * A standby can replay any amount of WAL while no worker looks at its synced
 * slots.  At its promotion, a slot may therefore need catalog rows that are
 * gone, be ahead of a slot that was moved back, or not exist yet.  The first
 * cycle in each database after the promotion repairs that.  We call it the
 * promotion check; see bgworker/db_standby.c.
 *
 * The check is "due" in a database until all its metadata has been rewritten, and
 * "pending" for a slot until the worker has passed that.  A slot without metadata
 * is never pending, unless the server has synchronized it.
 *
 * No reader gets at a slot before the check has passed it.  That holds because:
 *
 * - Whatever reads or moves a slot calls promotion_check_require() first.  For
 *   the server's own readers, see walsender/reader_checks.c.
 *
 * - Whether a database needs the check is read from its slots' metadata, which
 *   was written before the promotion.  So nobody has to notice the promotion in
 *   time, and a restart does not make us forget it.
 *
 * - A reader that runs out of patience gets an error.  It never goes ahead.
 *
 * The worker records its progress in shared memory, and only afterwards in the
 * metadata, so that a reader does not wait for a disk write for every other
 * slot.  If the server crashes in between, the check is repeated, which at
 * worst gives a consumer duplicates.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "pgstat.h"
#include "storage/condition_variable.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/pause.h"
#include "failover/promotion.h"
#include "history/worker_requests.h"
#include "slot/slot_access.h"
#include "slot/slot_meta.h"
#include "wal/timelines.h"

#define TIMEOUT_MS 10000
#define POLL_MS 100

/* A slot that has passed the check or, if the name is empty, a whole database. */
typedef struct Passed
{
	Oid			database;
	NameData	slot_name;
} Passed;

typedef struct PromotionCheck
{
	ConditionVariable progress;
	int			count;
	Passed		passed[FLEXIBLE_ARRAY_MEMBER];
} PromotionCheck;

static PromotionCheck *promotion = NULL;
static LWLock *lock;

/* Only a database with a slot is checked, so neither kind outnumbers the slots. */
static int
capacity(void)
{
	return 2 * max_replication_slots;
}

static Size
area_size(void)
{
	return offsetof(PromotionCheck, passed) + capacity() * sizeof(Passed);
}

static void
attach_area(void *memory, LWLock *area_lock, bool is_new)
{
	promotion = memory;
	lock = area_lock;
	if (is_new)
		ConditionVariableInit(&promotion->progress);
}

const ShmemArea promotion_check_area = {"pg_slotctl promotion check", area_size, attach_area};

/*
 * Does the metadata of this database's slots date from before a promotion?
 * Not for use in recovery.
 *
 * A former primary has no synced slot until a worker has visited it as a
 * standby.  Its keeper then shows that its last mark is on an older timeline.
 */
bool
promotion_check_is_due(void)
{
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		const ReplicationSlot *slot = lfirst(cell);
		const char *name = NameStr(slot->data.name);
		XLogRecPtr	as_of;

		if (slot->data.database != MyDatabaseId)
			continue;
		if (slot_meta_read(name).role == SLOT_SYNCED)
			return true;
		as_of = slot_is_keeper(slot) ? slot_meta_as_of(name) : InvalidXLogRecPtr;
		if (!XLogRecPtrIsInvalid(as_of) && as_of <= timeline_begin())
			return true;
	}
	return false;
}

/* Has the worker passed the slot, or this whole database?  NULL asks for the latter. */
bool
promotion_check_has_passed(const char *slot_name)
{
	bool		found = false;

	LWLockAcquire(lock, LW_SHARED);
	for (int i = 0; i < promotion->count && !found; i++)
	{
		const char *name = NameStr(promotion->passed[i].slot_name);

		found = promotion->passed[i].database == MyDatabaseId &&
			(name[0] == '\0' || (slot_name != NULL && strcmp(name, slot_name) == 0));
	}
	LWLockRelease(lock);
	return found;
}

/*
 * Lets readers at the slot or, with NULL, at all slots of this database.  The
 * check must not change them afterwards.
 */
void
promotion_check_pass(const char *slot_name)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int i = promotion->count - 1; slot_name == NULL && i >= 0; i--)
	{
		if (promotion->passed[i].database == MyDatabaseId)
			promotion->passed[i] = promotion->passed[--promotion->count];
	}

	/* Without an entry, readers go on waiting until the metadata is written. */
	if (promotion->count < capacity())
	{
		Passed	   *entry = &promotion->passed[promotion->count++];

		entry->database = MyDatabaseId;
		namestrcpy(&entry->slot_name, slot_name != NULL ? slot_name : "");
	}
	LWLockRelease(lock);
	ConditionVariableBroadcast(&promotion->progress);
}

static bool
dates_from_recovery(SlotMeta meta)
{
	return meta.role == SLOT_SYNCED || meta.role == SLOT_IMPORTED;
}

/*
 * Records in the metadata of a slot that has passed that it is the real one,
 * which no cycle may move or drop.
 *
 * The worker does this for every slot, and a reader for its own before it
 * changes the metadata in any other way.  The lock keeps the later of the two
 * from overwriting such a change.
 */
void
promotion_make_original(const char *slot_name)
{
	SlotMeta	meta;

	if (!dates_from_recovery(slot_meta_read(slot_name)))
		return;
	LWLockAcquire(lock, LW_EXCLUSIVE);
	meta = slot_meta_read(slot_name);
	if (dates_from_recovery(meta))
	{
		meta.role = SLOT_ORIGINAL;
		slot_meta_write(slot_name, meta);
	}
	LWLockRelease(lock);
}

/* Is it a slot that exists, and that the check has no business with? */
static bool
is_unrelated(const char *slot_name)
{
	const ReplicationSlot *slot = slot_read(slot_name);

	return slot != NULL && !slot_is_synced(slot) && slot_meta_read(slot_name).role == SLOT_UNKNOWN;
}

/*
 * Has this server been promoted, and the check yet to pass the slot?  A slot
 * that does not exist is pending too, since the check may create it.
 */
bool
promotion_check_is_pending(const char *slot_name)
{
	/* A process sees one promotion at most. */
	static bool is_over = false;

	if (is_over || promotion == NULL || RecoveryInProgress())
		return false;
	is_over = promotion_check_has_passed(NULL) || !promotion_check_is_due();
	return !is_over &&
		(slot_name == NULL || !(promotion_check_has_passed(slot_name) || is_unrelated(slot_name)));
}

/* Returns false if the check is still pending when the time is up. */
static bool
wait_for_check(const char *slot_name)
{
	TimestampTz deadline;
	bool		pending = promotion_check_is_pending(slot_name);

	if (!pending)
		return true;

	/* The launcher serves a database that has asked before the others. */
	worker_requests_ask_for_cycle();
	deadline = pause_deadline(TIMEOUT_MS);
	while (pending && GetCurrentTimestamp() < deadline)
	{
		(void) ConditionVariableTimedSleep(&promotion->progress, POLL_MS, pause_wait_event(PAUSE_PROMOTION_CHECK));
		pending = promotion_check_is_pending(slot_name);
	}
	ConditionVariableCancelSleep();
	return !pending;
}

/*
 * Waits a bounded time for the check of this whole database, and returns
 * whether or not it has ended.  For callers that read no slot, but would find
 * one missing or the keeper unusable meanwhile.
 */
void
promotion_check_wait(void)
{
	(void) wait_for_check(NULL);
}

/*
 * Returns once the slot may be read or moved, or raises an error after a
 * bounded wait.  If the check is pending, the slot must not be acquired, since
 * the worker needs it.  NULL stands for all slots of this database.
 */
void
promotion_check_require(const char *slot_name)
{
	if (!wait_for_check(slot_name))
	{
		const char *problem = worker_requests_last_problem(MyDatabaseId);

		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				slot_name != NULL ?
				errmsg("replication slot \"%s\" has not been checked since the promotion", slot_name) :
				errmsg("the replication slots of this database have not been checked since the promotion"),
				errdetail_internal("%s", problem != NULL ? problem : "The pg_slotctl worker has not got to it yet."),
				errhint("Try again. slotctl.history shows whether the worker is stalled."));
	}
	if (slot_name != NULL && promotion != NULL && !RecoveryInProgress() && slot_read(slot_name) != NULL)
		promotion_make_original(slot_name);
}
