/*
 * history_funcs.c
 *	  The history view, mark(), and turning history on and off.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/audit.h"
#include "base/checks.h"
#include "base/compat.h"
#include "failover/slot_sync.h"
#include "history/history.h"
#include "history/keeper.h"
#include "history/store.h"
#include "history/window.h"
#include "history/worker_requests.h"
#include "restart/verify_standby.h"
#include "wal/wal_segments.h"

typedef enum HistoryColumn
{
	HISTORY_STATE,
	HISTORY_DETAIL,
	HISTORY_OLDEST_LSN,
	HISTORY_OLDEST_TIME,
	HISTORY_LAST_MARK_TIME,
	HISTORY_RETAINED_BYTES,
	HISTORY_LIMITED_BY,			/* this and the rest: from version 1.1 */
	HISTORY_OLDEST_LOCAL_LSN,
	HISTORY_COLUMNS
} HistoryColumn;

typedef struct Status
{
	const char *state;
	const char *detail;
} Status;

/* What the history view says about each WindowLimit. */
typedef struct LimitText
{
	const char *name;
	const char *detail;
} LimitText;

static const LimitText limit_texts[] = {
	[LIMIT_START] = {"start", NULL},
	[LIMIT_RETENTION] = {"retention", NULL},
	[LIMIT_WAL_SIZE] = {"wal_size", "Older WAL would exceed slotctl.history_max_size or three quarters of max_slot_wal_keep_size."},
	[LIMIT_CATALOG_SIZE] = {"catalog_size", "Older catalog rows were let go: they exceeded slotctl.history_max_catalog_size, or dead rows of one name had piled up."},
	[LIMIT_XID_AGE] = {"xid_age", "Older transactions are nearing half of autovacuum_freeze_max_age."},
	[LIMIT_UNREADABLE] = {"unreadable", NULL},
};

#define DISABLED "History has been disabled in this database. Run slotctl.enable_history()."

PG_FUNCTION_INFO_V1(slotctl_history_status);
PG_FUNCTION_INFO_V1(slotctl_history_window);
PG_FUNCTION_INFO_V1(slotctl_mark);
PG_FUNCTION_INFO_V1(slotctl_enable_history);
PG_FUNCTION_INFO_V1(slotctl_disable_history);
PG_FUNCTION_INFO_V1(slotctl_before_drop);

/* Has this transaction perhaps turned history on or off? */
static bool may_have_switched = false;

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (!may_have_switched)
		return;
	if (event == XACT_EVENT_PRE_COMMIT && !OidIsValid(store_find(MARKS_RELATION)) && keeper_drop())
		audit_log("dropped the extension and its history at %X/%X", LSN_FORMAT_ARGS(wal_now()));
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
	{
		may_have_switched = false;
		worker_requests_ask_for_cycle();
	}
}

static void
watch_transaction(void)
{
	static bool registered = false;

	if (!registered)
		RegisterXactCallback(at_transaction_end, NULL);
	registered = may_have_switched = true;
}

/*
 * The event trigger for commands that may drop the extension.  It makes the
 * keeper go with it even if the library is not preloaded.
 */
Datum
slotctl_before_drop(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired as an event trigger");
	watch_transaction();
	PG_RETURN_NULL();
}

static Datum
switch_history(bool enabled, const char *command)
{
	require_superuser("enable or disable history");
	PreventCommandDuringRecovery(command);
	PreventCommandIfReadOnly(command);
	watch_transaction();
	if (!enabled || !history_is_enabled())
	{
		history_set_enabled(enabled);
		audit_log("%s history at %X/%X", enabled ? "enabled" : "disabled", LSN_FORMAT_ARGS(wal_now()));
	}
	PG_RETURN_VOID();
}

/* enable_history(): does nothing if history is enabled already. */
Datum
slotctl_enable_history(PG_FUNCTION_ARGS)
{
	/* The extension must be creatable, so that its view can tell the problem. */
	(void) check_server_release(creating_extension ? WARNING : ERROR);
	return switch_history(true, "enable_history()");
}

/* disable_history(): also frees all that was held. */
Datum
slotctl_disable_history(PG_FUNCTION_ARGS)
{
	return switch_history(false, "disable_history()");
}

/*
 * mark(): a worker writes the mark, so it stands whatever becomes of our
 * transaction.
 */
Datum
slotctl_mark(PG_FUNCTION_ARGS)
{
	const char *problem;
	CycleResult cycle;

	require_replication();
	PreventCommandDuringRecovery("mark()");
	problem = history_is_enabled() ? history_config_problem() : DISABLED;
	if (problem == NULL)
	{
		cycle = worker_requests_run_cycle(true);
		if (cycle.succeeded && cycle.enabled)
			PG_RETURN_LSN(cycle.mark_lsn);
		problem = cycle.succeeded ? "The transaction that starts history has not committed." : cycle.problem;
	}
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("could not record a mark"),
			errdetail_internal("%s", problem),
			errhint("slotctl.history shows the state of history."));
	pg_unreachable();
}

/* Why no worker is keeping history up, although it is enabled; or NULL. */
static const char *
worker_problem(void)
{
	CycleResult cycle;

	if (!worker_requests_launcher_is_running())
		return "The launcher is not running. If this lasts, raise max_worker_processes and restart.";
	if (!worker_requests_last_cycle(MyDatabaseId, &cycle) || (cycle.succeeded && !cycle.enabled))
		worker_requests_ask_for_cycle();
	if (keeper_read(MyDatabaseId) == NULL && keeper_lack_of_slot() != NULL)
		return psprintf("This database has no keeper. %s", keeper_lack_of_slot());
	return worker_requests_last_problem(MyDatabaseId);
}

/* For a database with a keeper but no position that works. */
static Status
waiting_status(const Window *window)
{
	Mark		newest;

	if (XLogRecPtrIsInvalid(window->horizon.lsn) && window->kept)
		worker_requests_ask_for_cycle();
	if (XLogRecPtrIsInvalid(window->horizon.lsn) || !marks_newest(&newest))
		return (Status) {"starting", RecoveryInProgress() ?
		"Waiting for a mark from the primary; slotctl.mark() there writes one." : "Waiting for the first mark."};

	if (window->limit == LIMIT_WAL_SIZE && TransactionIdPrecedes(newest.xmin, window->horizon.xmax) &&
		newest.lsn > window->horizon.lsn)
		return (Status) {"stalled",
			psprintf("Transaction %u began before the oldest WAL that is held. End it, or raise slotctl.history_max_size.",
					 newest.xmin)};
	return (Status) {"starting", psprintf("Waiting for transaction %u to end.", newest.xmin)};
}

static Status
history_status(const Window *window)
{
	const char *problem = history_config_problem();

	if (!history_is_enabled())
		return (Status) {"off", DISABLED};
	if (problem != NULL && window->kept)
		return (Status) {"stalled",
			psprintf("%s Until then nothing moves the keeper, and the WAL that it holds grows without limit; slotctl.disable_history() frees it.",
					 problem)};
	if (problem != NULL)
		return (Status) {"off", problem};

	problem = worker_problem();
	if (problem == NULL && RecoveryInProgress() && !XLogRecPtrIsInvalid(window->oldest.lsn))
		(void) verify_standby_horizon(&problem);
	if (problem != NULL)
		return (Status) {"stalled", problem};
	if (XLogRecPtrIsInvalid(window->oldest.lsn))
		return waiting_status(window);

	if (RecoveryInProgress() && standby_keeper_lacks_xmin())
		return (Status) {"ready",
		"The window will start anew at promotion: with hot_standby_feedback and no primary_slot_name, holding it would hold back VACUUM of the primary's tables. Set primary_slot_name."};
	return (Status) {"ready", "Every position from oldest_lsn to now works."};
}

/* Adds to the status why the window starts where it does. */
static const char *
with_reason(const char *detail, const Window *window)
{
	const char *general = limit_texts[window->limit].detail;

	if (general != NULL)
		detail = psprintf("%s %s", detail, general);
	return window->detail != NULL ? psprintf("%s %s", detail, window->detail) : detail;
}

/* history_window(): the row of the history view. */
Datum
slotctl_history_window(PG_FUNCTION_ARGS)
{
	Datum		values[HISTORY_COLUMNS];
	bool		nulls[HISTORY_COLUMNS] = {0};
	const char *archive_problem = keeper_is_limited_to_pg_wal() ? NULL : worker_requests_archive_problem();
	Mark		newest = {0};
	TupleDesc	columns;
	Window		window;
	Status		status;
	Mark		local;

	require_monitor_rights();
	window = window_read_for_slots();
	local = window_oldest_local(&window);
	status = history_status(&window);
	if (archive_problem != NULL && strcmp(status.state, "ready") == 0)
	{
		status = (Status) {"stalled", psprintf("Only the WAL in pg_wal can be relied on. %s", archive_problem)};
		if (local.lsn != window.oldest.lsn)
			window = (Window) {.kept = true, .held_lsn = window.held_lsn, .oldest = local, .limit = LIMIT_UNREADABLE};
	}
	(void) marks_newest(&newest);

	values[HISTORY_STATE] = CStringGetTextDatum(status.state);
	values[HISTORY_DETAIL] = CStringGetTextDatum(with_reason(status.detail, &window));
	values[HISTORY_OLDEST_LSN] = LSNGetDatum(window.oldest.lsn);
	values[HISTORY_OLDEST_TIME] = TimestampTzGetDatum(window.oldest.time);
	nulls[HISTORY_OLDEST_LSN] = nulls[HISTORY_OLDEST_TIME] = XLogRecPtrIsInvalid(window.oldest.lsn);
	values[HISTORY_LAST_MARK_TIME] = TimestampTzGetDatum(newest.time);
	nulls[HISTORY_LAST_MARK_TIME] = XLogRecPtrIsInvalid(newest.lsn);
	values[HISTORY_RETAINED_BYTES] = Int64GetDatum(window.kept ? (int64) (wal_now() - window.held_lsn) : 0);
	values[HISTORY_LIMITED_BY] = CStringGetTextDatum(limit_texts[window.limit].name);
	nulls[HISTORY_LIMITED_BY] = !window.kept;
	values[HISTORY_OLDEST_LOCAL_LSN] = LSNGetDatum(local.lsn);
	nulls[HISTORY_OLDEST_LOCAL_LSN] = XLogRecPtrIsInvalid(local.lsn);

	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE || columns->natts > HISTORY_COLUMNS)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the history view has columns that this library of pg_slotctl does not know"),
				errhint("Install the library that matches the extension's version in this database, and restart the server."));
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls)));
}

/*
 * history_status(): the first six of those columns.  The two have symbols of
 * their own, so that a library of 1.0 is never asked for the wider row.
 */
Datum
slotctl_history_status(PG_FUNCTION_ARGS)
{
	return slotctl_history_window(fcinfo);
}
