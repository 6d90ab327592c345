/*
 * level_check.c
 *	  Finding WAL that was written with wal_level below logical.
 *
 * A record of changed parameters gives the wal_level after it.  The level before
 * the first such record shows only in what else was written: logical WAL has
 * records of invalidations, and names the database in every commit.  WAL that no
 * such record follows has today's level, which the caller has checked.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "catalog/pg_control.h"

#include "restart/level_check.h"
#include "wal/wal_record.h"

/* Takes in the reader's current record.  Records must come in WAL order. */
void
level_check_add(LevelCheck *check, XLogReaderState *record)
{
	if (wal_is_xlog(record, XLOG_PARAMETER_CHANGE))
	{
		if (check->matters && !check->is_logical)
			check->logical_since = check->started_at ? check->started_at : record->EndRecPtr;
		check->is_logical =
			((xl_parameter_change *) XLogRecGetData(record))->wal_level >= WAL_LEVEL_LOGICAL;
		check->matters = true;
		check->started_at = InvalidXLogRecPtr;
	}
	else if (check->is_logical)
		return;
	else if (wal_is_xlog(record, XLOG_CHECKPOINT_SHUTDOWN))
		check->started_at = record->ReadRecPtr;
	else if (wal_is_xact(record, XLOG_XACT_INVALIDATIONS))
		check->is_logical = true;
	else if (wal_is_xact(record, XLOG_XACT_PREPARE))
		check->matters = true;
	else if (wal_is_commit(record))
	{
		xl_xact_parsed_commit commit;

		ParseCommitRecord(XLogRecGetInfo(record), (xl_xact_commit *) XLogRecGetData(record), &commit);
		check->is_logical = (commit.xinfo & XACT_XINFO_HAS_DBINFO) && commit.nmsgs == 0;
		check->matters = true;
	}
}
