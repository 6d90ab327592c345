/*
 * standby_slots.c
 *	  How far the standbys in standby_slot_names have flushed.
 *
 * A physical slot's restart_lsn is what its standby last reported as flushed.
 *
 * An item of the setting that matches no such slot counts as a standby that has
 * flushed nothing, so that a typing error cannot turn the protection off.  The
 * exception is an item that matches this server's own primary_slot_name: the
 * setting is cloned to standbys, and a promoted one must not wait for itself.
 * If a slot of that name does exist here, another standby has taken the name
 * over, and it counts like any other.
 */
#include "postgres.h"

#include "replication/walreceiver.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/pause.h"
#include "base/settings.h"
#include "failover/slot_filter.h"
#include "failover/standby_slots.h"
#include "slot/slot_access.h"

typedef struct Standby
{
	const char *name;			/* of its slot, or the item that matches none */
	bool		exists;
	bool		is_connected;
	XLogRecPtr	flushed;
} Standby;

static List *
add_standby(List *standbys, Standby standby)
{
	Standby    *entry;
	ListCell   *cell;

	foreach(cell, standbys)
	{
		if (strcmp(((Standby *) lfirst(cell))->name, standby.name) == 0)
			return standbys;
	}
	entry = palloc(sizeof(Standby));
	*entry = standby;
	return lappend(standbys, entry);
}

/* A pattern leaves out temporary slots, such as that of a base backup. */
static bool
stands_for(const FilterItem *item, const ReplicationSlot *slot)
{
	return SlotIsPhysical(slot) && (item->kind == FILTER_NAME || slot->data.persistency == RS_PERSISTENT) &&
		slot_filter_matches(item, NameStr(slot->data.name), "");
}

static bool
stands_for_this_server(const FilterItem *item)
{
	return PrimarySlotName != NULL && PrimarySlotName[0] != '\0' &&
		slot_filter_matches(item, PrimarySlotName, "");
}

/* The Standby list that the setting stands for.  NIL if nothing is to be held back. */
static List *
listed_standbys(void)
{
	List	   *standbys = NIL;
	List	   *slots;
	ListCell   *item_cell;
	ListCell   *slot_cell;

	/* On a standby, the setting is for after its promotion. */
	if (slotctl_standby_slots_min_confirmed == 0 || RecoveryInProgress())
		return NIL;

	slots = slots_read();
	foreach(item_cell, slot_filter_standbys())
	{
		const FilterItem *item = lfirst(item_cell);
		bool		found = false;

		foreach(slot_cell, slots)
		{
			const ReplicationSlot *slot = lfirst(slot_cell);

			if (!stands_for(item, slot))
				continue;
			found = true;
			standbys = add_standby(standbys, (Standby) {
				.name = NameStr(slot->data.name),
				.exists = true,
				.is_connected = slot->active_pid != 0,
				.flushed = slot_is_invalidated(slot) ? InvalidXLogRecPtr : slot->data.restart_lsn,
			});
		}
		if (!found && !stands_for_this_server(item))
			standbys = add_standby(standbys, (Standby) {.name = item->value});
	}
	return standbys;
}

static int
latest_first(const ListCell *a, const ListCell *b)
{
	XLogRecPtr	left = ((Standby *) lfirst(a))->flushed;
	XLogRecPtr	right = ((Standby *) lfirst(b))->flushed;

	return (left < right) - (left > right);
}

/* The LSN that enough of the standbys have flushed. */
static XLogRecPtr
flushed_by_enough(List *standbys)
{
	int			needed = slotctl_standby_slots_min_confirmed;
	int			count = list_length(standbys);

	if (count == 0)
		return PG_UINT64_MAX;
	list_sort(standbys, latest_first);
	return ((Standby *) list_nth(standbys, (needed < 0 ? count : Min(needed, count)) - 1))->flushed;
}

/*
 * The LSN up to which consumers may read; PG_UINT64_MAX if nothing is to be
 * held back.  Leaves no memory behind, since walsenders call it in a loop.
 */
XLogRecPtr
standby_slots_flushed(void)
{
	static MemoryContext work = NULL;
	MemoryContext caller;
	XLogRecPtr	flushed;

	if (slotctl_standby_slot_names[0] == '\0')
		return PG_UINT64_MAX;
	if (work == NULL)
		work = AllocSetContextCreate(TopMemoryContext, "pg_slotctl standby slots", ALLOCSET_DEFAULT_SIZES);

	MemoryContextReset(work);
	caller = MemoryContextSwitchTo(work);
	flushed = flushed_by_enough(listed_standbys());
	MemoryContextSwitchTo(caller);
	return flushed;
}

/* The same, after giving the standbys a bounded time to flush the LSN. */
XLogRecPtr
standby_slots_await(XLogRecPtr lsn, int timeout_ms)
{
	TimestampTz deadline = pause_deadline(timeout_ms);
	int			delay_ms = FIRST_DELAY_MS;
	XLogRecPtr	flushed;

	while ((flushed = standby_slots_flushed()) < lsn && GetCurrentTimestamp() < deadline)
		pause_longer(&delay_ms, PAUSE_STANDBY_FLUSH);
	return flushed;
}

/* Sentences that name the standbys which have not flushed the LSN. */
char *
standby_slots_describe_wait(XLogRecPtr lsn)
{
	StringInfoData text;
	ListCell   *cell;

	initStringInfo(&text);
	appendStringInfo(&text, "slotctl.standby_slot_names is \"%s\".", slotctl_standby_slot_names);
	foreach(cell, listed_standbys())
	{
		const Standby *standby = lfirst(cell);

		if (!standby->exists)
			appendStringInfo(&text, " No physical slot matches \"%s\".", standby->name);
		else if (standby->flushed < lsn)
			appendStringInfo(&text, " The standby of slot \"%s\" has flushed %X/%X%s.", standby->name,
							 LSN_FORMAT_ARGS(standby->flushed), standby->is_connected ? "" : " and is not connected");
	}
	return text.data;
}
