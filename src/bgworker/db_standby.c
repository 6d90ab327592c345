/*
 * db_standby.c
 *	  A round on a standby, and the first one after its promotion.
 *
 * A standby has a keeper of its own, which follows the primary's floor, and
 * copies of the carried slots, which slot_sync.c looks after.
 *
 * The slots that this server carried when it was the primary become copies
 * too, but not before another primary's mark has come: HA tools start a crashed
 * primary as a standby and then promote it, and its slots are still the real
 * ones.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/settings.h"
#include "bgworker/db_standby.h"
#include "failover/slot_sync.h"
#include "history/keeper.h"
#include "restart/verify_horizon.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "wal/wal_reader.h"

/* Makes a keeper.  Returns the oldest LSN from which it has WAL and rewrite mappings. */
static XLogRecPtr
start_keeper(void)
{
	XLogRecPtr	lsn = wal_first_record(lsn_max(pin_oldest_wal(), keeper_oldest_allowed()));

	keeper_create(lsn);
	return proof_mappings_since(lsn);
}

/*
 * Others take the keeper's xmin for proof, so the acquired keeper claims none
 * that the floor does not vouch for both before and after the claim.
 */
static void
hold_floor(TransactionId floor_xmin)
{
	TransactionId held = MyReplicationSlot->data.catalog_xmin;
	const char *why_not;

	if (standby_keeper_lacks_xmin())
		floor_xmin = InvalidTransactionId;
	else if (!TransactionIdIsValid(floor_xmin))
		return;
	keeper_move(InvalidXLogRecPtr, InvalidXLogRecPtr, floor_xmin);

	if (TransactionIdIsValid(floor_xmin) &&
		(!TransactionIdIsValid(held) || TransactionIdPrecedes(floor_xmin, held)))
	{
		TransactionId again = proof_floor(&why_not);

		if (!TransactionIdIsValid(again) || TransactionIdFollows(again, floor_xmin))
			keeper_move(InvalidXLogRecPtr, InvalidXLogRecPtr, again);
	}
}

/* Follows the primary's floor, within this server's own limit. */
static void
follow_keeper(const Mark *newest, TransactionId floor_xmin)
{
	XLogRecPtr	from = lsn_max(newest->floor_lsn, keeper_oldest_allowed());
	Mark		floor;

	if (!keeper_acquire())
		from = lsn_max(from, start_keeper());
	slot_note_write(NameStr(MyReplicationSlot->data.name), (SlotNote) {.role = SLOT_COPY});

	if (!marks_first(marks_from_lsn(from, ForwardScanDirection), &floor))
		floor.redo = floor.lsn = wal_first_record(lsn_max(from, MyReplicationSlot->data.restart_lsn));

	/* After a promotion, page images count from our own last restartpoint. */
	keeper_move(floor.lsn, lsn_min(floor.redo, GetRedoRecPtr()),
				MyReplicationSlot->data.catalog_xmin);
	hold_floor(floor_xmin);
	ReplicationSlotRelease();
}

/*
 * Reads the slots before the floor: against a newer floor than their own they
 * can only seem less safe, and the mark that brought it brings another round.
 * False if this database has no mark.
 */
static bool
begin_following(Following *following, Mark *newest)
{
	const char *why_not;

	following->carried = carried_read();
	if (!marks_newest(newest))
		return false;
	following->newest_mark = newest->lsn;
	following->floor_xmin = proof_floor(&why_not);
	following->spare_imported = standby_guards_slots();
	following->abandoned = !following->taking_over && !TransactionIdIsValid(following->floor_xmin) &&
		wal_now() - newest->lsn > history_max_bytes();
	return true;
}

/* Did this server write the newest mark itself, as a primary? */
static bool
was_last_to_lead(const Following *following)
{
	const ReplicationSlot *keeper = keeper_copy(MyDatabaseId);

	return keeper != NULL && TransactionIdIsValid(following->floor_xmin) &&
		slot_note_read(NameStr(keeper->data.name)).role == SLOT_ORIGINAL &&
		following->newest_mark < slot_note_as_of(NameStr(keeper->data.name));
}

/* Called in a transaction with history_lock() held, like the two that follow. */
void
follow_round(RoundResult *result)
{
	Following	following = {.how.cheap_only = true};
	Mark		newest;

	/* Rows without a mark of this database were copied from a template. */
	if (!begin_following(&following, &newest) || was_last_to_lead(&following))
		return;

	/* The keeper goes first, to get a slot and to hold what new copies need. */
	if (keeper_copy(MyDatabaseId) == NULL)
		follow_keeper(&newest, following.floor_xmin);
	copies_update(&following);
	follow_keeper(&newest, following.floor_xmin);
	result->floor_xmin = following.floor_xmin;
}

/* The names of this database's slots, keeper included, that have the role. */
static List *
slots_in_role(SlotRole role)
{
	List	   *names = NIL;
	ListCell   *cell;

	foreach(cell, slots_copy())
	{
		ReplicationSlot *slot = lfirst(cell);

		if (slot->data.database == MyDatabaseId && slot_note_read(NameStr(slot->data.name)).role == role)
			names = lappend(names, NameStr(slot->data.name));
	}
	return names;
}

/* From here on the slots are the real ones, and no round may drop or move them. */
static void
make_original(SlotRole role)
{
	ListCell   *cell;

	foreach(cell, slots_in_role(role))
	{
		SlotNote	note = slot_note_read(lfirst(cell));

		note.role = SLOT_ORIGINAL;
		slot_note_write(lfirst(cell), note);
	}
}

/*
 * If this database was following until now, applies the last mark that came
 * and checks every slot once more.  New connections wait meanwhile.
 */
void
follow_take_over(void)
{
	const ReplicationSlot *keeper = keeper_copy(MyDatabaseId);
	Following	following = {.taking_over = true};
	Mark		newest;

	if (slots_in_role(SLOT_COPY) == NIL)
		return;

	/* From promotion on, the floor is only as good as our own hold on it. */
	if (begin_following(&following, &newest))
	{
		following.how.trust_floor = keeper != NULL && slot_is_usable(keeper) &&
			TransactionIdIsValid(keeper->data.catalog_xmin);
		copies_update(&following);
	}

	if (!following.how.trust_floor || !TransactionIdIsValid(following.floor_xmin))
		(void) keeper_drop();
	else if (keeper_acquire())
	{
		keeper_move(InvalidXLogRecPtr, InvalidXLogRecPtr, following.floor_xmin);
		ReplicationSlotRelease();
	}
	make_original(SLOT_IMPORTED);
	make_original(SLOT_COPY);
}

/* History has been turned off: copies would only go stale and pin WAL. */
void
follow_stop(bool in_recovery)
{
	Following	following = {.taking_over = !in_recovery, .abandoned = in_recovery};

	following.spare_imported = !in_recovery || standby_guards_slots();
	copies_review_uncarried(&following);
}
