/*
 * window.c
 *	  The positions that history can serve.
 *
 * The window is stored nowhere.  It follows from the marks and from what the
 * keeper holds at this moment.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "history/keeper.h"
#include "history/window.h"
#include "slot/slot_access.h"

/* The first mark that needs no WAL before lsn and no catalog row before xmin. */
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

Window
window_read(void)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);
	Window		window = {0};
	MarkChain	chain = {0};
	bool		complete = false;
	TransactionId xmin;
	MarkScan   *scan;
	Mark		mark;

	window.kept = keeper != NULL && slot_is_usable(keeper);
	if (!window.kept)
		return window;
	window.held_lsn = keeper->data.restart_lsn;

	/* On a standby it is the primary's keeper that holds the catalog rows. */
	xmin = keeper->data.catalog_xmin;
	if (RecoveryInProgress() && marks_newest(&mark))
		xmin = mark.horizon_xmin;
	if (!TransactionIdIsValid(xmin) ||
		!window_first_mark(keeper->data.confirmed_flush, xmin, &window.horizon))
		return window;

	scan = marks_from_lsn(window.horizon.lsn, ForwardScanDirection);
	while (!complete && marks_next(scan, &mark))
		complete = mark_chain_extend(&chain, &mark);
	marks_end(scan);

	if (complete)
		window.oldest = chain.last;
	else
		window.awaited_xmin = chain.last.xmax;
	return window;
}
