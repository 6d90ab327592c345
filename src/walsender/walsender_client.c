/*
 * walsender_client.c
 *	  Keeping a walsender's client served where the walsender's own loop cannot.
 *
 * The client's replies are not read here.  They wait in the socket, and the
 * walsender reads them before it next looks at wal_sender_timeout.
 */
#include "postgres.h"

#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "replication/walsender.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/pidfile.h"
#include "utils/timestamp.h"

#include "walsender/walsender_client.h"

#define CHECK_INTERVAL_MS 1000
#define PING_INTERVAL_MS 5000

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

/*
 * Queues a keepalive.  The consumer may take lsn for its position, so all that
 * committed before it must have been sent.  An invalid one says nothing.
 */
void
walsender_client_keepalive(XLogRecPtr lsn, bool request_reply)
{
	StringInfoData message;

	initStringInfo(&message);
	pq_sendbyte(&message, KEEPALIVE);
	pq_sendint64(&message, lsn);
	pq_sendint64(&message, GetCurrentTimestamp());
	pq_sendbyte(&message, request_reply);
	pq_putmessage_noblock(COPY_DATA, message.data, message.len);
	pfree(message.data);
}

/* Starts the timers for walsender_client_serve(). */
ClientWait
walsender_client_begin_wait(void)
{
	TimestampTz now = GetCurrentTimestamp();

	return (ClientWait) {.pinged_at = now, .checked_at = now};
}

/*
 * To be called often during a wait.  Keeps both ends from timing out, and sends
 * what is queued.  Ends the process if the client has gone, or a second or two
 * after the server has begun to shut down.
 */
void
walsender_client_serve(ClientWait *wait)
{
	if (timer_fired(&wait->pinged_at, wal_sender_timeout > 0 ?
					Min(wal_sender_timeout / 4, PING_INTERVAL_MS) : PING_INTERVAL_MS))
		walsender_client_keepalive(InvalidXLogRecPtr, true);
	if (pq_flush_if_writable() != 0)
		end_connection();

	if (timer_fired(&wait->checked_at, CHECK_INTERVAL_MS))
	{
		if (wait->stopping || !pq_check_connection())
			end_connection();
		wait->stopping = server_is_stopping();
	}
}
