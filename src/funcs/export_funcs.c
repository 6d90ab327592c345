/*
 * export_funcs.c
 *	  export_slots() and import_slots().
 */
#include "postgres.h"

#include "access/timeline.h"
#include "commands/dbcommands.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/pg_lsn.h"

#include "base/checks.h"
#include "base/compat.h"
#include "failover/slot_export.h"
#include "failover/slot_import.h"
#include "slot/slot_access.h"
#include "wal/timelines.h"

PG_FUNCTION_INFO_V1(slotctl_export_slots);
PG_FUNCTION_INFO_V1(slotctl_import_slots);

/* The slots that the array names, each once. */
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
		if (!slot_is_exportable(slot))
			ereport(ERROR,
					errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("this database has no persistent logical slot \"%s\"",
						   NameStr(*DatumGetName(name))),
					errhint("slotctl.slots lists the slots and their databases."));
		if (!list_member(seen, makeString(NameStr(slot->data.name))))
			slots = lappend(slots, slot);
		seen = lappend(seen, makeString(NameStr(slot->data.name)));
	}
	return slots;
}

/* export_slots(slot_names name[]) returns jsonb */
Datum
slotctl_export_slots(PG_FUNCTION_ARGS)
{
	SlotExport	doc = {.system_identifier = GetSystemIdentifier(), .database_oid = MyDatabaseId};
	ListCell   *cell;

	require_replication();
	foreach(cell, PG_ARGISNULL(0) ? slots_read() : named_slots(PG_GETARG_ARRAYTYPE_P(0)))
	{
		SlotState  *state;

		if (!slot_is_exportable(lfirst(cell)))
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
add_import_row(const ReturnSetInfo *result, const ImportOutcome *outcome)
{
	static const char *const actions[] = {
		[IMPORT_CREATED] = "created",
		[IMPORT_ADVANCED] = "advanced",
		[IMPORT_KEPT] = "kept",
		[IMPORT_REFUSED] = "refused",
	};
	Datum		values[] = {
		NameGetDatum(&outcome->state.name),
		CStringGetTextDatum(actions[outcome->action]),
		LSNGetDatum(outcome->state.confirmed_flush),
		CStringGetTextDatum(outcome->detail != NULL ? outcome->detail : ""),
	};
	bool		nulls[] = {false, false, false, outcome->detail == NULL};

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

/* import_slots(state jsonb, on_diverged text) returns a row for each slot */
Datum
slotctl_import_slots(PG_FUNCTION_ARGS)
{
	SlotExport	doc;
	bool		rewind;
	ListCell   *cell;

	require_replication();
	require_argument(fcinfo, 0, "state");
	require_argument(fcinfo, 1, "on_diverged");
	rewind = wants_rewind(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	doc = slot_export_read(PG_GETARG_JSONB_P(0));
	slot_import_check_origin(&doc);
	require_logical_wal();
	InitMaterializedSRF(fcinfo, 0);

	foreach(cell, slot_import_all(&doc, rewind))
		add_import_row((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell));
	return (Datum) 0;
}
