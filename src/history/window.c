/*
 * window.c
 *	  The positions that history can serve.
 *
 * The window is stored nowhere.  It follows from the marks, from what the
 * keeper holds at this moment, and from the events that have made earlier WAL
 * unreadable.  So it is true at once, whatever happens to the keeper or the
 * database, and does not wait for a worker to notice.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "history/keeper.h"
#include "history/row_versions.h"
#include "history/unreadable.h"
#include "history/window.h"
#include "wal/wal_segments.h"

/*
 * Finds the first mark that needs no WAL before lsn and no catalog row of a
 * transaction before xmin, which may be invalid.  If there is none, returns
 * false and leaves *mark unchanged.
 */
bool
window_first_mark(XLogRecPtr lsn, TransactionId xmin, Mark *mark)
{
	MarkScan   *scan = marks_from_lsn(lsn, ForwardScanDirection);
	bool		found = false;
	Mark		candidate;

	while (!found && marks_next(scan, &candidate))
		found = TransactionIdFollowsOrEquals(candidate.xmin, xmin);
	marks_end(scan);
	if (found)
		*mark = candidate;
	return found;
}

/* The sentence for a keeper whose WAL is not all in pg_wal. */
char *
window_missing_wal_detail(void)
{
	return psprintf("The WAL before segment %s was removed from pg_wal although the keeper held it, by pg_resetwal or by hand.",
					wal_segment_name(wal_oldest()));
}

static TransactionId
next_xid(TransactionId xid)
{
	TransactionIdAdvance(xid);
	return xid;
}

/* Moves the horizon to the first mark from lsn and xmin on, if it is older. */
static void
cut_window(Window *window, XLogRecPtr lsn, TransactionId xmin, WindowLimit limit, const char *detail)
{
	Mark	   *horizon = &window->horizon;

	if (XLogRecPtrIsInvalid(horizon->lsn) || (horizon->lsn >= lsn && TransactionIdFollowsOrEquals(horizon->xmin, xmin)))
		return;
	window->limit = limit;
	window->detail = detail;
	if (!window_first_mark(Max(horizon->lsn, lsn), xmin, horizon))
	{
		horizon->lsn = InvalidXLogRecPtr;
		window->awaited_xmin = xmin;
	}
}

static void
cut_unreadable(Window *window)
{
	const UnreadableEvent *event;
	Mark		after;

	if (!wal_is_present(window->held_lsn))
		cut_window(window, wal_oldest(), InvalidTransactionId, LIMIT_UNREADABLE, window_missing_wal_detail());
	cut_window(window, InvalidXLogRecPtr, oldest_xid_with_status(), LIMIT_UNREADABLE, WINDOW_PG_XACT_DETAIL);

	if (!XLogRecPtrIsInvalid(window->horizon.lsn) &&
		(event = unreadable_newest(UNREADABLE_DATABASE_MOVED, window->horizon.xmin)) != NULL)
		cut_window(window, InvalidXLogRecPtr, next_xid(event->xid), LIMIT_UNREADABLE, event->detail);

	/* After a rewrite, the part that the keeper holds in pg_wal still works. */
	if (!XLogRecPtrIsInvalid(window->horizon.lsn) && window->horizon.lsn < window->held_lsn &&
		(event = unreadable_newest(UNREADABLE_CATALOG_REWRITTEN, window->horizon.xmin)) != NULL)
		cut_window(window,
				   window_first_mark(window->horizon.lsn, next_xid(event->xid), &after) ?
				   Min(after.lsn, window->held_lsn) : window->held_lsn,
				   InvalidTransactionId, LIMIT_UNREADABLE, event->detail);
}

/* A standby is told the primary's horizon but not the reason, and has to infer it. */
static WindowLimit
limit_on_standby(const Window *window)
{
	TimestampTz cutoff = GetCurrentTimestamp() - (int64) slotctl_history_retention * USECS_PER_SEC;
	Mark		first;
	Mark		newest;

	if (window->horizon.time <= cutoff)
		return LIMIT_RETENTION;
	if (marks_newest(&newest) && marks_first(marks_from_lsn(newest.horizon_lsn, ForwardScanDirection), &first) &&
		TransactionIdPrecedes(first.xmin, newest.horizon_xmin))
		return LIMIT_CATALOG_SIZE;
	if (keeper_is_limited_to_pg_wal() && wal_end() >= window->held_lsn + keeper_limit() / 2)
		return LIMIT_WAL_SIZE;
	return LIMIT_START;
}

/* Works out this database's window, as ranges can use it.  Needs a transaction. */
Window
window_read(void)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);
	Window		window = {0};
	WindowState state;
	MarkChain	chain;
	TransactionId xmin;
	Mark		newest;

	window.kept = keeper != NULL && slot_is_usable(keeper);
	if (!window.kept)
		return window;
	window.held_lsn = keeper->data.restart_lsn;

	/* On a standby it is the primary's keeper that holds the catalog rows. */
	state = window_state_read(MyDatabaseId);
	if (RecoveryInProgress())
		xmin = marks_newest(&newest) ? newest.horizon_xmin : InvalidTransactionId;
	else
	{
		xmin = window_state_xmin(&state, keeper->data.catalog_xmin);
		window.limit = state.limit;
		window.detail = state.detail[0] != '\0' ? pstrdup(state.detail) : NULL;
	}
	if (!TransactionIdIsValid(xmin) || !window_first_mark(keeper->data.confirmed_flush, xmin, &window.horizon))
		return window;
	if (RecoveryInProgress())
		window.limit = limit_on_standby(&window);

	if (keeper_is_limited_to_pg_wal())
		cut_window(&window, window.held_lsn, InvalidTransactionId, LIMIT_WAL_SIZE, NULL);
	cut_unreadable(&window);
	if (XLogRecPtrIsInvalid(window.horizon.lsn))
		return window;

	if (marks_find_chain(window.horizon.lsn, &chain))
		window.oldest = chain.last;
	else
		window.awaited_xmin = chain.last.xmax;
	return window;
}

/* The first mark after the end of a transaction, or failing that the present moment. */
static Mark
first_mark_after(XLogRecPtr from, TransactionId xid)
{
	Mark		mark = {.lsn = wal_now(), .time = GetCurrentTimestamp()};

	(void) window_first_mark(from, next_xid(xid), &mark);
	return mark;
}

/* Returns a position, not always the first, before which a transaction has ended. */
XLogRecPtr
window_position_after(TransactionId xid)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);

	return keeper != NULL ? first_mark_after(keeper->data.confirmed_flush, xid).lsn : wal_now();
}

/*
 * Like window_read(), but for the positions at which a slot can be placed too.
 * That differs only after a user catalog table has been dropped.
 */
Window
window_read_for_slots(void)
{
	Window		window = window_read();
	const UnreadableEvent *event;
	Mark		after;

	if (XLogRecPtrIsInvalid(window.oldest.lsn) ||
		(event = unreadable_newest(UNREADABLE_TABLE_DROPPED, window.horizon.xmin)) == NULL)
		return window;
	after = first_mark_after(window.horizon.lsn, event->xid);
	if (after.lsn > window.oldest.lsn)
	{
		window.limit = LIMIT_UNREADABLE;
		window.detail = psprintf("%s Ranges, change_log and undo still reach back to %X/%X.",
								 event->detail, LSN_FORMAT_ARGS(window.oldest.lsn));
		window.oldest = after;
	}
	return window;
}

/* The window's oldest position that needs no archive; its lsn is invalid if there is none. */
Mark
window_oldest_local(const Window *window)
{
	XLogRecPtr	local = window->horizon.lsn < window->held_lsn ? wal_oldest() : window->held_lsn;
	MarkChain	chain;
	Mark		first;

	if (XLogRecPtrIsInvalid(window->oldest.lsn) || window->horizon.lsn >= local)
		return window->oldest;
	if (!window_first_mark(local, InvalidTransactionId, &first) || !marks_find_chain(first.lsn, &chain))
		return (Mark) {0};
	return chain.last.lsn > window->oldest.lsn ? chain.last : window->oldest;
}

/*
 * Does the keeper hold every catalog row that decoding from a restart point
 * reads, although its catalog_xmin is past that point's xmin?  If so, sets
 * *held to the catalog_xmin that a slot there may have.  The caller has reserved
 * xmin, so that the answer stays true.
 */
bool
window_protects(XLogRecPtr restart_lsn, TransactionId xmin, TransactionId *held)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);
	WindowState state;

	if (RecoveryInProgress() || keeper == NULL || !slot_is_usable(keeper) ||
		keeper->data.confirmed_flush > restart_lsn || !TransactionIdPrecedes(xmin, keeper->data.catalog_xmin) ||
		TransactionIdPrecedes(xmin, oldest_xid_with_status()))
		return false;
	state = window_state_read(MyDatabaseId);
	if (TransactionIdFollows(window_state_xmin(&state, keeper->data.catalog_xmin), xmin))
		return false;
	*held = keeper->data.catalog_xmin;
	return true;
}
