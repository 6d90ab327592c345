/*
 * slot_revive.c
 *	  Bringing back slots that lost their WAL, for as long as the window lasts.
 *
 * A slot that the server invalidates at max_slot_wal_keep_size keeps its
 * position.  If the window covers that, the keeper has held its catalog rows
 * all along, and the archive has its WAL.  So the primary's worker places it
 * there again, like any slot in the past; it usually becomes archive-backed.  A
 * consumer cannot trigger this, since the server refuses an invalidated slot
 * before it loads a plugin.  Slots invalidated for other causes are left alone.
 *
 * An archive-backed slot escapes max_slot_wal_keep_size, but holds catalog rows.
 * The window is its limit.  While that covers the slot, the slot lets go of the
 * rows that the keeper has let go of, and so obeys the same caps.  Once the window
 * has passed it, nobody could start to read it, and it is invalidated for good.
 * Synced slots follow, as for any slot.  A slot that was made on a standby holds
 * the primary's rows through feedback, so there the primary's horizon is the limit.
 */
#include "postgres.h"

#include <signal.h>

#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/compat.h"
#include "failover/slot_problems.h"
#include "failover/slot_revive.h"
#include "history/event_queue.h"
#include "history/history.h"
#include "history/keeper.h"
#include "history/slot_watch.h"
#include "history/window.h"
#include "position/slot_move.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "slot/slot_meta.h"
#include "wal/wal_archive.h"
#include "wal/wal_segments.h"

/* How long to wait for a slot that another process has acquired. */
#define IN_USE_PATIENCE_MS 1000

/* An archive that takes longer to answer gets the benefit of the doubt. */
#define ARCHIVE_PATIENCE_MS 2000

typedef struct SlotJob
{
	const char *name;
	Attempt		attempt;		/* gets the name, with the slot acquired */
} SlotJob;

static const char *
acquire_and_attempt(void *arg)
{
	const SlotJob *job = arg;

	return slot_move_with_slot(job->name, job->attempt, unconstify(char *, job->name));
}

/* Returns NULL, or the refusal or error. */
static const char *
run_job(const char *name, Attempt attempt)
{
	TimestampTz deadline = pause_deadline(IN_USE_PATIENCE_MS);
	SlotJob		job = {name, attempt};
	int			delay_ms = FIRST_DELAY_MS;
	const char *problem;
	int			sqlerrcode;

	while ((problem = attempt_run(acquire_and_attempt, &job, &sqlerrcode)) != NULL &&
		   sqlerrcode == ERRCODE_OBJECT_IN_USE && GetCurrentTimestamp() < deadline)
		pause_longer(&delay_ms, PAUSE_SLOT_IN_USE);
	return problem;
}

/* A sentence if the window does not cover the slot's position; else NULL. */
static const char *
why_outside_window(const ReplicationSlot *slot)
{
	Window		window = window_read_for_slots();

	if (XLogRecPtrIsInvalid(window.oldest.lsn))
		return "History has no window that covers its position; see slotctl.history.";
	if (slot->data.confirmed_flush >= window.oldest.lsn)
		return NULL;
	return psprintf("The window of history has passed its position, and starts at %X/%X.%s%s",
					LSN_FORMAT_ARGS(window.oldest.lsn), window.detail ? " " : "", window.detail ? window.detail : "");
}

/* Asks the archive for the first segment that the slot needs. */
static const char *
why_not_in_archive(XLogRecPtr position)
{
	TimestampTz deadline = pause_deadline(ARCHIVE_PATIENCE_MS);
	const char *problem;
	RestartPlan plan;

	if (!restart_plan_make(position, PLAN_FROM_MARKS, &plan) || wal_is_present(plan.read_lsn))
		return NULL;
	problem = wal_archive_check(plan.read_lsn, ARCHIVE_PATIENCE_MS);
	return GetCurrentTimestamp() < deadline ? problem : NULL;
}

static const char *
revive_acquired(void *name)
{
	SlotState	state = slot_state_of(MyReplicationSlot);
	const char *refusal;

	if (!slot_has_lost_wal(MyReplicationSlot))
		return NULL;
	refusal = slot_move_acquired(&state, (RestartRequest) {.cheap_only = true});
	if (refusal != NULL)
		return refusal;

	slot_watch_observe();
	event_queue_add(SLOT_EVENT_RESTORED, MyReplicationSlot, state.confirmed_flush, state.confirmed_flush);
	ereport(LOG,
			errmsg("pg_slotctl has restored replication slot \"%s\" at %X/%X",
				   (const char *) name, LSN_FORMAT_ARGS(state.confirmed_flush)),
			errdetail("It had lost its WAL to max_slot_wal_keep_size, and reads the archive instead."));
	return NULL;
}

/*
 * Revives each slot of this database that has lost its WAL and can be revived.
 * A failure is logged once, and tried again in the next cycle.  For a worker on
 * a primary that has no slot acquired.
 */
void
slot_revive_all(void)
{
	ListCell   *cell;

	if (!wal_archive_is_enabled())
		return;
	foreach(cell, slots_read())
	{
		const ReplicationSlot *slot = lfirst(cell);
		const char *name = NameStr(slot->data.name);
		const char *problem;

		if (!slot_is_persistent(slot) || slot->data.database != MyDatabaseId ||
			!slot_has_lost_wal(slot) || why_outside_window(slot) != NULL)
			continue;

		problem = why_not_in_archive(slot->data.confirmed_flush);
		if (problem == NULL)
			problem = run_job(name, revive_acquired);
		if (problem == NULL)
			slot_problems_clear(MyDatabaseId);
		else if (slot_problems_find(name) == NULL)
		{
			slot_problems_add(name, problem);
			ereport(WARNING,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("could not restore replication slot \"%s\", which has lost its WAL", name),
					errdetail_internal("%s", problem));
		}
	}
}

/* Is it an archive-backed slot of this database that follows no slot of a primary? */
static bool
is_ours_to_limit(const ReplicationSlot *slot)
{
	SlotRole	role;

	if (!slot_is_archive_backed(slot) || slot->data.database != MyDatabaseId)
		return false;
	if (!RecoveryInProgress())
		return true;
	role = slot_meta_read(NameStr(slot->data.name)).role;
	return !slot_is_synced(slot) && (role == SLOT_UNKNOWN || role == SLOT_IMPORTED);
}

/*
 * A sentence if the window has passed the slot.  Otherwise NULL, and *xmin is a
 * catalog_xmin that is enough for the slot, or invalid if none is known.
 */
static const char *
why_expired(const ReplicationSlot *slot, TransactionId *xmin)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);
	RestartPlan plan;
	Mark		newest;

	*xmin = InvalidTransactionId;
	if (RecoveryInProgress())
	{
		if (!marks_newest(&newest) || !restart_plan_make(slot->data.confirmed_flush, PLAN_FROM_MARKS, &plan) ||
			TransactionIdPrecedes(plan.xmin, newest.horizon_xmin))
			return "The primary's window of history does not cover its position.";
		*xmin = newest.horizon_xmin;
		return NULL;
	}

	/*
	 * A keeper that has just been invalidated may get its window back in the
	 * next cycle.
	 */
	if (history_is_enabled() && !window_read().kept)
		return NULL;

	/* The keeper was read first, so the window can only have become shorter. */
	if (keeper != NULL)
		*xmin = keeper->data.catalog_xmin;
	return why_outside_window(slot);
}

static const char *
expire_acquired(void *name)
{
	TransactionId xmin;
	const char *reason = is_ours_to_limit(MyReplicationSlot) ? why_expired(MyReplicationSlot, &xmin) : NULL;

	if (reason == NULL)
		return NULL;
	slot_invalidate();
	ereport(WARNING,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("replication slot \"%s\", whose WAL is only in the archive, has been invalidated",
				   (const char *) name),
			errdetail_internal("%s", reason));
	return NULL;
}

/*
 * Invalidates each archive-backed slot of this database that the window has
 * passed, and advances the catalog_xmin of the others.  Like the server, it first
 * ends the session that has a slot.  For a worker that has no slot acquired.
 */
void
slot_revive_limit_all(void)
{
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		const ReplicationSlot *slot = lfirst(cell);
		const char *name = NameStr(slot->data.name);
		TransactionId xmin;

		if (!is_ours_to_limit(slot))
			continue;
		if (why_expired(slot, &xmin) == NULL)
		{
			if (TransactionIdIsValid(xmin))
				slot_archive_advance_xmin(slot, xmin);
			continue;
		}

		/* That took a while.  Its reader may have gone, or moved it. */
		slot = slot_read(name);
		if (slot == NULL || !slot_is_archive_backed(slot) ||
			slot->data.confirmed_flush != ((ReplicationSlot *) lfirst(cell))->data.confirmed_flush)
			continue;
		if (slot->active_pid != 0)
		{
			ereport(LOG,
					errmsg("terminating process %d, since the window of history has passed replication slot \"%s\"",
						   (int) slot->active_pid, name));
			(void) kill(slot->active_pid, SIGTERM);
		}
		(void) run_job(name, expire_acquired);
	}
}

/*
 * For an invalidated slot of this database on a primary: the sentences that say
 * why it has not come back.
 */
const char *
slot_revive_why_not(const ReplicationSlot *slot)
{
	const char *reason = why_outside_window(slot);

	if (reason == NULL)
		reason = slot_problems_find(NameStr(slot->data.name));
	if (slot_has_lost_wal(slot) && !wal_archive_is_enabled())
		return "It has lost its WAL to max_slot_wal_keep_size, and slotctl.restore_command is not set.";
	return reason != NULL ? reason : "The window of history covers its position, so slotctl.restore_slot() can bring it back.";
}
