/*
 * standby_wait.c
 *	  Making a logical walsender wait for the standbys in standby_slot_names.
 *
 * No message leaves before enough standbys have flushed the position that it
 * tells of, so a consumer never knows more than a failover keeps.  Which
 * standbys have flushed what is for failover/standby_slots.c to say.
 *
 * The wait happens in the middle of sending a message, where the walsender's
 * own loop cannot run.  So we keep the connection alive, reload the settings
 * and notice a shutdown ourselves.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "postmaster/interrupt.h"
#include "replication/syncrep.h"
#include "replication/walsender_private.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/pause.h"
#include "base/settings.h"
#include "failover/standby_slots.h"
#include "walsender/standby_wait.h"
#include "walsender/walsender_client.h"

#define REPORT_AFTER_MS 10000

/* Reports, at the given level, that changes up to the LSN are being held back. */
void
standby_wait_report_wait(int level, XLogRecPtr lsn)
{
	ereport(level,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("holding back changes until standbys have flushed %X/%X", LSN_FORMAT_ARGS(lsn)),
			errdetail_internal("%s", standby_slots_describe_wait(lsn)),
			errhint("Check those physical slots in pg_replication_slots, or change the setting."));
}

/* Waits until the standbys have flushed lsn, and returns how far they have. */
static XLogRecPtr
wait_for_standbys(XLogRecPtr lsn)
{
	ClientWait	wait = walsender_client_begin_wait();
	TimestampTz held_at = GetCurrentTimestamp();
	bool		reported = false;
	int			delay_ms = FIRST_DELAY_MS;
	XLogRecPtr	flushed;

	while ((flushed = standby_slots_flushed()) < lsn)
	{
		walsender_client_serve(&wait);
		if (!reported && (reported = TimestampDifferenceExceeds(held_at, GetCurrentTimestamp(), REPORT_AFTER_MS)))
			standby_wait_report_wait(LOG, lsn);

		pause_longer(&delay_ms, PAUSE_STANDBY_FLUSH);
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			SyncRepInitConfig();
		}
	}

	/* We may have used up a wake-up that was meant for the walsender. */
	if (delay_ms > FIRST_DELAY_MS)
		SetLatch(MyLatch);
	return flushed;
}

/*
 * Returns when the contents of a CopyData message may be sent.
 *
 * Data and keepalives both begin with a position that the consumer may save.
 * Data comes from a record after sentPtr, so a whole transaction waits for the
 * start of its commit record, and its last message for the end.
 */
void
standby_wait_before_message(const char *message, size_t length)
{
	static XLogRecPtr released = InvalidXLogRecPtr;
	uint64		big_endian;
	XLogRecPtr	lsn;

	if (slotctl_standby_slot_names[0] == '\0' || length <= sizeof(big_endian) ||
		(message[0] != WAL_DATA && message[0] != KEEPALIVE))
		return;

	memcpy(&big_endian, message + 1, sizeof(big_endian));
	lsn = pg_ntoh64(big_endian);
	if (message[0] == WAL_DATA)
		lsn = Max(lsn, MyWalSnd->sentPtr + 1);
	if (lsn > released)
	{
		XLogRecPtr	flushed = wait_for_standbys(lsn);

		/* Do not remember "no limit": the setting can change. */
		if (flushed != PG_UINT64_MAX)
			released = flushed;
	}
}
