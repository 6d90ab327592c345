/*
 * get_changes.c
 *	  get_changes(), peek_changes() and their binary forms.
 *
 * From the slot's own position, the server's functions do the reading.  From
 * another, it is a range read with the slot's plugin and flags; the slot is
 * held meanwhile, and moves only once all rows are in hand.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/checks.h"
#include "base/compat.h"
#include "base/pause.h"
#include "failover/promotion.h"
#include "position/position.h"
#include "position/publications.h"
#include "position/slot_move.h"
#include "position/timemap.h"
#include "range/range_plugin.h"
#include "slot/slot_access.h"
#include "wal/wal_reader.h"
#include "walsender/standby_wait.h"

#define STANDBY_PATIENCE_MS 1000

enum
{
	ARG_SLOT_NAME,
	ARG_UPTO_LSN,
	ARG_UPTO_NCHANGES,
	ARG_OPTIONS
};

/* One call of the functions. */
typedef struct Reading
{
	FunctionCallInfo fcinfo;
	PluginRequest request;
	bool		consume;
	PGFunction	server_function;	/* its counterpart in the server */
} Reading;

PG_FUNCTION_INFO_V1(slotctl_get_changes);
PG_FUNCTION_INFO_V1(slotctl_peek_changes);
PG_FUNCTION_INFO_V1(slotctl_get_binary_changes);
PG_FUNCTION_INFO_V1(slotctl_peek_binary_changes);

/* Takes our own option out of the list.  False if there is none. */
static bool
take_restart_option(List **options, PositionArg *restart)
{
	List	   *others = NIL;
	bool		found = false;

	for (int i = 0; i < list_length(*options); i += 2)
	{
		char	   *name = list_nth(*options, i);
		char	   *value = list_nth(*options, i + 1);
		bool		is_time = strcmp(name, "restart-time") == 0;

		if (!is_time && strcmp(name, "restart-lsn") != 0)
		{
			others = lappend(lappend(others, name), value);
			continue;
		}
		*restart = position_parse(value);
		if (found || restart->is_time != is_time)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					found ? errmsg("more than one place to restart at is given") :
					errmsg("invalid value for option \"%s\": \"%s\"", name, value),
					errhint("Give either an LSN as restart-lsn or a time as restart-time."));
		found = true;
	}
	*options = others;
	return found;
}

/*
 * The position asked for if it can be exact, else the first after it that can.
 * A slot that moves, or gives transactions before their commit, needs all that
 * follows to be exact; a plain peek only what comes before "upto".
 *
 * This only chooses, and pins nothing.  The proof that counts is the one that
 * the range's worker makes under its pin.
 */
static XLogRecPtr
exact_start(PositionArg restart, XLogRecPtr upto, const ReplicationSlot *slot, bool consume)
{
	bool		time_is_lost = restart.is_time && restart.time <= GetCurrentTimestamp() &&
	XLogRecPtrIsInvalid(time_lower_bound(restart.time));
	XLogRecPtr	wanted = time_is_lost ? wal_oldest() : position_start(restart);
	XLogRecPtr	start;

	if (upto < wanted)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("upto_lsn is before the place to restart at"),
				errdetail("That is position %X/%X.", LSN_FORMAT_ARGS(wanted)),
				errhint("Give a later upto_lsn, or none."));

	start = restart_point_first_position(wanted, consume || slot->data.two_phase ? wal_now() : lsn_min(upto, wal_now()));
	if (slot_is_usable(slot) && slot->data.confirmed_flush >= wanted &&
		(XLogRecPtrIsInvalid(start) || slot->data.confirmed_flush < start))
		start = slot->data.confirmed_flush;

	/* With none at all, the range gives the refusal. */
	if (XLogRecPtrIsInvalid(start))
		return wanted;

	if (start > wanted || time_is_lost)
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("starting at %X/%X, the first position that can be exact",
					   LSN_FORMAT_ARGS(start)),
				restart.is_time ?
				errdetail("Transactions that committed from %s up to there are left out.",
						  timestamptz_to_str(restart.time)) :
				errdetail("Transactions that committed from %X/%X up to there are left out.",
						  LSN_FORMAT_ARGS(wanted)));
	return start;
}

/*
 * Where to stop so that only records which the standbys have flushed are read.
 * They get a moment to catch up; what they have not is left for the next call.
 */
static XLogRecPtr
end_for_standbys(XLogRecPtr start, XLogRecPtr end)
{
	TimestampTz deadline = pause_deadline(STANDBY_PATIENCE_MS);
	XLogRecPtr	now = wal_now();
	XLogRecPtr	whole = start;
	XLogReaderState *reader;
	XLogRecPtr	flushed;
	int			delay_ms = FIRST_DELAY_MS;

	while ((flushed = standby_wait_flushed()) < now && GetCurrentTimestamp() < deadline)
		pause_longer(&delay_ms);
	if (flushed >= now)
		return end;

	/* A standby can stop inside a record. */
	reader = wal_open(start, Min(end, flushed));
	while (wal_next(reader) && reader->EndRecPtr <= flushed)
		whole = reader->EndRecPtr;
	wal_close(reader);
	if (whole < end)
		standby_wait_report_wait(NOTICE, now);
	return Min(whole, end);
}

/* Reads the range with the acquired slot's plugin, and then moves the slot. */
static void
read_range(Reading *reading)
{
	FunctionCallInfo fcinfo = reading->fcinfo;
	PluginRequest *request = &reading->request;
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const SlotState state = slot_state_of(MyReplicationSlot);
	Datum		values[PLUGIN_ROW_COLUMNS];
	bool		nulls[PLUGIN_ROW_COLUMNS] = {0};
	RestartRequest target = {.position = request->end};
	const char *refusal = NULL;
	RangeReader *reader;

	request->plugin = pstrdup(NameStr(state.plugin));
	request->two_phase_at = state.two_phase ? request->start : InvalidXLogRecPtr;
	publications_check(request->plugin, request->start);

	InitMaterializedSRF(fcinfo, 0);
	reader = range_plugin_open(request);
	while (range_plugin_next(reader, values))
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	if (request->max_rows != 0)
		target.position = lsn_min(target.position, range_reached(reader));
	range_close(reader);

	if (reading->consume)
		refusal = slot_move_seek(target.position, request->start, false);
	if (refusal != NULL)
		restart_point_refuse(&target, refusal);
}

/* Hands the slot, and the rest of the call, to the server's function. */
static void
read_from_slot(const Reading *reading)
{
	FunctionCallInfo fcinfo = reading->fcinfo;
	const PluginRequest *request = &reading->request;
	Datum	   *options = palloc(list_length(request->options) * sizeof(Datum));
	ListCell   *cell;

	foreach(cell, request->options)
		options[foreach_current_index(cell)] = CStringGetTextDatum(lfirst(cell));
	fcinfo->args[ARG_OPTIONS].value =
		PointerGetDatum(construct_array(options, list_length(request->options), TEXTOID, -1,
										false, TYPALIGN_INT));
	fcinfo->args[ARG_UPTO_LSN] = (NullableDatum) {.value = LSNGetDatum(request->end)};
	slot_move_release();
	(void) reading->server_function(fcinfo);
}

/* Chooses the range and who reads it.  A refusal is raised, never returned. */
static const char *
read_acquired(void *arg)
{
	Reading    *reading = arg;
	FunctionCallInfo fcinfo = reading->fcinfo;
	PluginRequest *request = &reading->request;
	const ReplicationSlot *slot = slot_read_acquired();
	PositionArg restart;
	bool		restarts = take_restart_option(&request->options, &restart);
	XLogRecPtr	upto = PG_ARGISNULL(ARG_UPTO_LSN) ? InvalidXLogRecPtr : PG_GETARG_LSN(ARG_UPTO_LSN);

	if (XLogRecPtrIsInvalid(upto))
		upto = PG_UINT64_MAX;
	if (!restarts && !slot_is_usable(slot))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot read replication slot \"%s\", which has been invalidated",
					   NameStr(slot->data.name)),
				errhint("slotctl.seek_slot() revives it if its position can still be proven."));

	request->start = restarts ? exact_start(restart, upto, slot, reading->consume) : slot->data.confirmed_flush;
	request->end = lsn_min(wal_now(), upto);
	request->end = lsn_max(request->start, end_for_standbys(request->start, request->end));

	if (upto >= request->start && (request->start != slot->data.confirmed_flush || !slot_is_usable(slot)))
		read_range(reading);
	else if (request->end == request->start)
		InitMaterializedSRF(fcinfo, 0);
	else
		read_from_slot(reading);
	return NULL;
}

static Datum
read_changes(FunctionCallInfo fcinfo, bool consume, bool binary, PGFunction server_function)
{
	Reading		reading = {fcinfo, {.binary = binary}, consume, server_function};

	require_replication();
	require_decoding();
	require_argument(fcinfo, ARG_SLOT_NAME, "slot_name");
	require_argument(fcinfo, ARG_OPTIONS, "options");
	reading.request.options = range_plugin_options(PG_GETARG_ARRAYTYPE_P(ARG_OPTIONS));
	reading.request.max_rows = PG_ARGISNULL(ARG_UPTO_NCHANGES) ? 0 : PG_GETARG_INT32(ARG_UPTO_NCHANGES);
	promotion_check_wait();

	(void) slot_move_with_slot(NameStr(*PG_GETARG_NAME(ARG_SLOT_NAME)), read_acquired, &reading);
	return (Datum) 0;
}

Datum
slotctl_get_changes(PG_FUNCTION_ARGS)
{
	return read_changes(fcinfo, true, false, pg_logical_slot_get_changes);
}

Datum
slotctl_peek_changes(PG_FUNCTION_ARGS)
{
	return read_changes(fcinfo, false, false, pg_logical_slot_peek_changes);
}

Datum
slotctl_get_binary_changes(PG_FUNCTION_ARGS)
{
	return read_changes(fcinfo, true, true, pg_logical_slot_get_binary_changes);
}

Datum
slotctl_peek_binary_changes(PG_FUNCTION_ARGS)
{
	return read_changes(fcinfo, false, true, pg_logical_slot_peek_binary_changes);
}
