/*
 * slot_import.c
 *	  Creating or advancing the slots of an exported document.
 *
 * An import can be repeated, and in any order with other documents, because it
 * never moves a slot back.  Each slot is imported in a subtransaction, so that
 * one that is refused does not stop the others.
 *
 * An LSN means nothing without its timeline: after a failover, the new primary
 * reuses the LSNs that the old one had written past the switchpoint.  So we
 * compare timeline histories to tell whether a position exists on this server.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "commands/dbcommands.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/audit.h"
#include "base/checks.h"
#include "base/compat.h"
#include "base/pause.h"
#include "failover/promotion.h"
#include "failover/slot_import.h"
#include "failover/slot_sync.h"
#include "history/keeper.h"
#include "history/worker_requests.h"
#include "slot/slot_access.h"
#include "wal/timelines.h"
#include "wal/wal_segments.h"

#define NO_SWITCHPOINT PG_UINT64_MAX

/* How long a standby may take to replay what the document refers to. */
#define REPLAY_PATIENCE_MS 3000

/* The import of one slot. */
typedef struct Import
{
	ImportOutcome outcome;
	XLogRecPtr	switchpoint;	/* from find_switchpoint() */
	bool		rewind;
} Import;

/* Raises an error unless the document was exported from this database. */
void
slot_import_check_origin(const SlotExport *doc)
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
 * The LSN at which the WAL of the document's server parts from ours.  Returns
 * NO_SWITCHPOINT if both are on the same timeline, and InvalidXLogRecPtr if
 * they share none.  Two promotions can pick the same timeline ID, so the start
 * of a timeline must match too.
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
			pause_longer(&delay_ms, PAUSE_REPLAY);
	}
}

/* Refuses or rewinds a position that this server's WAL does not contain. */
static const char *
check_position(Import *import)
{
	SlotState  *state = &import->outcome.state;
	XLogRecPtr	now = wal_now();

	if (XLogRecPtrIsInvalid(import->switchpoint))
		return "The document comes from a timeline that is not in this server's history.";
	if (state->confirmed_flush > import->switchpoint && import->switchpoint <= now)
	{
		import->outcome.detail = psprintf("Its consumer had confirmed %X/%X, which is past the switchpoint at %X/%X, so it may hold commits that this server never had.",
										  LSN_FORMAT_ARGS(state->confirmed_flush), LSN_FORMAT_ARGS(import->switchpoint));
		if (!import->rewind)
			return psprintf("%s on_diverged => 'rewind' puts the slot at the switchpoint.", import->outcome.detail);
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
	const char *refusal;

	slot_wait_for_server_standbys(lsn_min(state->confirmed_flush, wal_now()));
	refusal = slot_move_acquired(state, (RestartRequest) {0});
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
	SlotState  *state = &import->outcome.state;
	const char *refusal = check_position(import);
	const ReplicationSlot *slot = slot_read(NameStr(state->name));

	if (refusal != NULL)
		return refusal;
	slot_check_new(NameStr(state->name), NameStr(state->plugin));
	promotion_check_require(NameStr(state->name));
	if (slot != NULL && !slot_is_exportable(slot))
		return "A slot of that name exists, but is not a persistent logical slot of this database.";
	if (slot != NULL && strcmp(NameStr(slot->data.plugin), NameStr(state->plugin)) != 0)
		return psprintf("A slot of that name exists with plugin \"%s\", not \"%s\".",
						NameStr(slot->data.plugin), NameStr(state->plugin));

	if (slot != NULL && slot_is_usable(slot) && slot->data.confirmed_flush >= state->confirmed_flush)
	{
		if (slot->data.confirmed_flush > state->confirmed_flush)
			import->outcome.detail = psprintf("It is already past %X/%X; slotctl.seek_slot() would move it back.",
											  LSN_FORMAT_ARGS(state->confirmed_flush));
		state->confirmed_flush = slot->data.confirmed_flush;
		import->outcome.action = IMPORT_KEPT;
		return NULL;
	}

	if (RecoveryInProgress() && !standby_guards_slots() &&
		(!worker_requests_launcher_is_running() || keeper_read(MyDatabaseId) == NULL))
		return "Without history, nothing would notice if replay removed its catalog rows. Import it after promotion, or set hot_standby_feedback and primary_slot_name.";
	require_plugin(NameStr(state->plugin));

	import->outcome.action = slot != NULL && slot_is_usable(slot) ? IMPORT_ADVANCED : IMPORT_CREATED;
	refusal = slot != NULL ? slot_move_with_slot(NameStr(state->name), advance_acquired, state) :
		slot_move_new(state, (RestartRequest) {0}, false, imported_role());
	if (refusal == NULL)
		return NULL;
	return psprintf("%s %s", refusal, restart_point_hint(state->confirmed_flush, InvalidXLogRecPtr));
}

/*
 * Imports each slot of the document, and returns a list of ImportOutcome.  A
 * slot that is refused also gets a warning.  With "rewind", a position past the
 * switchpoint is replaced by the switchpoint instead of being refused.
 */
List *
slot_import_all(const SlotExport *doc, bool rewind)
{
	List	   *outcomes = NIL;
	XLogRecPtr	switchpoint;
	ListCell   *cell;

	wait_for_replay(doc);
	if (RecoveryInProgress() && worker_requests_launcher_is_running())
		(void) worker_requests_run_cycle(false);
	promotion_check_require(NULL);

	switchpoint = find_switchpoint(doc);
	foreach(cell, doc->slots)
	{
		Import	   *import = palloc(sizeof(Import));
		const char *refusal;
		int			sqlerrcode;

		*import = (Import) {{.state = *(SlotState *) lfirst(cell)}, switchpoint, rewind};
		refusal = attempt_run(import_slot, import, &sqlerrcode);
		if (refusal != NULL)
		{
			import->outcome.action = IMPORT_REFUSED;
			import->outcome.detail = refusal;
			ereport(WARNING,
					errcode(sqlerrcode),
					errmsg("refused to import replication slot \"%s\"", NameStr(import->outcome.state.name)),
					errdetail_internal("%s", refusal));
		}
		else if (import->outcome.action != IMPORT_KEPT)
			audit_log("imported slot \"%s\" at %X/%X", NameStr(import->outcome.state.name),
					  LSN_FORMAT_ARGS(import->outcome.state.confirmed_flush));
		outcomes = lappend(outcomes, &import->outcome);
	}
	return outcomes;
}
