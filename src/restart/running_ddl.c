/*
 * running_ddl.c
 *	  Restart points for servers that forget the DDL that runs across one.
 *
 * A slot's reader starts at restart_lsn, and so misses the catalog changes that
 * the transactions running there have already made.  Early minor releases of 14
 * and 15 then leave those changes out of every later snapshot, and decode rows
 * with the wrong columns and no error.  On such a server, a slot must restart
 * where no DDL is under way.  Ranges need not: they read from the plan's
 * read_lsn on.
 */
#include "postgres.h"

#include "base/compat.h"
#include "restart/running_ddl.h"
#include "wal/wal_reader.h"

/* Lists of OIDs stand in for lists of transaction IDs, which came in 16. */
static List *
without_ended(List *xids, XLogReaderState *record)
{
	TransactionId *subxids;
	int			count = wal_ended_subxids(record, &subxids);

	for (int i = 0; i < count; i++)
		xids = list_delete_oid(xids, subxids[i]);
	return list_delete_oid(xids, wal_ended_xid(record));
}

/* Is DDL that this server would forget under way at the plan's restart point? */
static bool
forgets_ddl(const RestartPlan *plan)
{
	XLogReaderState *reader = wal_open(plan->read_lsn, plan->restart_lsn);
	bool		only_subxacts = server_recalls_running_ddl();
	List	   *subxacts = NIL;
	List	   *running = NIL;

	while (wal_next(reader))
	{
		TransactionId xid = XLogRecGetXid(reader);

		if (TransactionIdIsValid(wal_ended_xid(reader)))
		{
			subxacts = without_ended(subxacts, reader);
			running = without_ended(running, reader);
		}
		else if (TransactionIdFollowsOrEquals(xid, plan->xmin))
		{
			/* Only its first record tells that this is a subtransaction. */
			if (only_subxacts && TransactionIdIsValid(XLogRecGetTopXid(reader)))
				subxacts = lappend_oid(subxacts, xid);
			if (wal_is_heap2(reader, XLOG_HEAP2_NEW_CID) &&
				(!only_subxacts || list_member_oid(subxacts, xid)))
				running = list_append_unique_oid(running, xid);
		}
	}
	wal_close(reader);
	return running != NIL;
}

/*
 * Moves the plan for a slot back, if need be, to a restart point from which this
 * server decodes exactly.  Returns NULL, or sentences that say why there is none.
 */
const char *
running_ddl_avoid(RestartPlan *plan, PlanSource source)
{
	while (!server_recalls_running_subxact_ddl() && plan->snapshot != SNAPSHOT_QUIET)
	{
		XLogRecPtr	restart_lsn = plan->restart_lsn;

		/* A borrowed file does not tell what ran before it. */
		if (plan->snapshot == SNAPSHOT_BUILT && wal_is_readable(plan->read_lsn) && !forgets_ddl(plan))
			break;
		if (!restart_plan_make(restart_lsn, source, plan) || plan->restart_lsn >= restart_lsn)
			return psprintf("DDL may have been under way at %X/%X, where decoding would restart, and this server would lose it. Choose a later position, or update to PostgreSQL 14.11, 15.6 or later.",
							LSN_FORMAT_ARGS(restart_lsn));
	}
	return NULL;
}
