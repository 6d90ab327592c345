/*
 * export_funcs.c
 *	  export_slots() and import_slots().
 *
 * An LSN means nothing without its timeline: after a failover the new primary
 * reuses those that the old one had written past the fork.  Whether a slot has
 * diverged is therefore decided by comparing timeline histories.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "commands/dbcommands.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/checks.h"
#include "base/compat.h"
#include "base/pause.h"
#include "failover/promotion.h"
#include "failover/slot_export.h"
#include "failover/slot_sync.h"
#include "history/keeper.h"
#include "history/worker_requests.h"
#include "slot/slot_access.h"
#include "wal/timelines.h"
#include "wal/wal_segments.h"

#define NO_SWITCHPOINT PG_UINT64_MAX

/* How long a standby may take to replay what the document refers to. */
#define REPLAY_PATIENCE_MS 3000

typedef struct Import
{
	SlotState	state;
	XLogRecPtr	switchpoint;
	bool		rewind;
	const char *action;			/* unless refused */
	const char *detail;
} Import;

PG_FUNCTION_INFO_V1(slotctl_export_slots);
PG_FUNCTION_INFO_V1(slotctl_import_slots);

static bool
is_exportable(const ReplicationSlot *slot)
{
	return slot != NULL && slot_is_persistent(slot) && slot->data.database == MyDatabaseId;
}

static List *
named_slots(ArrayType *array)
{
	ArrayIterator names = array_create_iterator(array, 0, NULL);
	List	   *slots = NIL;
	List	   *seen = NIL;
	Datum		name;
	bool		null;

	while (array_iterate(names, &name, &null))
	{
		ReplicationSlot *slot;

		if (null)
			ereport(ERROR,
					errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("slot_names must not contain null"),
					errhint("Leave the argument out to export all slots."));
		slot = slot_read(NameStr(*DatumGetName(name)));
		if (!is_exportable(slot))
			ereport(ERROR,
					errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("this database has no lasting logical slot \"%s\"",
						   NameStr(*DatumGetName(name))),
					errhint("slotctl.slots lists the slots and their databases."));
		if (!list_member(seen, makeString(NameStr(slot->data.name))))
			slots = lappend(slots, slot);
		seen = lappend(seen, makeString(NameStr(slot->data.name)));
	}
	return slots;
}

Datum
slotctl_export_slots(PG_FUNCTION_ARGS)
{
	SlotExport	doc = {.system_identifier = GetSystemIdentifier(), .database_oid = MyDatabaseId};
	ListCell   *cell;

	require_replication();
	foreach(cell, PG_ARGISNULL(0) ? slots_read() : named_slots(PG_GETARG_ARRAYTYPE_P(0)))
	{
		SlotState  *state;

		if (!is_exportable(lfirst(cell)))
			continue;
		state = palloc(sizeof(SlotState));
		*state = slot_state_of(lfirst(cell));
		doc.slots = lappend(doc.slots, state);
	}

	/* After the slots, so that it covers their positions. */
	doc.history = timeline_history();
	doc.timeline = ((TimeLineHistoryEntry *) linitial(doc.history))->tli;
	doc.database = get_database_name(MyDatabaseId);
	PG_RETURN_JSONB_P(slot_export_write(&doc));
}

static void
check_origin(const SlotExport *doc)
{
	const char *database = get_database_name(MyDatabaseId);

	if (doc->system_identifier != GetSystemIdentifier())
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the slot state comes from another cluster"),
				errdetail("Its system identifier is %llu, and this cluster's is %llu.",
						  (unsigned long long) doc->system_identifier,
						  (unsigned long long) GetSystemIdentifier()),
				errhint("Import it on a physical standby of that cluster, promoted or not."));
	if (strcmp(doc->database, database) != 0 ||
		(OidIsValid(doc->database_oid) && doc->database_oid != MyDatabaseId))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the slot state comes from another database"),
				errdetail("It is for \"%s\" with OID %u, and this is \"%s\" with OID %u.",
						  doc->database, doc->database_oid, database, MyDatabaseId),
				errhint("Connect to that database. One that was created again has none of its changes."));
}

static XLogRecPtr
end_of(const TimeLineHistoryEntry *entry)
{
	return XLogRecPtrIsInvalid(entry->end) ? NO_SWITCHPOINT : entry->end;
}

/*
 * Up to where the document's server and this one have the same WAL, as far as
 * both have come.  InvalidXLogRecPtr if they share no timeline that we know of.
 * Two promotions can pick the same number, so a timeline's start must match too.
 */
static XLogRecPtr
find_switchpoint(const SlotExport *doc)
{
	List	   *ours = timeline_history();
	ListCell   *their_cell;
	ListCell   *our_cell;

	if (doc->history == NIL || ((TimeLineHistoryEntry *) linitial(doc->history))->tli != doc->timeline)
		return doc->timeline == timeline_current() ? NO_SWITCHPOINT : timeline_switchpoint(doc->timeline);

	foreach(our_cell, ours)
	{
		const TimeLineHistoryEntry *our = lfirst(our_cell);

		CHECK_FOR_INTERRUPTS();
		foreach(their_cell, doc->history)
		{
			const TimeLineHistoryEntry *their = lfirst(their_cell);

			if (their->tli == our->tli && their->begin == our->begin)
				return Min(end_of(their), end_of(our));
		}
	}
	return InvalidXLogRecPtr;
}

/* A document is often a moment ahead of the standby that it is given to. */
static void
wait_for_replay(const SlotExport *doc)
{
	TimestampTz deadline = pause_deadline(REPLAY_PATIENCE_MS);
	int			delay_ms = FIRST_DELAY_MS;
	ListCell   *cell;

	foreach(cell, doc->slots)
	{
		while (RecoveryInProgress() && wal_is_future(((SlotState *) lfirst(cell))->confirmed_flush) &&
			   GetCurrentTimestamp() < deadline)
			pause_longer(&delay_ms);
	}
}

/* Refuses or rewinds a position that this server's WAL does not contain. */
static const char *
check_position(Import *import)
{
	SlotState  *state = &import->state;
	XLogRecPtr	now = wal_now();

	if (XLogRecPtrIsInvalid(import->switchpoint))
		return "The document comes from a timeline that is not in this server's history.";
	if (state->confirmed_flush > import->switchpoint && import->switchpoint <= now)
	{
		import->detail = psprintf("Its consumer had confirmed %X/%X, which is past the fork at %X/%X, so it may hold commits that this server never had.",
								  LSN_FORMAT_ARGS(state->confirmed_flush), LSN_FORMAT_ARGS(import->switchpoint));
		if (!import->rewind)
			return psprintf("%s on_diverged => 'rewind' puts the slot at the fork.", import->detail);
		state->confirmed_flush = import->switchpoint;
		state->two_phase_at = Min(state->two_phase_at, import->switchpoint);
	}
	if (wal_is_future(state->confirmed_flush))
		return psprintf("Its position %X/%X is past the end of this server's WAL at %X/%X.%s",
						LSN_FORMAT_ARGS(state->confirmed_flush), LSN_FORMAT_ARGS(now),
						RecoveryInProgress() ? " Import again when the standby has caught up." : "");

	/* The consumer's timeline may be one of which we have only the start. */
	if (import->switchpoint != NO_SWITCHPOINT)
		state->timeline = Min(state->timeline, timeline_before(import->switchpoint));
	return NULL;
}

static SlotRole
imported_role(void)
{
	return RecoveryInProgress() ? SLOT_IMPORTED : SLOT_ORIGINAL;
}

static const char *
advance_acquired(void *arg)
{
	const SlotState *state = arg;
	const char *name = NameStr(state->name);
	const char *refusal = slot_move_acquired(state, (RestartRequest) {0});

	if (refusal != NULL)
		return refusal;
	if (slot_meta_read(name).role == SLOT_UNKNOWN)
		slot_meta_write(name, (SlotMeta) {imported_role(), state->timeline, false});
	if (RecoveryInProgress())
		slot_meta_set_as_of(name, wal_now());
	return NULL;
}

/* The Attempt for one slot. */
static const char *
import_slot(void *arg)
{
	Import	   *import = arg;
	SlotState  *state = &import->state;
	const char *refusal = check_position(import);
	const ReplicationSlot *slot = slot_read(NameStr(state->name));

	if (refusal != NULL)
		return refusal;
	slot_check_new(NameStr(state->name), NameStr(state->plugin));
	if (slot != NULL && !is_exportable(slot))
		return "A slot of that name exists, but is not a lasting logical slot of this database.";
	if (slot != NULL && strcmp(NameStr(slot->data.plugin), NameStr(state->plugin)) != 0)
		return psprintf("A slot of that name exists with plugin \"%s\", not \"%s\".",
						NameStr(slot->data.plugin), NameStr(state->plugin));

	if (slot != NULL && slot_is_usable(slot) && slot->data.confirmed_flush >= state->confirmed_flush)
	{
		if (slot->data.confirmed_flush > state->confirmed_flush)
			import->detail = psprintf("It is already past %X/%X; slotctl.seek_slot() would move it back.",
									  LSN_FORMAT_ARGS(state->confirmed_flush));
		state->confirmed_flush = slot->data.confirmed_flush;
		import->action = "kept";
		return NULL;
	}

	if (RecoveryInProgress() && !standby_guards_slots() &&
		(!worker_requests_launcher_is_running() || keeper_read(MyDatabaseId) == NULL))
		return "Without history, nothing would notice if replay removed its catalog rows. Import it after promotion, or set hot_standby_feedback and primary_slot_name.";
	require_plugin(NameStr(state->plugin));

	import->action = slot != NULL && slot_is_usable(slot) ? "advanced" : "created";
	refusal = slot != NULL ? slot_move_with_slot(NameStr(state->name), advance_acquired, state) :
		slot_move_new(state, (RestartRequest) {0}, false, imported_role());
	if (refusal == NULL)
		return NULL;
	return psprintf("%s %s", refusal, restart_point_hint(state->confirmed_flush, InvalidXLogRecPtr));
}

static void
import_and_report(Import *import, const ReturnSetInfo *result)
{
	const char *refusal = attempt_run(import_slot, import);
	const char *detail = refusal != NULL ? refusal : import->detail;
	Datum		values[] = {
		NameGetDatum(&import->state.name),
		CStringGetTextDatum(refusal != NULL ? "refused" : import->action),
		LSNGetDatum(import->state.confirmed_flush),
		CStringGetTextDatum(detail != NULL ? detail : ""),
	};
	bool		nulls[] = {false, false, false, detail == NULL};

	if (refusal != NULL)
		ereport(WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("refused to import replication slot \"%s\"", NameStr(import->state.name)),
				errdetail_internal("%s", refusal));
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static bool
wants_rewind(const char *on_diverged)
{
	if (strcmp(on_diverged, "refuse") != 0 && strcmp(on_diverged, "rewind") != 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for on_diverged: \"%s\"", on_diverged),
				errhint("Give 'refuse' or 'rewind'."));
	return strcmp(on_diverged, "rewind") == 0;
}

Datum
slotctl_import_slots(PG_FUNCTION_ARGS)
{
	SlotExport	doc;
	XLogRecPtr	switchpoint;
	bool		rewind;
	ListCell   *cell;

	require_replication();
	require_argument(fcinfo, 0, "state");
	require_argument(fcinfo, 1, "on_diverged");
	rewind = wants_rewind(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	doc = slot_export_read(PG_GETARG_JSONB_P(0));
	check_origin(&doc);
	require_logical_wal();
	InitMaterializedSRF(fcinfo, 0);

	wait_for_replay(&doc);
	if (RecoveryInProgress() && worker_requests_launcher_is_running())
		(void) worker_requests_run_cycle(false);
	promotion_check_wait();

	switchpoint = find_switchpoint(&doc);
	foreach(cell, doc.slots)
	{
		Import		import = {.state = *(SlotState *) lfirst(cell), .switchpoint = switchpoint, .rewind = rewind};

		import_and_report(&import, (ReturnSetInfo *) fcinfo->resultinfo);
	}
	return (Datum) 0;
}
