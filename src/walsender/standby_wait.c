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

#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "postmaster/interrupt.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/fd.h"
#include "tcop/tcopprot.h"
#include "utils/pidfile.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/pause.h"
#include "base/settings.h"
#include "failover/standby_slots.h"
#include "walsender/standby_wait.h"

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

/* Messages within CopyData. */
#define WAL_DATA 'w'
#define KEEPALIVE 'k'

#define CHECK_INTERVAL_MS 1000
#define PING_INTERVAL_MS 5000
#define REPORT_AFTER_MS 10000

/* A walsender hears of a shutdown through a variable that is private to it. */
static bool
server_is_stopping(void)
{
	FILE	   *file = AllocateFile("postmaster.pid", PG_BINARY_R);
	char		line[MAXPGPATH];
	bool		stopping = false;

	if (file == NULL)
		return false;
	for (int number = 1; fgets(line, sizeof(line), file) != NULL; number++)
	{
		if (number == LOCK_FILE_LINE_PM_STATUS)
			stopping = strncmp(line, PM_STATUS_STOPPING, strlen(PM_STATUS_STOPPING)) == 0;
	}
	(void) FreeFile(file);
	return stopping;
}

/*
 * Keeps the consumer from timing out, and gets a reply, which keeps the
 * walsender from timing out when it reads on.  It carries no position, so
 * it is not itself held back.
 */
static void
send_ping(void)
{
	StringInfoData message;

	initStringInfo(&message);
	pq_sendbyte(&message, KEEPALIVE);
	pq_sendint64(&message, InvalidXLogRecPtr);
	pq_sendint64(&message, GetCurrentTimestamp());
	pq_sendbyte(&message, true);
	pq_putmessage_noblock(COPY_DATA, message.data, message.len);
	pfree(message.data);
}

static void
end_connection(void)
{
	whereToSendOutput = DestNone;
	proc_exit(0);
}

/* True, and restarts the timer, if the interval has passed. */
static bool
timer_fired(TimestampTz *timer, int interval_ms)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!TimestampDifferenceExceeds(*timer, now, interval_ms))
		return false;
	*timer = now;
	return true;
}

/* Waits until the standbys have flushed lsn, and returns how far they have. */
static XLogRecPtr
wait_for_standbys(XLogRecPtr lsn)
{
	TimestampTz checked_at = GetCurrentTimestamp();
	TimestampTz pinged_at = checked_at;
	TimestampTz held_at = checked_at;
	bool		reported = false;
	bool		stopping = false;
	int			delay_ms = FIRST_DELAY_MS;
	XLogRecPtr	flushed;

	while ((flushed = standby_slots_flushed()) < lsn)
	{
		if (timer_fired(&pinged_at, wal_sender_timeout > 0 ?
						Min(wal_sender_timeout / 4, PING_INTERVAL_MS) : PING_INTERVAL_MS))
			send_ping();
		if (pq_flush_if_writable() != 0)
			end_connection();

		/* At shutdown, standbys get one more interval to catch up. */
		if (timer_fired(&checked_at, CHECK_INTERVAL_MS))
		{
			if (stopping || !pq_check_connection())
				end_connection();
			stopping = server_is_stopping();
		}
		if (!reported && (reported = timer_fired(&held_at, REPORT_AFTER_MS)))
			standby_wait_report_wait(LOG, lsn);

		pause_longer(&delay_ms);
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
