/*
 * slot_readiness.c
 *	  Would a slot survive a failover, and if not, why not?
 *
 * A standby works the answer out afresh at each call, from the slot's WAL, its
 * snapshot file and the primary's horizon.  A primary can only say whether it
 * has published all that a standby needs.  Nothing here changes a slot.
 */
#include "postgres.h"

#include "base/compat.h"
#include "failover/slot_filter.h"
#include "failover/slot_problems.h"
#include "failover/slot_readiness.h"
#include "failover/slot_revive.h"
#include "failover/slot_sync.h"
#include "history/history.h"
#include "history/window.h"
#include "history/worker_requests.h"
#include "restart/verify_horizon.h"
#include "restart/verify_standby.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "wal/wal_archive.h"
#include "wal/wal_segments.h"

#define NOT_PUBLISHED "The primary has not published this slot to standbys yet."

/* This database's horizon.  It reads WAL, so find it once for all slots. */
StandbyHorizon
slot_readiness_horizon(void)
{
	StandbyHorizon horizon = {.why_not = "The server has just been promoted."};

	if (RecoveryInProgress())
		horizon.xmin = verify_standby_horizon(&horizon.why_not);
	return horizon;
}

/* Why no worker publishes or syncs the database's slots; NULL if one does. */
static const char *
why_no_worker(Oid database)
{
	const char *problem = history_config_problem();
	CycleResult cycle = {0};

	if (problem != NULL)
		return problem;
	(void) worker_requests_last_cycle(database, &cycle);
	if (!(database == MyDatabaseId ? history_is_enabled() : cycle.enabled))
		return "Its database keeps no history. Run CREATE EXTENSION pg_slotctl or slotctl.enable_history() there.";
	return worker_requests_last_problem(database);
}

static const char *
reason_on_primary(const ReplicationSlot *slot, const PublishedSlot *published)
{
	const char *reason = why_no_worker(slot->data.database);

	if (reason != NULL)
		return reason;
	if (slot_meta_read(NameStr(slot->data.name)).role == SLOT_SYNCED)
		return "It has not been checked since the promotion.";
	if (!slot_is_chosen(NameStr(slot->data.name), NameStr(slot->data.plugin)))
		return "slotctl.synchronize_slot_names does not choose it.";
	if (slot->data.database != MyDatabaseId)
		return slot_meta_read(NameStr(slot->data.name)).role != SLOT_UNKNOWN ? NULL : NOT_PUBLISHED;
	if (published == NULL || !published->chosen || published->state.confirmed_flush > slot->data.confirmed_flush)
		return NOT_PUBLISHED;
	if (!TransactionIdIsValid(published->held_xmin))
		return "The catalog rows that a standby would need cannot be proven. It becomes ready once its consumer has caught up.";
	return NULL;
}

static const char *
reason_for_catalog(const ReplicationSlot *slot, StandbyHorizon horizon)
{
	CycleResult cycle = {0};

	if (slot->data.database != MyDatabaseId)
	{
		(void) worker_requests_last_cycle(slot->data.database, &cycle);
		horizon = (StandbyHorizon) {cycle.horizon_xmin, "Query this view in the slot's database to learn why."};
	}
	if (!TransactionIdIsValid(horizon.xmin))
		return psprintf("Its catalog rows cannot be proven. %s", horizon.why_not);
	if (TransactionIdPrecedes(slot->data.catalog_xmin, horizon.xmin))
		return "The primary no longer holds the catalog rows that it needs.";
	return NULL;
}

/*
 * Each reader of an archive-backed slot proves its position afresh, from this
 * server's window.  So that window must cover it, and outlast the promotion.
 */
static const char *
reason_for_archive(const ReplicationSlot *slot)
{
	XLogRecPtr	oldest;

	if (!wal_archive_is_enabled())
		return "slotctl.restore_command is not set on this server.";
	if (worker_requests_archive_problem() != NULL)
		return psprintf("This server cannot read the archive. %s", worker_requests_archive_problem());
	if (standby_keeper_lacks_xmin())
		return "It needs this server's history, which starts anew at a promotion unless primary_slot_name is set.";
	if (slot->data.database != MyDatabaseId)
		return NULL;
	oldest = window_read().oldest.lsn;
	if (XLogRecPtrIsInvalid(oldest) || oldest > slot->data.confirmed_flush)
		return "This server's history does not reach back to its position. If the primary's does, drop this server's keeper slot: the next one starts where the primary's window does.";
	return NULL;
}

static const char *
reason_on_standby(const ReplicationSlot *slot, const PublishedSlot *published, StandbyHorizon horizon)
{
	SlotRole	role = slot_meta_read(NameStr(slot->data.name)).role;
	const char *reason = NULL;

	if (published != NULL && slot_publish_is_behind(published, slot->data.confirmed_flush))
		return psprintf("It is ahead of the primary's slot, which has been moved back to %X/%X.",
						LSN_FORMAT_ARGS(published->state.confirmed_flush));

	if (!slot_is_synced(slot))
	{
		if (role == SLOT_UNKNOWN)
			return published != NULL ?
				"A slot of this name was made here by someone else, so the primary's cannot be synced. Drop it." :
				"It was made on this standby and does not follow a slot of the primary.";
		if (role == SLOT_ORIGINAL)
			return "It has not been checked since this server became a standby.";
		if (role == SLOT_SYNCED || !standby_guards_slots())
		{
			reason = why_no_worker(slot->data.database);
			if (reason == NULL)
				reason = reason_for_catalog(slot, horizon);
		}
	}

	if (reason == NULL && slot_is_archive_backed(slot))
		return reason_for_archive(slot);
	if (reason == NULL && !wal_is_present(slot->data.restart_lsn))
		reason = psprintf("WAL segment %s is missing.", wal_segment_name(slot->data.restart_lsn));
	if (reason == NULL && !verify_has_snapshot(slot->data.restart_lsn))
		reason = "The snapshot file for its restart_lsn is missing.";
	return reason;
}

/*
 * Why the slot would not survive a failover; NULL if it would.  "published" is
 * what the newest mark says of it, or NULL.
 */
const char *
slot_readiness_reason(const ReplicationSlot *slot, const PublishedSlot *published, StandbyHorizon horizon)
{
	const char *problem = slot_problems_find(NameStr(slot->data.name));

	if (slot_is_invalidated(slot) && slot->data.database == MyDatabaseId && !RecoveryInProgress())
		problem = slot_revive_why_not(slot);
	if (slot_is_invalidated(slot))
		return psprintf("It has been invalidated.%s%s", problem ? " " : "", problem ? problem : "");
	if (slot->data.persistency == RS_TEMPORARY)
		return slot_is_synced(slot) ? "The server has not finished synchronizing it." : "It is temporary.";
	if (!slot_is_persistent(slot) || !slot_is_usable(slot))
		return "It is still being made.";
	return RecoveryInProgress() ? reason_on_standby(slot, published, horizon) : reason_on_primary(slot, published);
}

/* On a standby: why a slot that the primary has published does not exist here. */
const char *
slot_readiness_reason_absent(const PublishedSlot *published, StandbyHorizon horizon)
{
	const char *reason = why_no_worker(published->database);

	if (reason == NULL)
		reason = slot_sync_why_not(published);
	if (reason == NULL && published->database == MyDatabaseId && !TransactionIdIsValid(horizon.xmin))
		reason = horizon.why_not;
	if (reason == NULL)
		reason = slot_problems_find(NameStr(published->state.name));
	return psprintf("It has not been synced to this server. %s", reason != NULL ? reason : "It is about to be made.");
}
