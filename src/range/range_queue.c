/*
 * range_queue.c
 *	  In a worker: sending rows and reports to the leader.
 *
 * Every wait for the leader goes through range_queue_wait(), which never waits
 * long for one that is idle: a cursor that was left open, or a client that has
 * stopped reading.  The worker exits instead, and the leader starts another if
 * it is ever asked for more rows.  Resuming costs time and is refused if the WAL
 * has gone meanwhile, so the worker stays for slotctl.decoder_idle_timeout
 * unless it is in someone's way.
 */
#include "postgres.h"

#include "libpq/libpq.h"
#include "mb/pg_wchar.h"
#include "tcop/tcopprot.h"
#include "utils/timestamp.h"

#include "base/append.h"
#include "base/bgw.h"
#include "base/compat.h"
#include "base/pause.h"
#include "base/settings.h"
#include "range/range_budget.h"
#include "range/range_queue.h"
#include "range/range_worker.h"
#include "wal/wal_segments.h"

/* Batches start small, so that the first rows come at once, and then double. */
#define FIRST_BATCH_SIZE 1024
#define FULL_BATCH_SIZE (256 * 1024)

/* The leader hears from us at least once for this much WAL. */
#define REPORT_DISTANCE (256 * 1024)

/* A worker that is in someone's way waits this long for an idle leader. */
#define SHORT_IDLE_MS 1000
#define IDLE_CHECK_MS 250

typedef struct Message
{
	shm_mq_handle *queue;
	StringInfo	bytes;
	shm_mq_result result;
} Message;

static RangeShared *shared;
static int	my_number;
static shm_mq_handle *row_queue;
static shm_mq_handle *report_queue; /* NULL once nothing more can be sent */

static StringInfoData batch;
static int	batch_size = FIRST_BATCH_SIZE;
static int	row_start;
static XLogRecPtr record_lsn;
static XLogRecPtr reported_lsn;

/* Exits, and tells the leader that this is no failure. */
void
range_queue_leave(DecoderState why)
{
	shared->state[my_number] = why;
	report_queue = NULL;
	proc_exit(0);
}

static inline void
give_way_if_asked(void)
{
	if (unlikely(bgw_was_asked_for) && shared->priority == RANGE_BORROWING)
		range_queue_leave(DECODER_GAVE_WAY);
}

/* Does this worker keep other ranges waiting, or hold more WAL than history may? */
static bool
is_in_the_way(void)
{
	XLogRecPtr	held = MyReplicationSlot != NULL ? MyReplicationSlot->data.restart_lsn :
	InvalidXLogRecPtr;

	/* An undo takes its rows as fast as it can, so its leader is only slow. */
	if (shared->priority == RANGE_URGENT)
		return false;
	return range_budget_is_used_up() ||
		(!XLogRecPtrIsInvalid(held) && wal_end() > held + history_max_bytes());
}

/*
 * Waits for something that the leader does, and that sets our latch.  Exits
 * the process if the leader stays idle.
 */
void
range_queue_wait(bool (*is_done) (void *arg), void *arg)
{
	uint32		seen = pg_atomic_read_u32(&shared->leader_activity);
	TimestampTz idle_since = GetCurrentTimestamp();

	while (!is_done(arg))
	{
		uint32		activity = pg_atomic_read_u32(&shared->leader_activity);
		TimestampTz now = GetCurrentTimestamp();

		if (activity != seen)
		{
			seen = activity;
			idle_since = now;
		}
		if (TimestampDifferenceExceeds(idle_since, now, slotctl_decoder_idle_timeout) ||
			(TimestampDifferenceExceeds(idle_since, now, SHORT_IDLE_MS) && is_in_the_way()))
			range_queue_leave(DECODER_IDLE_TOO_LONG);
		give_way_if_asked();
		pause_for_latch(IDLE_CHECK_MS, PAUSE_RANGE_READER);
	}
}

static bool
try_to_send(void *arg)
{
	Message    *message = arg;

	message->result = shm_mq_send(message->queue, message->bytes->len, message->bytes->data,
								  true, true);
	return message->result != SHM_MQ_WOULD_BLOCK;
}

/* False if the leader has gone. */
static bool
send_message(shm_mq_handle *queue, StringInfo bytes)
{
	Message		message = {.queue = queue, .bytes = bytes};

	range_queue_wait(try_to_send, &message);
	return message.result == SHM_MQ_SUCCESS;
}

/*
 * Takes the place of the client's connection.  The server's own redirection
 * would wait for an idle leader without limit.
 */
static int
send_report(char type, const char *fields, size_t length)
{
	shm_mq_handle *queue = report_queue;
	StringInfoData report;

	if (queue == NULL || (type != 'E' && type != 'N'))
		return 0;

	/* A report that interrupts this one would land in the middle of it. */
	report_queue = NULL;

	/* The leader converts each field to the client's encoding once more. */
	initStringInfo(&report);
	for (const char *field = fields; *field != '\0'; field += strlen(field) + 1)
		appendStringInfo(&report, "%c%s%c", field[0],
						 pg_client_to_server(field + 1, (int) strlen(field + 1)), '\0');
	appendStringInfoChar(&report, '\0');

	if (send_message(queue, &report))
		report_queue = queue;
	pfree(report.data);
	return 0;
}

static void
send_report_noblock(char type, const char *fields, size_t length)
{
	(void) send_report(type, fields, length);
}

static void
reset_nothing(void)
{
}

static int
flush_nothing(void)
{
	return 0;
}

static bool
nothing_is_pending(void)
{
	return false;
}

static void
stop_reporting(dsm_segment *segment, Datum argument)
{
	report_queue = NULL;
	whereToSendOutput = DestNone;
}

static shm_mq_handle *
attach_queue(dsm_segment *segment, shm_toc *toc, uint64 key)
{
	shm_mq	   *queue = shm_toc_lookup(toc, key, false);

	shm_mq_set_sender(queue, MyProc);
	return shm_mq_attach(queue, segment, NULL);
}

/* Attaches to this worker's queues.  Errors and notices then go to the leader. */
void
range_queue_attach(dsm_segment *segment, shm_toc *toc, int number)
{
	static const PQcommMethods methods = {
		.comm_reset = reset_nothing,
		.flush = flush_nothing,
		.flush_if_writable = flush_nothing,
		.is_send_pending = nothing_is_pending,
		.putmessage = send_report,
		.putmessage_noblock = send_report_noblock
	};

	shared = shm_toc_lookup(toc, RANGE_KEY_SHARED, false);
	my_number = number;
	row_queue = attach_queue(segment, toc, RANGE_KEY_ROWS(number));
	report_queue = attach_queue(segment, toc, RANGE_KEY_REPORTS(number));
	on_dsm_detach(segment, stop_reporting, (Datum) 0);

	PqCommMethods = &methods;
	whereToSendOutput = DestRemote;
	FrontendProtocol = PG_PROTOCOL_LATEST;

	initStringInfo(&batch);
	batch.len = BATCH_HEADER_SIZE;
}

/* Sends the rows so far, and promises that no later one has an LSN before "reached". */
void
range_queue_flush(XLogRecPtr reached, bool is_last)
{
	*(BatchHeader *) batch.data = (BatchHeader) {reached, is_last};

	/* If the leader has gone, it has all that it wanted. */
	if (!send_message(row_queue, &batch))
		proc_exit(0);
	batch.len = BATCH_HEADER_SIZE;
	reported_lsn = reached;
	if (!is_last)
		give_way_if_asked();
}

/* To be called before each record is decoded.  Its rows get this LSN. */
void
range_queue_begin_record(XLogRecPtr lsn)
{
	record_lsn = lsn;
	if (lsn >= reported_lsn + REPORT_DISTANCE)
		range_queue_flush(lsn, false);
	give_way_if_asked();
}

/* Starts a row.  Returns the buffer to append it to, whose end is aligned. */
StringInfo
range_begin_row(void)
{
	row_start = batch.len;
	make_room(&batch, ROW_HEADER_SIZE);
	batch.len += ROW_HEADER_SIZE;
	return &batch;
}

/* Finishes the row.  This may wait for the leader, or exit the process. */
void
range_end_row(void)
{
	*(RowHeader *) (batch.data + row_start) =
		(RowHeader) {record_lsn, batch.len - row_start - ROW_HEADER_SIZE};
	make_room(&batch, MAXIMUM_ALIGNOF);
	batch.len = MAXALIGN(batch.len);
	if (batch.len >= batch_size)
	{
		range_queue_flush(record_lsn, false);
		batch_size = Min(2 * batch_size, FULL_BATCH_SIZE);
	}
}
