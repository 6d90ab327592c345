/*
 * seek.c
 *	  Moving a user's slot, and telling those who have copies of it.
 */
#include "postgres.h"

#include "compat.h"
#include "history.h"
#include "requests.h"
#include "seek.h"
#include "timelines.h"

/* Best effort: the launcher notices the move by itself a moment later. */
static void
publish_slots(void)
{
	if (!RecoveryInProgress() && requests_launcher_is_running() && history_is_enabled())
		(void) requests_run_round(true);
}

static void
warn_of_synced_copies(const SlotState *state)
{
	ereport(WARNING,
			errcode(ERRCODE_WARNING),
			errmsg("copies of replication slot \"%s\" that the server synchronizes do not move back",
				   NameStr(state->name)),
			errdetail("Until the slot has passed %X/%X again, a failover to such a copy would skip changes.",
					  LSN_FORMAT_ARGS(state->confirmed_flush)),
			errhint("Check slotctl.slots on each standby with sync_replication_slots, and repeat the seek after a failover."));
}

/*
 * Moves the acquired slot; two_phase_at counts only if it is two-phase.  Returns
 * NULL, or the refusal with the slot unchanged.  Whoever moves a slot has
 * settled where its consumer stands, so it is no longer taken to have diverged.
 */
const char *
seek_acquired(XLogRecPtr position, XLogRecPtr two_phase_at, bool force)
{
	const SlotState old = slot_state_of(MyReplicationSlot);
	SlotNote	note = slot_note_read(NameStr(old.name));
	bool		back = position < old.confirmed_flush;
	SlotState	state = old;
	const char *refusal;

	/* Standbys must learn how far it had come, to know that it went back. */
	if (back && old.failover)
		publish_slots();

	state.confirmed_flush = position;
	if (state.two_phase)
		state.two_phase_at = two_phase_at;
	refusal = place_acquired(&state, (Target) {.force = force});
	if (refusal != NULL)
		return refusal;

	if (note.role != SLOT_UNKNOWN)
		slot_note_write(NameStr(old.name), (SlotNote) {note.role, timeline_current(), false});

	/*
	 * A copy that is left ahead would skip what the caller has just asked
	 * for.
	 */
	if (back && note.role != SLOT_UNKNOWN)
		publish_slots();
	if (back && old.failover)
		warn_of_synced_copies(&old);
	return NULL;
}
