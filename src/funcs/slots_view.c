/*
 * slots_view.c
 *	  The slots view: would each slot survive a failover, and if not, why not?
 *
 * On a standby the answer is checked afresh at each call, and the view also
 * lists the primary's slots that have no copy.  A primary can only say whether
 * it has published all that a standby needs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_database.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/checks.h"
#include "base/compat.h"
#include "failover/slot_filter.h"
#include "failover/slot_sync.h"
#include "history/history.h"
#include "history/worker_requests.h"
#include "position/timemap.h"
#include "restart/verify_horizon.h"
#include "restart/verify_standby.h"
#include "slot/slot_access.h"
#include "wal/wal_segments.h"

typedef enum SlotsColumn
{
	SLOTS_NAME,
	SLOTS_DATABASE,
	SLOTS_PLUGIN,
	SLOTS_CONFIRMED,
	SLOTS_LAG_BYTES,
	SLOTS_LAG_TIME,
	SLOTS_READY,
	SLOTS_REASON,
	SLOTS_COLUMNS
} SlotsColumn;

/* This database's floor on a standby, found once for all its slots. */
typedef struct Horizon
{
	TransactionId xmin;
	const char *why_not;
} Horizon;

PG_FUNCTION_INFO_V1(slotctl_slot_status);

/* Why nothing carries the slots of the database; NULL if something does. */
static const char *
why_not_carrying(Oid database)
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
	const char *reason = why_not_carrying(slot->data.database);

	if (reason != NULL)
		return reason;
	if (!slot_is_chosen(NameStr(slot->data.name), NameStr(slot->data.plugin)))
		return "slotctl.synchronize_slot_names does not choose it.";
	if (slot->data.database != MyDatabaseId)
		return slot_meta_read(NameStr(slot->data.name)).role != SLOT_UNKNOWN ? NULL :
			"No mark has carried it yet.";
	if (published == NULL || !published->chosen || published->state.confirmed_flush > slot->data.confirmed_flush)
		return "No mark has carried it yet.";
	if (!TransactionIdIsValid(published->held_xmin))
		return "The catalog rows that a copy would need cannot be proven. It becomes ready once its consumer has caught up.";
	return NULL;
}

static const char *
reason_for_catalog(const ReplicationSlot *slot, Horizon horizon)
{
	CycleResult cycle = {0};

	if (slot->data.database != MyDatabaseId)
	{
		(void) worker_requests_last_cycle(slot->data.database, &cycle);
		horizon = (Horizon) {cycle.horizon_xmin, "Query this view in the slot's database to learn why."};
	}
	if (!TransactionIdIsValid(horizon.xmin))
		return psprintf("Its catalog rows cannot be proven. %s", horizon.why_not);
	if (TransactionIdPrecedes(slot->data.catalog_xmin, horizon.xmin))
		return "The primary no longer holds the catalog rows that it needs.";
	return NULL;
}

static const char *
reason_on_standby(const ReplicationSlot *slot, const PublishedSlot *published, Horizon horizon)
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
				"A slot of this name was made here by someone else, so the primary's cannot be copied. Drop it." :
				"It was made on this standby and does not follow a slot of the primary.";
		if (role == SLOT_ORIGINAL)
			return "It has not been checked since this server became a standby.";
		if (role == SLOT_SYNCED || !standby_guards_slots())
		{
			reason = why_not_carrying(slot->data.database);
			if (reason == NULL)
				reason = reason_for_catalog(slot, horizon);
		}
	}

	if (reason == NULL && !wal_is_present(slot->data.restart_lsn))
		reason = psprintf("WAL segment %s is missing.", wal_segment_name(slot->data.restart_lsn));
	if (reason == NULL && !verify_has_snapshot(slot->data.restart_lsn))
		reason = "The snapshot file for its restart_lsn is missing.";
	return reason;
}

/* Why the slot would not survive a failover; NULL if it would. */
static const char *
reason_for_slot(const ReplicationSlot *slot, const PublishedSlot *published, Horizon horizon)
{
	const char *problem = slot_sync_problem_find(NameStr(slot->data.name));

	if (slot_is_invalidated(slot))
		return psprintf("It has been invalidated.%s%s", problem ? " " : "", problem ? problem : "");
	if (slot->data.persistency == RS_TEMPORARY)
		return slot_is_synced(slot) ? "The server has not finished synchronizing it." : "It is temporary.";
	if (!slot_is_persistent(slot) || !slot_is_usable(slot))
		return "It is still being made.";
	return RecoveryInProgress() ? reason_on_standby(slot, published, horizon) : reason_on_primary(slot, published);
}

static const char *
reason_for_absence(const PublishedSlot *published, Horizon horizon)
{
	const char *reason = why_not_carrying(published->database);

	if (reason == NULL)
		reason = slot_sync_why_not(published);
	if (reason == NULL && published->database == MyDatabaseId && !TransactionIdIsValid(horizon.xmin))
		reason = horizon.why_not;
	if (reason == NULL)
		reason = slot_sync_problem_find(NameStr(published->state.name));
	return psprintf("This server has no copy. %s", reason != NULL ? reason : "It is about to be made.");
}

/* How long ago the first transaction after the position committed. */
static bool
lag_time(XLogRecPtr position, Datum *interval)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz since = now;
	Mark		mark;

	if (wal_is_present(position))
		(void) position_to_time(position, &since);
	else if (marks_first(marks_from_lsn(position, BackwardScanDirection), &mark))
		since = mark.time;
	else
		return false;
	*interval = DirectFunctionCall2(timestamp_mi, TimestampTzGetDatum(now),
									TimestampTzGetDatum(Min(since, now)));
	return true;
}

static void
add_row(const ReturnSetInfo *result, const SlotState *state, Oid database, const char *reason)
{
	HeapTuple	row = SearchSysCacheCopy1(DATABASEOID, ObjectIdGetDatum(database));
	XLogRecPtr	position = state->confirmed_flush;
	XLogRecPtr	now = wal_now();
	Datum		values[SLOTS_COLUMNS] = {0};
	bool		nulls[SLOTS_COLUMNS] = {0};

	if (!HeapTupleIsValid(row))
		return;
	values[SLOTS_NAME] = NameGetDatum(&state->name);
	values[SLOTS_DATABASE] = NameGetDatum(&((Form_pg_database) GETSTRUCT(row))->datname);
	values[SLOTS_PLUGIN] = NameGetDatum(&state->plugin);
	values[SLOTS_CONFIRMED] = LSNGetDatum(position);
	values[SLOTS_LAG_BYTES] = Int64GetDatum((int64) (now - Min(now, position)));
	nulls[SLOTS_CONFIRMED] = nulls[SLOTS_LAG_BYTES] = XLogRecPtrIsInvalid(position);
	nulls[SLOTS_LAG_TIME] = XLogRecPtrIsInvalid(position) || !lag_time(position, &values[SLOTS_LAG_TIME]);
	values[SLOTS_READY] = BoolGetDatum(reason == NULL);
	nulls[SLOTS_REASON] = reason == NULL;
	if (reason != NULL)
		values[SLOTS_REASON] = CStringGetTextDatum(reason);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
slotctl_slot_status(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Horizon		horizon = {.why_not = "The server has just been promoted."};
	List	   *absent;
	ListCell   *cell;

	require_monitor();
	InitMaterializedSRF(fcinfo, 0);
	absent = slot_publish_read();
	if (RecoveryInProgress())
		horizon.xmin = verify_standby_horizon(&horizon.why_not);

	foreach(cell, slots_read())
	{
		const ReplicationSlot *slot = lfirst(cell);
		const PublishedSlot *published = slot_publish_find(absent, NameStr(slot->data.name));
		SlotState	state;

		if (!SlotIsLogical(slot) || slot_is_own(slot))
			continue;
		state = slot_state_of(slot);
		add_row(result, &state, slot->data.database, reason_for_slot(slot, published, horizon));
		absent = list_delete_ptr(absent, (void *) published);
	}

	if (!RecoveryInProgress())
		return (Datum) 0;
	foreach(cell, absent)
	{
		const PublishedSlot *published = lfirst(cell);

		add_row(result, &published->state, published->database, reason_for_absence(published, horizon));
	}
	return (Datum) 0;
}
