/*
 * get_changes.c
 *	  Reading a slot from SQL: get_changes(), peek_changes() and their binary
 *	  forms, in our schema and in the server's.
 *
 * From the slot's own position, the server's code does the reading.  From
 * another, or if the slot is archive-backed, a range is read with the slot's
 * plugin and flags.  The slot stays acquired meanwhile, and moves only once all
 * rows are in hand, so that a call that fails leaves it as it was.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/audit.h"
#include "base/checks.h"
#include "base/compat.h"
#include "failover/promotion.h"
#include "failover/standby_slots.h"
#include "funcs/get_changes.h"
#include "position/publications.h"
#include "position/slot_move.h"
#include "range/range_plugin.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "wal/wal_reader.h"
#include "walsender/reader_checks.h"
#include "walsender/restart_option.h"
#include "walsender/standby_wait.h"

#define STANDBY_PATIENCE_MS 1000

enum
{
	ARG_SLOT_NAME,
	ARG_UPTO_LSN,
	ARG_UPTO_NCHANGES,
	ARG_OPTIONS
};

/* One of the four functions. */
typedef struct Variant
{
	Oid			server_oid;
	PGFunction	server_function;
	bool		consume;
	bool		binary;
} Variant;

static const Variant get_text = {F_PG_LOGICAL_SLOT_GET_CHANGES, pg_logical_slot_get_changes,.consume = true};
static const Variant peek_text = {F_PG_LOGICAL_SLOT_PEEK_CHANGES, pg_logical_slot_peek_changes,.consume = false};
static const Variant get_binary = {F_PG_LOGICAL_SLOT_GET_BINARY_CHANGES, pg_logical_slot_get_binary_changes,.consume = true,.binary = true};
static const Variant peek_binary = {F_PG_LOGICAL_SLOT_PEEK_BINARY_CHANGES, pg_logical_slot_peek_binary_changes,.binary = true};

static const Variant *const variants[] = {&get_text, &peek_text, &get_binary, &peek_binary};

/* One call of such a function. */
typedef struct Reading
{
	FunctionCallInfo fcinfo;
	const Variant *variant;
	RestartOption restart;
	PluginRequest request;
} Reading;

PG_FUNCTION_INFO_V1(slotctl_get_changes);
PG_FUNCTION_INFO_V1(slotctl_peek_changes);
PG_FUNCTION_INFO_V1(slotctl_get_binary_changes);
PG_FUNCTION_INFO_V1(slotctl_peek_binary_changes);

/* Moves our options from the request, which is for the plugin, to reading->restart. */
static void
take_restart_option(Reading *reading)
{
	const List *options = reading->request.options;
	List	   *others = NIL;

	for (int i = 0; i < list_length(options); i += 2)
	{
		char	   *name = list_nth(options, i);
		char	   *value = list_nth(options, i + 1);

		if (restart_option_is_named(name))
			restart_option_set(&reading->restart, name, value);
		else
			others = lappend(lappend(others, name), value);
	}
	reading->request.options = others;
}

/*
 * The position asked for if it can be exact, else the first after it that can.
 * A slot that moves, or gives transactions before their commit, needs all that
 * follows to be exact; a plain peek only what comes before "upto".
 *
 * This only chooses, and reserves nothing.  The proof that counts is the one
 * that the range's worker makes once it has reserved what it needs.
 */
static XLogRecPtr
exact_start(const RestartOption *option, XLogRecPtr upto, const ReplicationSlot *slot, bool consume)
{
	PositionArg restart = option->position;
	bool		time_is_lost = restart_option_time_is_lost(option);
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
	XLogRecPtr	now = wal_now();
	XLogRecPtr	whole = start;
	XLogReaderState *reader;
	XLogRecPtr	flushed = standby_slots_await(now, STANDBY_PATIENCE_MS);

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

/*
 * Puts the rows of the range into the result.  Returns the position up to which
 * it has read.  This can take hours, in which an archive-backed slot must not
 * begin to hold WAL.
 */
static XLogRecPtr
fetch_range(const PluginRequest *request, const ReturnSetInfo *result)
{
	volatile XLogRecPtr reached = request->end;

	if (shmem_is_available())
		slot_archive_allow_advance();
	PG_TRY();
	{
		RangeReader *reader = range_plugin_open(request);
		Datum		values[PLUGIN_ROW_COLUMNS];
		bool		nulls[PLUGIN_ROW_COLUMNS] = {0};

		while (range_plugin_next(reader, values))
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		if (request->max_rows != 0)
			reached = lsn_min(reached, range_reached(reader));
		range_close(reader);
	}
	PG_FINALLY();
	{
		(void) slot_archive_stop_advance();
	}
	PG_END_TRY();
	return reached;
}

/* Reads the range with the acquired slot's plugin, and then moves the slot. */
static void
read_range(Reading *reading)
{
	FunctionCallInfo fcinfo = reading->fcinfo;
	PluginRequest *request = &reading->request;
	SlotState	state = slot_state_of(MyReplicationSlot);
	XLogRecPtr	from = state.confirmed_flush;
	RestartRequest target = {0};
	const char *refusal = NULL;

	request->plugin = pstrdup(NameStr(state.plugin));
	if (state.two_phase)
		request->two_phase_at = reading->restart.is_given ? request->start : Max(state.two_phase_at, 1);
	if (reading->restart.is_given)
		publications_check(request->plugin, request->start);
	slot_wait_for_server_standbys(lsn_min(request->end, wal_now()));

	InitMaterializedSRF(fcinfo, 0);
	target.position = fetch_range(request, (ReturnSetInfo *) fcinfo->resultinfo);
	state.confirmed_flush = target.position;
	if (reading->variant->consume)
		refusal = reading->restart.is_given ? slot_move_seek(target.position, request->start, false) :
			slot_move_acquired(&state, target);
	if (refusal != NULL)
		restart_point_refuse(&target, refusal);
	if (reading->variant->consume && reading->restart.is_given)
		audit_log("read slot \"%s\" from %X/%X, and so moved it from %X/%X to %X/%X", NameStr(state.name),
				  LSN_FORMAT_ARGS(request->start), LSN_FORMAT_ARGS(from), LSN_FORMAT_ARGS(target.position));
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
	(void) reading->variant->server_function(fcinfo);
}

/* Chooses the range and who reads it.  A refusal is raised, never returned. */
static const char *
read_acquired(void *arg)
{
	Reading    *reading = arg;
	FunctionCallInfo fcinfo = reading->fcinfo;
	PluginRequest *request = &reading->request;
	const ReplicationSlot *slot = slot_read_acquired();
	bool		restarts = reading->restart.is_given;
	XLogRecPtr	upto = PG_ARGISNULL(ARG_UPTO_LSN) ? InvalidXLogRecPtr : PG_GETARG_LSN(ARG_UPTO_LSN);

	if (XLogRecPtrIsInvalid(upto))
		upto = PG_UINT64_MAX;
	if (!restarts && !slot_is_usable(slot))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot read replication slot \"%s\", which has been invalidated",
					   NameStr(slot->data.name)),
				errhint("slotctl.seek_slot() revives it if its position can still be proven."));

	request->start = restarts ? exact_start(&reading->restart, upto, slot, reading->variant->consume) :
		slot->data.confirmed_flush;
	if (restarts && reading->variant->consume && !reading->restart.position.is_time)
		reader_check_call_offset(reading->restart.position.lsn);
	request->end = lsn_min(wal_now(), upto);
	request->end = lsn_max(request->start, end_for_standbys(request->start, request->end));

	if (upto >= request->start &&
		(request->start != slot->data.confirmed_flush || !slot_is_usable(slot) || slot_is_archive_backed(slot)))
		read_range(reading);
	else if (request->end == request->start)
		InitMaterializedSRF(fcinfo, 0);
	else
		read_from_slot(reading);
	return NULL;
}

static Datum
read_changes(FunctionCallInfo fcinfo, const Variant *variant)
{
	Reading		reading = {fcinfo, variant,.request.binary = variant->binary};
	const char *name;

	require_replication();
	require_decoding();
	require_argument(fcinfo, ARG_SLOT_NAME, "slot_name");
	require_argument(fcinfo, ARG_OPTIONS, "options");
	reading.request.options = range_plugin_options(PG_GETARG_ARRAYTYPE_P(ARG_OPTIONS));
	reading.request.max_rows = PG_ARGISNULL(ARG_UPTO_NCHANGES) ? 0 : PG_GETARG_INT32(ARG_UPTO_NCHANGES);
	take_restart_option(&reading);
	name = NameStr(*PG_GETARG_NAME(ARG_SLOT_NAME));
	reader_check_call(name);

	/* Another start is proven with the keeper, which is checked last. */
	if (reading.restart.is_given)
		promotion_check_wait();

	(void) slot_move_with_slot(name, read_acquired, &reading);
	if (variant->consume)
		reader_note_consumed(name);
	return (Datum) 0;
}

/* The four functions of our schema.  They take the arguments of the server's. */
Datum
slotctl_get_changes(PG_FUNCTION_ARGS)
{
	return read_changes(fcinfo, &get_text);
}

Datum
slotctl_peek_changes(PG_FUNCTION_ARGS)
{
	return read_changes(fcinfo, &peek_text);
}

Datum
slotctl_get_binary_changes(PG_FUNCTION_ARGS)
{
	return read_changes(fcinfo, &get_binary);
}

Datum
slotctl_peek_binary_changes(PG_FUNCTION_ARGS)
{
	return read_changes(fcinfo, &peek_binary);
}

/* NULL unless the function is one of the server's four. */
static const Variant *
variant_of(Oid function)
{
	for (size_t i = 0; i < lengthof(variants); i++)
	{
		if (variants[i]->server_oid == function)
			return variants[i];
	}
	return NULL;
}

/* Is this a function of the server for which get_changes_for_server() can stand in? */
bool
get_changes_replaces(Oid function)
{
	return variant_of(function) != NULL;
}

/* Takes any array, since a malformed one is for the server to report. */
static bool
has_restart_option(ArrayType *options)
{
	Datum	   *elements;
	bool	   *nulls;
	int			count;

	deconstruct_array(options, TEXTOID, -1, false, TYPALIGN_INT, &elements, &nulls, &count);
	for (int i = 0; i < count; i += 2)
	{
		if (!nulls[i] && restart_option_is_named(TextDatumGetCString(elements[i])))
			return true;
	}
	return false;
}

/*
 * Runs in place of one of the server's four functions.  A call that needs
 * nothing of ours goes to the server as it is, and so gives the same rows and
 * the same errors as without the library.
 */
Datum
get_changes_for_server(FunctionCallInfo fcinfo)
{
	const Variant *variant = variant_of(fcinfo->flinfo->fn_oid);
	const ReplicationSlot *slot;
	const char *name;
	Datum		result;

	if (!PG_ARGISNULL(ARG_OPTIONS) && has_restart_option(PG_GETARG_ARRAYTYPE_P(ARG_OPTIONS)))
		return read_changes(fcinfo, variant);
	if (PG_ARGISNULL(ARG_SLOT_NAME))
		return variant->server_function(fcinfo);

	name = NameStr(*PG_GETARG_NAME(ARG_SLOT_NAME));
	slot = slot_read(name);
	if (slot != NULL && slot_is_archive_backed(slot))
		return read_changes(fcinfo, variant);

	reader_check_call(name);
	result = variant->server_function(fcinfo);
	if (variant->consume)
		reader_note_consumed(name);
	return result;
}
