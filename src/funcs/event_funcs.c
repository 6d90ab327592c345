/*
 * event_funcs.c
 *	  The rows of the views slot_events and timelines.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "commands/dbcommands.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/checks.h"
#include "base/compat.h"
#include "failover/event_log.h"
#include "wal/timelines.h"

PG_FUNCTION_INFO_V1(slotctl_slot_event_rows);
PG_FUNCTION_INFO_V1(slotctl_timeline_rows);

static const char *
kind_name(SlotEventKind kind)
{
	switch (kind)
	{
		case SLOT_EVENT_CREATED:
			return "created";
		case SLOT_EVENT_MOVED:
			return "moved";
		case SLOT_EVENT_DROPPED:
			return "dropped";
		case SLOT_EVENT_INVALIDATED:
			return "invalidated";
		case SLOT_EVENT_RESTORED:
			return "restored";
		case SLOT_EVENT_DIVERGED:
			return "diverged";
	}
	return "unknown";
}

static void
add_event(const ReturnSetInfo *result, const LoggedEvent *logged)
{
	const SlotEvent *event = &logged->event;
	const char *database = get_database_name(event->database);
	NameData	database_name;
	Datum		values[] = {
		TimestampTzGetDatum(event->time), NameGetDatum(&event->slot.name), NameGetDatum(&database_name),
		NameGetDatum(&event->slot.plugin), CStringGetTextDatum(kind_name(event->kind)),
		LSNGetDatum(event->from_lsn), LSNGetDatum(event->to_lsn), NameGetDatum(&logged->role)
	};
	bool		nulls[] = {
		false, false, database == NULL,
		false, false,
		XLogRecPtrIsInvalid(event->from_lsn), XLogRecPtrIsInvalid(event->to_lsn), NameStr(logged->role)[0] == '\0'
	};

	namestrcpy(&database_name, database != NULL ? database : "");
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* The stored events and then the queued ones, oldest first. */
Datum
slotctl_slot_event_rows(PG_FUNCTION_ARGS)
{
	ListCell   *cell;

	require_monitor();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, event_log_read())
		add_event((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell));
	return (Datum) 0;
}

/* This server's timeline and its ancestors. */
Datum
slotctl_timeline_rows(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List	   *history;

	require_monitor();
	InitMaterializedSRF(fcinfo, 0);
	history = timeline_history();
	for (int i = list_length(history) - 1; i >= 0; i--)
	{
		const TimeLineHistoryEntry *entry = list_nth(history, i);
		Datum		values[] = {Int64GetDatum(entry->tli), LSNGetDatum(entry->begin)};
		bool		nulls[] = {false, false};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
