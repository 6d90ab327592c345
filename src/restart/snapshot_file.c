/*
 * snapshot_file.c
 *	  The files in which the server's snapshot builder saves its state.
 *
 * A reader writes pg_logical/snapshots/LSN.snap at each running-transactions
 * record that has no file yet.  Any other reader of the cluster may start from
 * that file and is consistent at once.  We never parse a file; its format is
 * private to the server.
 *
 * A file also lists the running transactions that have changed the catalogs,
 * and that list can be incomplete.  From 16 on, a reader that has itself
 * started from a file does not carry the list over to the files that it writes.
 * Whoever starts from one of those never sees that DDL, and loses columns with
 * no error.  So we replace a file wherever we can build it, and otherwise rely
 * on it only if the list had nothing to name.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/transam.h"
#include "miscadmin.h"
#include "storage/fd.h"

#include "restart/snapshot_file.h"
#include "wal/wal_reader.h"

static char *
snapshot_file_path(XLogRecPtr lsn)
{
	return psprintf("pg_logical/snapshots/%X-%X.snap", LSN_FORMAT_ARGS(lsn));
}

/* Is there a file for the record that starts at lsn? */
bool
snapshot_file_exists(XLogRecPtr lsn)
{
	struct stat status;

	return stat(snapshot_file_path(lsn), &status) == 0;
}

/* A transaction that has changed the catalogs commits with invalidations. */
static bool
commits_catalog_change(XLogReaderState *record)
{
	xl_xact_parsed_commit commit;

	if (!wal_is_commit(record))
		return false;
	ParseCommitRecord(XLogRecGetInfo(record), (xl_xact_commit *) XLogRecGetData(record), &commit);
	return commit.nmsgs > 0;
}

/*
 * May a reader start from a file that someone else wrote for the record at lsn?
 * True if that is a running-transactions record, a later one shows that all its
 * transactions have ended, and none of them committed a change to the catalogs.
 */
bool
snapshot_file_is_trustworthy(XLogRecPtr lsn)
{
	XLogReaderState *reader = wal_open(lsn, wal_now());
	bool		all_ended = false;

	if (wal_next(reader) && wal_running_xacts(reader) != NULL)
	{
		TransactionId xmax = wal_running_xacts(reader)->nextXid;

		wal_skim(reader, SKIM_DATA);
		while (!all_ended && wal_next(reader))
		{
			const xl_running_xacts *running = wal_running_xacts(reader);

			if (commits_catalog_change(reader) && TransactionIdPrecedes(wal_ended_xid(reader), xmax))
				break;
			all_ended = running != NULL && TransactionIdFollowsOrEquals(running->oldestRunningXid, xmax);
		}
	}
	wal_close(reader);
	return all_ended;
}

/*
 * Saves the state of a consistent builder as the file for the record at lsn,
 * replacing any that is there.
 *
 * The server never overwrites a file.  So it writes under an LSN that belongs
 * to this process and that no checkpoint cleans up, and we rename the result.
 */
void
snapshot_file_write(SnapBuild *builder, XLogRecPtr lsn)
{
	XLogRecPtr	private_lsn = PG_UINT64_MAX - MyProcPid;
	char	   *written = snapshot_file_path(private_lsn);

	(void) unlink(written);
	SnapBuildSerializationPoint(builder, private_lsn);
	(void) durable_rename(written, snapshot_file_path(lsn), ERROR);
}
