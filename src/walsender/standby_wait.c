/*
 * standby_wait.c
 *	  Making a logical walsender wait for the standbys in standby_slot_names.
 *
 * The wait happens in the middle of sending a message, where the walsender's
 * own loop cannot run.  So the chores of that loop are done here.
 *
 * A physical slot's restart_lsn is what its standby last reported as flushed.
 * A name with no such slot counts as a standby that has flushed nothing.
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
#include "utils/varlena.h"

#include "base/compat.h"
#include "base/pause.h"
#include "base/settings.h"
#include "slot/slot_access.h"
#include "walsender/standby_wait.h"

bool
standby_wait_check_names(char **value, void **extra, GucSource source)
{
	List	   *names;
	ListCell   *cell;

	if (!SplitIdentifierString(pstrdup(*value), ',', &names))
	{
		GUC_check_errdetail("The value is not a list of names separated by commas.");
		return false;
	}
	foreach(cell, names)
	{
		const char *name = lfirst(cell);

		if (!slot_name_is_valid(name))
		{
			GUC_check_errdetail("\"%s\" cannot be the name of a slot.", name);
			return false;
		}
	}
	return true;
}

static XLogRecPtr
flushed_by(const char *name)
{
	ReplicationSlot *slot = slot_read(name);
	XLogRecPtr	lsn = InvalidXLogRecPtr;

	if (slot == NULL)
		return lsn;
	if (SlotIsPhysical(slot) && !slot_is_invalidated(slot))
		lsn = slot->data.restart_lsn;
	pfree(slot);
	return lsn;
}

static int
latest_first(const void *a, const void *b)
{
	XLogRecPtr	left = *(const XLogRecPtr *) a;
	XLogRecPtr	right = *(const XLogRecPtr *) b;

	return (left < right) - (left > right);
}

/*
 * The LSN that enough of them have flushed; PG_UINT64_MAX if nothing is to be
 * held back.  On a standby the setting is for after its promotion.
 */
XLogRecPtr
standby_wait_flushed(void)
{
	XLogRecPtr	result = PG_UINT64_MAX;
	int			needed = slotctl_standby_slots_min_confirmed;
	XLogRecPtr *flushed;
	char	   *setting;
	List	   *listed;
	int			count = 0;
	ListCell   *cell;

	if (slotctl_standby_slot_names[0] == '\0' || needed == 0 || RecoveryInProgress())
		return result;

	setting = pstrdup(slotctl_standby_slot_names);
	(void) SplitIdentifierString(setting, ',', &listed);
	flushed = palloc(list_length(listed) * sizeof(XLogRecPtr));
	foreach(cell, listed)
	{
		bool		repeated = false;

		for (int i = 0; i < foreach_current_index(cell); i++)
			repeated |= strcmp(list_nth(listed, i), lfirst(cell)) == 0;
		if (!repeated)
			flushed[count++] = flushed_by(lfirst(cell));
	}

	qsort(flushed, count, sizeof(XLogRecPtr), latest_first);
	if (count > 0)
		result = flushed[(needed < 0 ? count : Min(needed, count)) - 1];
	pfree(flushed);
	list_free(listed);
	pfree(setting);
	return result;
}

void
standby_wait_report_wait(int level, XLogRecPtr lsn)
{
	ereport(level,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("holding back changes until standbys have flushed %X/%X", LSN_FORMAT_ARGS(lsn)),
			errdetail("slotctl.standby_slot_names is \"%s\".", slotctl_standby_slot_names),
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

/* Does the walsender's chores for it until the standbys have flushed lsn. */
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

	while ((flushed = standby_wait_flushed()) < lsn)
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
