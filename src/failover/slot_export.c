/*
 * slot_export.c
 *	  The document that export_slots() writes and import_slots() reads.
 *
 * docs/failover.md describes the format.  Users keep these documents, so every
 * format that was ever released must stay readable.  Keys that we do not know
 * are ignored; a change that an older reader must not ignore raises FORMAT.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/numeric.h"

#include "base/compat.h"
#include "failover/slot_export.h"
#include "position/position.h"
#include "slot/slot_access.h"

#define FORMAT 1
#define MAX_SLOTS 10000
#define MAX_TIMELINES 100000

/* Is it a persistent logical slot of this database?  "slot" may be NULL. */
bool
slot_is_exportable(const ReplicationSlot *slot)
{
	return slot != NULL && slot_is_persistent(slot) && slot->data.database == MyDatabaseId;
}

static void
write_slot(StringInfo text, const SlotState *slot)
{
	appendStringInfoString(text, "{\"slot_name\":");
	escape_json(text, NameStr(slot->name));
	appendStringInfoString(text, ",\"plugin\":");
	escape_json(text, NameStr(slot->plugin));
	appendStringInfo(text, ",\"confirmed_flush_lsn\":\"%X/%X\",\"consumer_timeline\":%u",
					 LSN_FORMAT_ARGS(slot->confirmed_flush), slot->timeline);
	appendStringInfo(text, ",\"failover\":%s,\"two_phase\":%s",
					 slot->failover ? "true" : "false", slot->two_phase ? "true" : "false");
	if (slot->two_phase)
		appendStringInfo(text, ",\"two_phase_at\":\"%X/%X\"", LSN_FORMAT_ARGS(slot->two_phase_at));
	appendStringInfoChar(text, '}');
}

/*
 * Returns the document as JSON.  The system identifier is written as a string,
 * because many JSON parsers would round so large a number.
 */
Jsonb *
slot_export_write(const SlotExport *doc)
{
	StringInfoData text;
	ListCell   *cell;

	initStringInfo(&text);
	appendStringInfo(&text, "{\"format\":%d,\"system_identifier\":\"" UINT64_FORMAT "\",\"database\":",
					 FORMAT, doc->system_identifier);
	escape_json(&text, doc->database);
	appendStringInfo(&text, ",\"database_oid\":%u,\"timeline\":%u,\"timeline_history\":[",
					 doc->database_oid, doc->timeline);
	foreach(cell, doc->history)
	{
		const TimeLineHistoryEntry *entry = lfirst(cell);

		appendStringInfo(&text, "%s{\"timeline\":%u,\"begin_lsn\":\"%X/%X\"}",
						 foreach_current_index(cell) > 0 ? "," : "", entry->tli,
						 LSN_FORMAT_ARGS(entry->begin));
	}
	appendStringInfoString(&text, "],\"slots\":[");
	foreach(cell, doc->slots)
	{
		if (foreach_current_index(cell) > 0)
			appendStringInfoChar(&text, ',');
		write_slot(&text, lfirst(cell));
	}
	appendStringInfoString(&text, "]}");
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text.data)));
}

static void
require(bool condition, const char *key, const char *expected)
{
	if (!condition)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("malformed slot state document"),
				errdetail("\"%s\" must be %s.", key, expected),
				errhint("Pass what slotctl.export_slots() returned, whole and unchanged."));
}

/* NULL if the key is missing or its value is null. */
static JsonbValue *
member(JsonbContainer *object, const char *key)
{
	JsonbValue *value = getKeyJsonValueFromContainer(object, key, (int) strlen(key), NULL);

	return value != NULL && value->type != jbvNull ? value : NULL;
}

/* The empty string for anything but a string or a number. */
static char *
text_member(JsonbContainer *object, const char *key, bool allow_number)
{
	const JsonbValue *value = member(object, key);

	if (value != NULL && value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	if (value != NULL && value->type == jbvNumeric && allow_number)
		return numeric_normalize(value->val.numeric);
	return pstrdup("");
}

static uint64
number_member(JsonbContainer *object, const char *key, uint64 max)
{
	const char *text = text_member(object, key, true);
	unsigned long long number;

	errno = 0;
	number = strtoull(text, NULL, 10);
	require(text[strspn(text, "0123456789")] == '\0' && errno == 0 && number > 0 && number <= max,
			key, "a positive whole number");
	return number;
}

static NameData
name_member(JsonbContainer *object, const char *key)
{
	const char *text = text_member(object, key, false);
	NameData	name;

	require(text[0] != '\0' && strlen(text) < NAMEDATALEN, key, "a name");
	namestrcpy(&name, text);
	return name;
}

static XLogRecPtr
lsn_member(JsonbContainer *object, const char *key)
{
	XLogRecPtr	lsn = InvalidXLogRecPtr;

	require(position_parse_lsn(text_member(object, key, false), &lsn), key, "an LSN");
	return lsn;
}

static bool
flag_member(JsonbContainer *object, const char *key)
{
	const JsonbValue *value = member(object, key);

	require(value == NULL || value->type == jbvBool, key, "true or false");
	return value != NULL && value->val.boolean;
}

/* A list of JsonbContainer. */
static List *
objects_member(JsonbContainer *object, const char *key, uint32 max)
{
	const JsonbValue *array = member(object, key);
	const char *expected = psprintf("an array of at most %u objects", max);
	List	   *objects = NIL;

	require(array != NULL && array->type == jbvBinary && JsonContainerIsArray(array->val.binary.data) &&
			JsonContainerSize(array->val.binary.data) <= max, key, expected);
	for (uint32 i = 0; i < JsonContainerSize(array->val.binary.data); i++)
	{
		const JsonbValue *element = getIthJsonbValueFromContainer(array->val.binary.data, i);

		require(element->type == jbvBinary && JsonContainerIsObject(element->val.binary.data),
				key, expected);
		objects = lappend(objects, element->val.binary.data);
	}
	return objects;
}

static SlotState *
read_slot(JsonbContainer *object, TimeLineID timeline)
{
	SlotState  *slot = palloc0(sizeof(SlotState));

	slot->name = name_member(object, "slot_name");
	require(slot_name_is_valid(NameStr(slot->name)),
			"slot_name", "made of lower-case letters, digits and underscores");
	slot->plugin = name_member(object, "plugin");
	slot->confirmed_flush = lsn_member(object, "confirmed_flush_lsn");
	slot->failover = flag_member(object, "failover");
	slot->two_phase = flag_member(object, "two_phase");
	if (slot->two_phase)
		slot->two_phase_at = member(object, "two_phase_at") ? lsn_member(object, "two_phase_at") :
			slot->confirmed_flush;
	slot->timeline = member(object, "consumer_timeline") ?
		(TimeLineID) number_member(object, "consumer_timeline", PG_UINT32_MAX) : timeline;
	return slot;
}

static List *
read_history(JsonbContainer *root)
{
	const TimeLineHistoryEntry *newer = NULL;
	List	   *history = NIL;
	ListCell   *cell;

	foreach(cell, objects_member(root, "timeline_history", MAX_TIMELINES))
	{
		TimeLineHistoryEntry *entry = palloc0(sizeof(TimeLineHistoryEntry));

		entry->tli = (TimeLineID) number_member(lfirst(cell), "timeline", PG_UINT32_MAX);
		entry->begin = lsn_member(lfirst(cell), "begin_lsn");
		require(newer == NULL || (entry->tli < newer->tli && entry->begin <= newer->begin),
				"timeline_history", "in order, newest first");
		entry->end = newer != NULL ? newer->begin : InvalidXLogRecPtr;
		history = lappend(history, entry);
		newer = entry;
	}
	return history;
}

static int
by_name(const ListCell *a, const ListCell *b)
{
	return strcmp(NameStr(((SlotState *) lfirst(a))->name), NameStr(((SlotState *) lfirst(b))->name));
}

/*
 * Parses a document, or raises an error.  All of it is checked here, so that
 * no part of a damaged one is acted on.
 */
SlotExport
slot_export_read(Jsonb *json)
{
	JsonbContainer *root = &json->root;
	SlotExport	doc = {0};
	uint64		format;
	List	   *sorted;
	ListCell   *cell;

	require(JsonContainerIsObject(root), "state", "an object");
	format = number_member(root, "format", PG_UINT32_MAX);
	if (format > FORMAT)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot read slot state of format %u", (uint32) format),
				errdetail("It is newer than format %d, the latest that this pg_slotctl knows.", FORMAT),
				errhint("Upgrade pg_slotctl on this server."));

	doc.system_identifier = number_member(root, "system_identifier", PG_UINT64_MAX);
	doc.timeline = (TimeLineID) number_member(root, "timeline", PG_UINT32_MAX);
	doc.database = text_member(root, "database", false);
	require(doc.database[0] != '\0', "database", "a name");
	if (member(root, "database_oid"))
		doc.database_oid = (Oid) number_member(root, "database_oid", PG_UINT32_MAX);
	if (member(root, "timeline_history"))
		doc.history = read_history(root);
	foreach(cell, objects_member(root, "slots", MAX_SLOTS))
		doc.slots = lappend(doc.slots, read_slot(lfirst(cell), doc.timeline));

	sorted = list_copy(doc.slots);
	list_sort(sorted, by_name);
	for (int i = 1; i < list_length(sorted); i++)
		require(by_name(list_nth_cell(sorted, i - 1), list_nth_cell(sorted, i)) != 0,
				"slot_name", "different for each slot");
	return doc;
}
