/*
 * range_budget.c
 *	  How many of the server's workers and slots a range may take.
 *
 * Ordinary ranges leave free one worker for history and slot synchronization,
 * and one worker and one slot for an undo.  An undo is urgent: its first
 * decoder takes whatever is free.  No range takes a second decoder unless that
 * leaves room for another ordinary range, such as the other side of a join.
 *
 * A server can be so small that this would rule out every range.  So while no
 * decoder runs at all, one may borrow a worker.  It gives way as soon as that
 * is asked for with bgw_ask_for_worker().
 *
 * Nothing is stored: the budget is derived from what runs now, and so also
 * holds when the library is not preloaded.  Two leaders can count the same free
 * worker or slot, so each decoder counts again once it has both.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "replication/logicallauncher.h"

#include "base/bgw.h"
#include "base/shmem.h"
#include "range/range_budget.h"
#include "slot/slot_access.h"

#define WORKERS_FOR_UNDO 1
#define SLOTS_FOR_UNDO 1

#define RESTART_CAUTION "A restart can remove the range's WAL, unless history or wal_keep_size holds it."

static int
workers_free(void)
{
	/* The server's own launcher has its place, but does not run in recovery. */
	int			not_running = RecoveryInProgress() && max_logical_replication_workers > 0 ? 1 : 0;

	return max_worker_processes - bgw_count(NULL) - not_running;
}

/* How many more workers ordinary ranges may take; negative if they have too many. */
static int
spare_workers(void)
{
	int			for_history = shmem_is_available() && bgw_count(BGW_TYPE_WORKER) == 0 ? 1 : 0;

	return workers_free() - WORKERS_FOR_UNDO - for_history;
}

/* The same for slots. */
static int
spare_slots(void)
{
	return slots_free() - SLOTS_FOR_UNDO;
}

/* Decides how many of the wanted decoders a range may start now. */
RangeGrant
range_budget_grant(int wanted, bool is_urgent, bool may_borrow)
{
	RangePriority priority = is_urgent ? RANGE_URGENT : RANGE_ORDINARY;
	int			workers = spare_workers();
	int			slots = spare_slots();
	int			spare = Min(workers, slots);

	if (spare > 0)
		return (RangeGrant) {Max(1, Min(wanted, spare - 1)), priority};
	if (workers_free() <= 0)
		return (RangeGrant) {0, priority};
	if (is_urgent)
		return (RangeGrant) {slots_free() > 0 ? 1 : 0, priority};
	if (may_borrow && slots > 0 && bgw_count(BGW_TYPE_DECODER) == 0)
		return (RangeGrant) {1, RANGE_BORROWING};
	return (RangeGrant) {0, priority};
}

/* Would another ordinary range have to wait? */
bool
range_budget_is_used_up(void)
{
	return spare_workers() <= 0 || spare_slots() <= 0;
}

/* In a decoder that has just made its slot: has it taken what it should leave? */
bool
range_budget_is_exceeded(RangePriority priority)
{
	if (priority == RANGE_URGENT)
		return false;
	if (spare_slots() < 0)
		return true;
	return priority == RANGE_BORROWING ? bgw_count(BGW_TYPE_DECODER) > 1 : spare_workers() < 0;
}

/* Raises the error for a range that could not get a decoder. */
void
range_budget_refuse(bool is_urgent)
{
	if ((is_urgent ? slots_free() : spare_slots()) <= 0)
		ereport(ERROR,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not get a replication slot to decode the range"),
				slots_free() > 0 ?
				errdetail("The last free replication slot is kept for an undo or a rescue.") :
				errdetail("All replication slots are in use."),
				errhint("Try again, drop a slot, or raise max_replication_slots and restart. " RESTART_CAUTION));

	ereport(ERROR,
			errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("could not start a worker to decode the range"),
			is_urgent ? errdetail("All background workers are in use.") :
			errdetail("All background workers are in use, or kept for history and undo."),
			errhint("Try again, or raise max_worker_processes and restart. " RESTART_CAUTION));
}
