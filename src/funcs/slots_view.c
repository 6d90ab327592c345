/*
 * slots_view.c
 *	  The slots view: each logical slot, its lag, and its readiness for failover.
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
#include "history/marks.h"
#include "position/timemap.h"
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

PG_FUNCTION_INFO_V1(slotctl_slot_status);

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

/* slot_status() returns the rows of the view. */
Datum
slotctl_slot_status(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	StandbyHorizon horizon;
	List	   *absent;
	ListCell   *cell;

	require_monitor();
	InitMaterializedSRF(fcinfo, 0);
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
		add_row(result, &state, slot->data.database, slot_readiness_reason(slot, published, horizon));
		absent = list_delete_ptr(absent, (void *) published);
	}

	if (!RecoveryInProgress())
		return (Datum) 0;
	foreach(cell, absent)
	{
		const PublishedSlot *published = lfirst(cell);

		add_row(result, &published->state, published->database, slot_readiness_reason_absent(published, horizon));
	}
	return (Datum) 0;
}
