/*
 * gate.c
 *	  Standing between the server and its consumers around a failover.
 *
 * Three things happen here.  Just after a promotion, new connections wait
 * until the slots have been checked.  A logical walsender sends nothing that
 * the standbys in standby_slot_names have not flushed.  And a consumer that
 * asks to start past the fork is stopped: it has seen commits that no longer
 * exist, and would skip the new ones that have taken their LSNs.
 *
 * The walsender has no hooks, so its connection's methods are wrapped.
 */
#include "postgres.h"

#include "libpq/auth.h"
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

#include "compat.h"
#include "gate.h"
#include "pause.h"
#include "place.h"
#include "requests.h"
#include "settings.h"
#include "standbys.h"
#include "takeover.h"
#include "timelines.h"

/* Messages of the replication protocol. */
#define COPY_BOTH_RESPONSE 'W'
#define COPY_DATA 'd'
#define WAL_DATA 'w'
#define KEEPALIVE 'k'

#define CHECK_INTERVAL_MS 1000
#define PING_INTERVAL_MS 5000
#define REPORT_AFTER_MS 10000

static ClientAuthentication_hook_type next_authentication_hook;
static const PQcommMethods *plain_methods;
static PQcommMethods gated_methods;

static bool
is_decoding(void)
{
	return MyReplicationSlot != NULL && SlotIsLogical(MyReplicationSlot);
}

/* The LSN in the START_REPLICATION command, before which no slash can occur. */
static XLogRecPtr
requested_start(void)
{
	const char *slash = debug_query_string != NULL ? strchr(debug_query_string, '/') : NULL;
	const char *high = slash;

	if (slash == NULL)
		return InvalidXLogRecPtr;
	while (high > debug_query_string && isxdigit((unsigned char) high[-1]))
		high--;
	return (uint64) strtoul(high, NULL, 16) << 32 | (uint32) strtoul(slash + 1, NULL, 16);
}

static void
check_first_request(void)
{
	const char *name = NameStr(MyReplicationSlot->data.name);
	SlotNote	note = slot_note_read(name);
	XLogRecPtr	start = requested_start();
	XLogRecPtr	fork;

	if (note.role == SLOT_UNKNOWN || RecoveryInProgress())
		return;
	if (!note.diverged)
		note.timeline = slot_state_of(MyReplicationSlot).timeline;
	fork = timeline_fork(note.timeline);
	if (XLogRecPtrIsInvalid(fork))
		return;

	if (note.diverged || start > fork)
	{
		note.diverged = true;
		slot_note_write(name, note);
		ereport(slotctl_on_diverged_consumer == DIVERGED_ERROR ? ERROR : WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the consumer of replication slot \"%s\" has diverged from this server", name),
				errdetail("It asked to start past %X/%X, the fork where this server left timeline %u. It may hold commits that no longer exist, and would skip new ones.",
						  LSN_FORMAT_ARGS(fork), note.timeline),
				errhint("Set the consumer's saved offset back to the fork, then run slotctl.seek_slot('%s', '%X/%X').",
						name, LSN_FORMAT_ARGS(fork)));
	}
	slot_note_write(name, (SlotNote) {note.role, timeline_current(), false});
	requests_ask_for_round();
}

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
 * walsender from timing out when it reads on.  It carries no position.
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
	plain_methods->putmessage_noblock(COPY_DATA, message.data, message.len);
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

	while ((flushed = standbys_flushed()) < lsn)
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
			standbys_report_wait(LOG, lsn);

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
 * Data and keepalives both begin with a position that the consumer may save.
 * Data comes from a record after sentPtr, so a whole transaction waits for the
 * start of its commit record, and its last message for the end.
 */
static void
hold_message(const char *message)
{
	static XLogRecPtr released = InvalidXLogRecPtr;
	uint64		big_endian;
	XLogRecPtr	lsn;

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

static int
gated_putmessage(char type, const char *message, size_t length)
{
	if (type == COPY_BOTH_RESPONSE && is_decoding())
		check_first_request();
	return plain_methods->putmessage(type, message, length);
}

static void
gated_putmessage_noblock(char type, const char *message, size_t length)
{
	if (slotctl_standby_slot_names[0] != '\0' && type == COPY_DATA && is_decoding() &&
		length > sizeof(XLogRecPtr) && (message[0] == WAL_DATA || message[0] == KEEPALIVE))
		hold_message(message);
	plain_methods->putmessage_noblock(type, message, length);
}

static void
on_authentication(Port *port, int status)
{
	if (next_authentication_hook != NULL)
		next_authentication_hook(port, status);
	if (status != STATUS_OK || (am_walsender && !am_db_walsender))
		return;

	takeover_wait();
	if (am_db_walsender)
	{
		plain_methods = PqCommMethods;
		gated_methods = *plain_methods;
		gated_methods.putmessage = gated_putmessage;
		gated_methods.putmessage_noblock = gated_putmessage_noblock;
		PqCommMethods = &gated_methods;
	}
}

void
gate_install(void)
{
	next_authentication_hook = ClientAuthentication_hook;
	ClientAuthentication_hook = on_authentication;
}
