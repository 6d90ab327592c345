/*
 * promotion.c
 *	  Keeping consumers out after a promotion, until the copies have been checked.
 *
 * A takeover is pending from the start of the server, so that no connection
 * can slip in between the end of recovery and the launcher's hearing of it.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "pgstat.h"
#include "storage/condition_variable.h"
#include "storage/fd.h"
#include "utils/timestamp.h"

#include "base/pause.h"
#include "failover/promotion.h"
#include "history/worker_requests.h"
#include "slot/slot_access.h"
#include "slot/slot_meta.h"

#define TIMEOUT_MS 20000
#define POLL_MS 100

typedef struct PromotionCheck
{
	bool		pending;
	ConditionVariable ended;
	TimestampTz deadline;		/* under the lock; 0 until someone waits */
} PromotionCheck;

static PromotionCheck *promotion = NULL;
static LWLock *lock;

/* Will this start-up end in a promotion, or did the last one not finish its own? */
static bool
may_have_synced_slots(void)
{
	bool		found = access(STANDBY_SIGNAL_FILE, F_OK) == 0 || access(RECOVERY_SIGNAL_FILE, F_OK) == 0;
	DIR		   *slots = AllocateDir("pg_replslot");
	const struct dirent *slot;

	while (!found && (slot = ReadDirExtended(slots, "pg_replslot", LOG)) != NULL)
	{
		if (slot_name_is_valid(slot->d_name) && slot_name_is_reserved(slot->d_name))
			found = slot_meta_read(slot->d_name).role == SLOT_SYNCED;
	}
	(void) FreeDir(slots);
	return found;
}

static Size
area_size(void)
{
	return sizeof(PromotionCheck);
}

static void
attach_area(void *memory, LWLock *area_lock, bool is_new)
{
	promotion = memory;
	lock = area_lock;
	if (is_new)
	{
		promotion->pending = worker_requests_can_be_served() && may_have_synced_slots();
		ConditionVariableInit(&promotion->ended);
	}
}

const ShmemArea promotion_check_area = {"pg_slotctl takeover", area_size, attach_area};

/* Is this a standby, or a promoted one whose slots have not all been checked? */
bool
promotion_check_is_pending(void)
{
	return promotion != NULL && promotion->pending;
}

/* For the launcher: every database has had its first round as a primary. */
void
promotion_check_end(void)
{
	promotion->pending = false;
	ConditionVariableBroadcast(&promotion->ended);
}

/*
 * Just after a promotion, waits until the slots have been checked.  A server
 * whose workers cannot run must not stay closed, so the wait has an end.
 */
void
promotion_check_wait(void)
{
	TimestampTz deadline;

	if (!promotion_check_is_pending() || RecoveryInProgress())
		return;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	if (promotion->deadline == 0)
		promotion->deadline = pause_deadline(TIMEOUT_MS);
	deadline = promotion->deadline;
	LWLockRelease(lock);
	worker_requests_wake_launcher();

	while (promotion->pending && GetCurrentTimestamp() < deadline)
		(void) ConditionVariableTimedSleep(&promotion->ended, POLL_MS, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
}
