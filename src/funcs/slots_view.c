/*
 * slots_view.c
 *	  The slots view: each logical slot, its lag, state and readiness for failover.
 *
 * On a standby it also lists the primary's slots that have not been synced.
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
#include "failover/slot_readiness.h"
#include "failover/standby_slots.h"
#include "history/marks.h"
#include "position/timemap.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "wal/timelines.h"
#include "wal/wal_archive.h"
#include "wal/wal_segments.h"

/* A standby that is further behind than this counts as holding consumers back. */
#define STANDBY_PATIENCE_MS 250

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
	SLOTS_STATE,				/* not a column of slot_status() */
	SLOTS_COLUMNS
} SlotsColumn;

/* How a slot's consumer fares on this server. */
typedef struct Condition
{
	const char *state;			/* NULL if the slot does not exist here */
	const char *reason;			/* NULL if all is well */
} Condition;

PG_FUNCTION_INFO_V1(slotctl_slot_status);
PG_FUNCTION_INFO_V1(slotctl_slot_states);

/* Why standby_slot_names holds all consumers back; NULL if it does not. */
static const char *
why_held_back(void)
{
	XLogRecPtr	now = wal_now();

	if (standby_slots_await(now, STANDBY_PATIENCE_MS) >= now)
		return NULL;
	return psprintf("Its consumer gets only what standbys have flushed. %s", standby_slots_describe_wait(now));
}

/* The worst that can be said of the slot.  "held_back" is from why_held_back(). */
static Condition
condition_of(const ReplicationSlot *slot, const char *held_back)
{
	const char *name = NameStr(slot->data.name);
	SlotMeta	meta = slot_meta_read(name);

	/* slot_readiness_reason() explains this one. */
	if (slot_is_invalidated(slot))
		return (Condition) {"lost", NULL};
	if (meta.diverged)
		return (Condition) {"diverged",
			psprintf("Its consumer has read past %X/%X, where this server left timeline %u. Set its offset back to there, then run slotctl.seek_slot().",
					 LSN_FORMAT_ARGS(timeline_switchpoint(meta.timeline)), meta.timeline)};
	if (slot_is_archive_backed(slot))
		return (Condition) {"in_archive",
			wal_archive_is_enabled() ?
			"The WAL that it needs is only in the archive, and is fetched with slotctl.restore_command." :
		"The WAL that it needs is only in the archive, and cannot be read until slotctl.restore_command is set."};
	if (held_back != NULL)
		return (Condition) {"held_back", held_back};
	return (Condition) {"ok", NULL};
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
add_row(const ReturnSetInfo *result, const SlotState *state, Oid database, const char *not_ready,
		Condition condition)
{
	const char *reason = condition.reason != NULL ? condition.reason : not_ready;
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
	values[SLOTS_READY] = BoolGetDatum(not_ready == NULL);
	if (condition.reason != NULL && not_ready != NULL)
		reason = psprintf("%s %s", condition.reason, not_ready);
	nulls[SLOTS_REASON] = reason == NULL;
	if (reason != NULL)
		values[SLOTS_REASON] = CStringGetTextDatum(reason);
	nulls[SLOTS_STATE] = condition.state == NULL;
	if (condition.state != NULL)
		values[SLOTS_STATE] = CStringGetTextDatum(condition.state);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static void
add_rows(FunctionCallInfo fcinfo, bool with_state)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	StandbyHorizon horizon;
	const char *held_back;
	List	   *absent;
	ListCell   *cell;

	require_monitor();
	InitMaterializedSRF(fcinfo, 0);
	held_back = with_state ? why_held_back() : NULL;
	absent = slot_publish_read();
	horizon = slot_readiness_horizon();

	foreach(cell, slots_read())
	{
		const ReplicationSlot *slot = lfirst(cell);
		const PublishedSlot *published = slot_publish_find(absent, NameStr(slot->data.name));
		SlotState	state;

		if (!SlotIsLogical(slot) || slot_is_own(slot))
			continue;
		state = slot_state_of(slot);
		add_row(result, &state, slot->data.database, slot_readiness_reason(slot, published, horizon),
				with_state ? condition_of(slot, held_back) : (Condition) {0});
		absent = list_delete_ptr(absent, (void *) published);
	}

	if (!RecoveryInProgress())
		return;
	foreach(cell, absent)
	{
		const PublishedSlot *published = lfirst(cell);

		add_row(result, &published->state, published->database, slot_readiness_reason_absent(published, horizon),
				(Condition) {0});
	}
}

/* slot_status() returns the view's rows without "state", for version 1.0. */
Datum
slotctl_slot_status(PG_FUNCTION_ARGS)
{
	add_rows(fcinfo, false);
	return (Datum) 0;
}

/* slot_states() returns the view's rows. */
Datum
slotctl_slot_states(PG_FUNCTION_ARGS)
{
	add_rows(fcinfo, true);
	return (Datum) 0;
}
