/*
 * publications.c
 *	  Warning of publications that are younger than a position.
 *
 * pgoutput looks a publication up as of each change.  For a change from before
 * the publication existed it fails, or on newer servers skips the change.  We
 * cannot know which one a consumer will name, so we tell of them all.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_publication.h"

#include "position/publications.h"
#include "restart/restart_plan.h"
#include "wal/wal_reader.h"

/* Had the transaction, which has committed, done so before the position? */
static bool
committed_before(TransactionId xid, XLogRecPtr position, const RestartPlan *plan)
{
	XLogReaderState *reader;
	bool		found = false;

	if (TransactionIdPrecedes(xid, plan->xmin))
		return true;

	reader = wal_open(lsn_max(plan->read_lsn, wal_oldest_readable()), position);
	while (!found && wal_next(reader))
	{
		TransactionId *subxids;

		if (!wal_is_commit(reader))
			continue;
		found = wal_ended_xid(reader) == xid;
		for (int i = wal_ended_subxids(reader, &subxids) - 1; i >= 0; i--)
			found |= subxids[i] == xid;
	}
	wal_close(reader);
	return found;
}

static void
warn_of(HeapTuple publication, XLogRecPtr position)
{
	const char *name = NameStr(((Form_pg_publication) GETSTRUCT(publication))->pubname);

	ereport(WARNING,
			errcode(ERRCODE_WARNING),
			(publication->t_data->t_infomask & HEAP_UPDATED) ?
			errmsg("publication \"%s\" was created or altered after position %X/%X",
				   name, LSN_FORMAT_ARGS(position)) :
			errmsg("publication \"%s\" was created after position %X/%X",
				   name, LSN_FORMAT_ARGS(position)),
			errdetail("pgoutput fails on or skips changes from before a publication existed."),
			errhint("Read the slot with an older publication, or start after this one was created."));
}

/* Does nothing unless the plugin is pgoutput. */
void
publications_check(const char *plugin, XLogRecPtr position)
{
	RestartPlan plan;
	Relation	relation;
	SysScanDesc scan;
	HeapTuple	tuple;

	if (strcmp(plugin, "pgoutput") != 0 ||
		!(restart_plan_make(position, PLAN_FROM_MARKS, &plan) || restart_plan_make(position, PLAN_FROM_WAL, &plan)))
		return;

	relation = table_open(PublicationRelationId, AccessShareLock);
	scan = systable_beginscan(relation, InvalidOid, false, NULL, 0, NULL);
	tuple = systable_getnext(scan);
	if (tuple == NULL)
		ereport(NOTICE,
				errmsg("this database has no publication"),
				errdetail("pgoutput fails on or skips changes from before a publication existed."));
	for (; tuple != NULL; tuple = systable_getnext(scan))
	{
		if (!committed_before(HeapTupleHeaderGetXmin(tuple->t_data), position, &plan))
			warn_of(tuple, position);
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
}
