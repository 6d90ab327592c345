/*
 * window_state.c
 *	  What the worker remembers about a window beyond the keeper's own fields.
 *
 * It is a file in the keeper's directory, and so shares the keeper's fate and
 * needs no storage relation.  Without the file the window is never wrong: it
 * lacks the reason for its start, and begins at the keeper's catalog_xmin.
 */
#include "postgres.h"

#include "storage/lwlock.h"

#include "base/state_file.h"
#include "history/keeper.h"
#include "history/window_state.h"

static char *
state_path(Oid database)
{
	return psprintf("pg_replslot/%s/pg_slotctl_window", keeper_name(database));
}

/* Reads the state.  A new keeper's is all zeroes. */
WindowState
window_state_read(Oid database)
{
	WindowState state;

	(void) state_file_read(state_path(database), &state, sizeof(state));
	return state;
}

/* Changes the reason in *state.  "detail" may be NULL. */
void
window_state_set_limit(WindowState *state, WindowLimit limit, const char *detail)
{
	state->limit = limit;
	strlcpy(state->detail, detail != NULL ? detail : "", sizeof(state->detail));
}

/* Stores the state durably, unless that is what the file has already. */
void
window_state_write(Oid database, const WindowState *state, int elevel)
{
	WindowState old = window_state_read(database);

	if (old.limit == state->limit && strcmp(old.detail, state->detail) == 0 &&
		old.shared_files == state->shared_files &&
		old.release.needed_xmin == state->release.needed_xmin &&
		old.release.checked_xmin == state->release.checked_xmin)
		return;

	/* The launcher has not acquired the keeper; see slot_meta.c for the lock. */
	LWLockAcquire(ReplicationSlotAllocationLock, LW_SHARED);
	state_file_write(state_path(database), state, sizeof(*state), elevel);
	LWLockRelease(ReplicationSlotAllocationLock);
}

/*
 * Given the keeper's catalog_xmin, returns the oldest transaction from which
 * on it holds all the catalog rows that decoding reads.
 */
TransactionId
window_state_xmin(const WindowState *state, TransactionId held)
{
	const CatalogRelease *release = &state->release;

	if (TransactionIdIsValid(held) && TransactionIdIsValid(release->checked_xmin) &&
		TransactionIdPrecedes(release->needed_xmin, held) &&
		TransactionIdPrecedesOrEquals(held, release->checked_xmin))
		return release->needed_xmin;
	return held;
}
