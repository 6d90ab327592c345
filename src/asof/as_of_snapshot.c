/*
 * as_of_snapshot.c
 *	  A snapshot that lies between two positions.
 *
 * Transactions do not become visible in the order of their commit records, and
 * not at the moment when those are written.  So a snapshot matches no position
 * exactly.  It can only be made to see every commit before one position, and no
 * commit after another.  Each takes a wait, one on a primary and one on a standby.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "asof/as_of_snapshot.h"
#include "base/compat.h"
#include "base/pause.h"
#include "wal/wal_segments.h"

static void
wait_if_committed(TransactionId xid)
{
	if (TransactionIdDidCommit(xid))
		XactLockTableWait(xid, NULL, NULL, XLTW_None);
}

/*
 * Waits until each transaction whose commit record has been written is visible.
 * Such a one first holds off checkpoints, until it has updated pg_xact.  Then it
 * can go on running for long, if it waits for a synchronous standby.
 */
static void
wait_for_written_commits(void)
{
	int			count;
	VirtualTransactionId *committing = GetVirtualXIDsDelayingChkpt(&count, DELAY_CHKPT_START);
	int			delay_ms = 1;
	Snapshot	snapshot;
	TransactionId next;

	while (count > 0 && HaveVirtualXIDsDelayingChkpt(committing, count, DELAY_CHKPT_START))
		pause_longer(&delay_ms, PAUSE_COMMIT);

	snapshot = RegisterSnapshot(GetLatestSnapshot());
	next = ReadNextTransactionId();
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		wait_if_committed(snapshot->xip[i]);
	for (TransactionId xid = snapshot->xmax; TransactionIdPrecedes(xid, next);)
	{
		wait_if_committed(xid);
		TransactionIdAdvance(xid);
	}
	UnregisterSnapshot(snapshot);
}

/*
 * Returns a registered snapshot that sees every commit that is in the WAL now,
 * whatever the isolation level, and nothing of the current transaction.
 */
Snapshot
as_of_snapshot_take(void)
{
	Snapshot	snapshot;

	if (!RecoveryInProgress())
		wait_for_written_commits();

	/* Registering makes a private copy. */
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	snapshot->curcid = FirstCommandId;
	return snapshot;
}

/*
 * A position after every commit that any snapshot has seen so far.  On a standby,
 * a commit is visible a moment before its record counts as replayed.
 */
XLogRecPtr
as_of_snapshot_end(void)
{
	if (RecoveryInProgress())
	{
		XLogRecPtr	being_replayed = GetCurrentReplayRecPtr(NULL);
		int			delay_ms = 1;

		while (wal_now() < being_replayed)
			pause_longer(&delay_ms, PAUSE_REPLAY);
	}
	return wal_now();
}
