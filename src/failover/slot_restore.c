/*
 * slot_restore.c
 *	  Bringing back a slot that was dropped or invalidated.
 *
 * An invalidated slot still has its own state.  That of a dropped slot comes
 * from the event log, where the position is never later than the one that its
 * consumer had confirmed.  So the consumer can get changes again but misses none.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "utils/timestamp.h"

#include "base/checks.h"
#include "base/compat.h"
#include "failover/event_log.h"
#include "failover/slot_restore.h"
#include "history/window.h"
#include "position/slot_move.h"
#include "slot/slot_access.h"
#include "wal/timelines.h"

/* The drops of slots of this name since one was last restored, newest first. */
static List *
unrestored_drops(const char *name)
{
	List	   *drops = NIL;
	ListCell   *cell;

	foreach(cell, event_log_read())
	{
		SlotEvent  *event = &((LoggedEvent *) lfirst(cell))->event;

		if (strcmp(NameStr(event->slot.name), name) != 0)
			continue;
		if (event->kind == SLOT_EVENT_RESTORED)
			drops = NIL;
		else if (event->kind == SLOT_EVENT_DROPPED)
			drops = lcons(event, drops);
	}
	return drops;
}

static void
refuse_unknown(const char *name, bool exists)
{
	if (exists)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" needs no restoring", name),
				errdetail("It is valid, and slotctl.slot_events shows no drop that is still to be taken back."),
				errhint("To move it, use slotctl.seek_slot()."));
	ereport(ERROR,
			errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("no dropped replication slot \"%s\" is on record", name),
			errdetail("slotctl.slot_events has the slots that were dropped while the library was preloaded."),
			errhint("Check the name, or pass the consumer's stored offset to slotctl.create_slot()."));
}

static void
check_database(const SlotEvent *drop)
{
	const char *database = get_database_name(drop->database);

	if (drop->database != MyDatabaseId)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot restore replication slot \"%s\" in this database", NameStr(drop->slot.name)),
				database != NULL ? errdetail("It belonged to database \"%s\".", database) :
				errdetail("It belonged to a database that has been dropped."),
				database != NULL ? errhint("Connect to that database.") : 0);
}

/* The slot that a consumer created on finding none may have been dropped in turn. */
static void
warn_of_earlier_drop(const SlotEvent *earlier, XLogRecPtr position)
{
	XLogRecPtr	oldest = window_read().oldest.lsn;

	if (earlier->database == MyDatabaseId && earlier->from_lsn < position &&
		!XLogRecPtrIsInvalid(oldest) && earlier->from_lsn >= oldest)
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("replication slot \"%s\" has been dropped more than once", NameStr(earlier->slot.name)),
				errdetail("It is restored as it was last. An earlier slot of that name was at %X/%X when it was dropped at %s.",
						  LSN_FORMAT_ARGS(earlier->from_lsn), timestamptz_to_str(earlier->time)),
				errhint("If the consumer has not read on from there, run slotctl.seek_slot('%s', '%X/%X').",
						NameStr(earlier->slot.name), LSN_FORMAT_ARGS(earlier->from_lsn)));
}

/* Puts the acquired, invalidated slot back at its position, which *arg gets. */
static const char *
revive_acquired(void *arg)
{
	SlotState  *state = arg;

	*state = slot_state_of(MyReplicationSlot);
	return slot_move_restore(state);
}

/* Gives the acquired slot, which has taken a dropped slot's name, its state. */
static const char *
replace_acquired(void *arg)
{
	SlotState  *state = arg;
	const char *refusal;

	if (MyReplicationSlot->data.persistency != RS_PERSISTENT)
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("a temporary replication slot has taken the name \"%s\"", NameStr(state->name)),
				errhint("Drop it first."));

	/* Somebody who has put it further back has a reason. */
	state->confirmed_flush = Min(state->confirmed_flush, MyReplicationSlot->data.confirmed_flush);
	refusal = slot_move_restore(state);
	if (refusal == NULL && state->timeline != timeline_current())
		slot_meta_write(NameStr(state->name), (SlotMeta) {SLOT_ORIGINAL, state->timeline, false});
	return refusal;
}

/*
 * Brings back the slot of this database that had this name, and returns its
 * position.  Raises an error, with nothing changed, if that cannot be done
 * exactly.  For a primary only.
 */
XLogRecPtr
slot_restore(const char *name)
{
	List	   *drops = unrestored_drops(name);
	const ReplicationSlot *slot = slot_read(name);
	const char *refusal;
	SlotState	state;

	if (slot != NULL && slot_is_invalidated(slot))
		refusal = slot_move_with_slot(name, revive_acquired, &state);
	else
	{
		const SlotEvent *drop;

		if (drops == NIL)
			refuse_unknown(name, slot != NULL);
		drop = linitial(drops);
		drops = list_delete_first(drops);
		check_database(drop);
		state = drop->slot;
		state.confirmed_flush = drop->from_lsn;
		require_plugin(NameStr(state.plugin));

		/* The role keeps the check for a consumer that read another timeline. */
		if (slot == NULL)
			refusal = slot_move_restore_new(&state, state.timeline != timeline_current() ? SLOT_ORIGINAL : SLOT_UNKNOWN);
		else
			refusal = slot_move_with_slot(name, replace_acquired, &state);

		/*
		 * The dropped slot had offered what precedes, but that record went
		 * with it.
		 */
		if (refusal == NULL)
			slot_meta_set_offered_from(name, InvalidXLogRecPtr);
	}

	if (refusal != NULL)
		restart_point_refuse(&(RestartRequest) {.position = state.confirmed_flush}, refusal);
	if (drops != NIL)
		warn_of_earlier_drop(linitial(drops), state.confirmed_flush);
	return state.confirmed_flush;
}
