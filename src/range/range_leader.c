/*
 * range_leader.c
 *	  Reading a range: background workers decode it, and the leader gives their
 *	  rows to its caller in commit order.
 *
 * Decoding cannot run in the calling backend.  A table that the query has open
 * would keep today's definition and be misread, and a backend can hold only
 * one slot, which would rule out a join of two ranges.
 *
 * Each worker reads the whole range and decodes a share of its transactions.
 * Their rows are merged here by the LSN of the commit.  A worker that runs
 * ahead fills its queue and waits, so memory is bounded.  The one that we wait
 * for has an empty queue, so there is no deadlock.
 *
 * Workers do not wait for an idle caller for long: they exit, and so release
 * their slots and WAL (see range_queue.c).  If the caller comes back, we use up
 * what they have queued and start new workers, which prove the rest of the
 * range again.  The rows that were already given are recognized by their LSN
 * and count, and skipped.  This relies on a producer giving the same number of
 * rows for a transaction every time.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "base/bgw.h"
#include "base/compat.h"
#include "base/pause.h"
#include "base/progress.h"
#include "base/settings.h"
#include "range/range_leader.h"
#include "range/range_team.h"
#include "restart/restart_point.h"

/* How long a range waits for a worker and a slot before it is refused. */
#define BUDGET_WAIT_MS 5000

/* After giving way, how long it lets whoever asked take the worker. */
#define GIVE_WAY_MS 2000

/* A place in a range's output: after so many of the rows that have this LSN. */
typedef struct RowPosition
{
	XLogRecPtr	lsn;
	uint64		rows;
} RowPosition;

struct RangeReader
{
	MemoryContext context;
	ResourceOwner owner;
	TeamOrders	orders;
	bool		is_parallel;
	bool		is_urgent;

	Progress   *progress;
	RangeTeam  *team;
	XLogRecPtr	start;			/* of the present team's range */
	RowPosition taken;			/* from the present team */
	RowPosition given;			/* by earlier teams */
	RowPosition gave_way_at;
};

static inline bool
position_follows(RowPosition a, RowPosition b)
{
	return a.lsn > b.lsn || (a.lsn == b.lsn && a.rows > b.rows);
}

static int
decoders_wanted(const RangeReader *reader)
{
	if (!reader->is_parallel || reader->orders.job.end - reader->start < mark_distance_bytes() / 4)
		return 1;
	return slotctl_max_parallel_decoders;
}

/* Starts workers as soon as the budget allows, or raises an error. */
static void
start_team(RangeReader *reader, int no_borrowing_ms)
{
	TimestampTz borrow_from = pause_deadline(no_borrowing_ms);
	TimestampTz deadline = pause_deadline(BUDGET_WAIT_MS);
	int			delay_ms = FIRST_DELAY_MS;

	for (;;)
	{
		TimestampTz now = GetCurrentTimestamp();
		RangeGrant	grant = range_budget_grant(decoders_wanted(reader), reader->is_urgent,
											   no_borrowing_ms == 0 || now >= borrow_from);

		if (grant.decoders > 0)
			reader->team = range_team_start(&reader->orders, reader->start, grant);
		if (reader->team != NULL)
			return;
		if (now >= deadline)
			range_budget_refuse(reader->is_urgent);
		if (reader->is_urgent)
			bgw_ask_for_worker();
		pause_longer(&delay_ms, PAUSE_DECODER_START);
	}
}

static void
write_orders(TeamOrders *orders, const RangeRequest *request, MemoryContext context)
{
	RangeJob   *job = &orders->job;

	job->end = request->end;
	namestrcpy(&job->producer, request->producer);
	job->scope_length = request->scope != NULL ? proof_scope_size(request->scope->ntables) : 0;
	job->arguments_length = request->arguments->len;
	job->database = MyDatabaseId;
	job->login_role = GetAuthenticatedUserId();
	job->current_role = GetUserId();
	job->is_superuser = superuser();

	orders->arguments = MemoryContextAllocZero(context, job->scope_length + job->arguments_length + 1);
	if (request->scope != NULL)
		memcpy(orders->arguments, request->scope, job->scope_length);
	memcpy(orders->arguments + job->scope_length, request->arguments->data, job->arguments_length);
	orders->settings_size = EstimateGUCStateSpace();
	orders->settings = MemoryContextAlloc(context, orders->settings_size);
	SerializeGUCState(orders->settings_size, orders->settings);
}

/*
 * Starts to read a range, or raises the refusal.  The caller has checked the
 * user's rights.  The reader belongs to the current resource owner, and does
 * not outlive the transaction.  Its workers get the session's present settings.
 */
RangeReader *
range_open(const RangeRequest *request)
{
	MemoryContext context;
	RangeReader *reader;

	require_decoding();
	context = AllocSetContextCreate(TopTransactionContext, "pg_slotctl range", ALLOCSET_SMALL_SIZES);
	reader = MemoryContextAllocZero(context, sizeof(RangeReader));
	reader->context = context;
	reader->owner = CurrentResourceOwner;
	reader->is_parallel = request->parallel;
	reader->is_urgent = request->is_urgent;
	reader->start = request->start;
	reader->progress = progress_begin(context, "decoding", request->start, request->end);
	write_orders(&reader->orders, request, context);

	start_team(reader, 0);
	return reader;
}

static void
describe_resuming(void *argument)
{
	errcontext("resuming a range that had released its workers and WAL");
}

/*
 * Replaces a team of which a worker has left.  All rows before "reached" have
 * been given.
 */
static void
resume(RangeReader *reader, XLogRecPtr reached, DecoderState why)
{
	ErrorContextCallback context = {.previous = error_context_stack, .callback = describe_resuming};
	ResourceOwner owner = CurrentResourceOwner;
	RowPosition progress = {reached, reader->taken.lsn == reached ? reader->taken.rows : 0};
	RangeTeam  *team = reader->team;
	bool		ddl_was_unproven = team->shared->ddl_is_unproven;

	reader->team = NULL;
	range_team_end(team);
	if (position_follows(reader->taken, reader->given))
		reader->given = reader->taken;
	reader->taken = (RowPosition) {0};

	/* Otherwise the producer has to see the earlier transactions again. */
	if (reader->is_parallel)
		reader->start = Max(reader->start, Min(reached, reader->orders.job.end));

	error_context_stack = &context;
	if (why == DECODER_GAVE_WAY)
	{
		/* A range that is interrupted before it gets any further never ends. */
		if (!position_follows(progress, reader->gave_way_at))
			range_budget_refuse(false);
		reader->gave_way_at = progress;
	}
	CurrentResourceOwner = reader->owner;
	start_team(reader, why == DECODER_GAVE_WAY ? GIVE_WAY_MS : 0);
	CurrentResourceOwner = owner;

	/* Skipping by count could then lose a row, or give one twice. */
	if (reader->given.lsn >= reached && (ddl_was_unproven || reader->team->shared->ddl_is_unproven))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot go on exactly within the transaction committed at %X/%X",
					   LSN_FORMAT_ARGS(reader->given.lsn)),
				errdetail("No slot has held the catalog rows for the DDL in the range."),
				errhint("Read the range without a pause, for instance into a table."));
	error_context_stack = context.previous;
}

/* No row of the worker that is still to come has an earlier LSN. */
static inline XLogRecPtr
next_lsn(const Decoder *decoder)
{
	if (decoder->next < decoder->end)
		return ((const RowHeader *) decoder->next)->lsn;
	return decoder->batch.is_last ? PG_UINT64_MAX : decoder->batch.reached;
}

static inline Decoder *
earliest_decoder(RangeTeam *team)
{
	Decoder    *first = &team->decoders[0];

	for (int i = 1; i < team->count; i++)
	{
		if (next_lsn(&team->decoders[i]) < next_lsn(first))
			first = &team->decoders[i];
	}
	return first;
}

/* Takes the next row of a decoder's batch.  False if it was given before. */
static inline bool
take_row(RangeReader *reader, Decoder *decoder, StringInfo row)
{
	const RowHeader *header = (const RowHeader *) decoder->next;

	*row = (StringInfoData) {.data = (char *) header + ROW_HEADER_SIZE, .len = (int) header->length};
	decoder->next += ROW_HEADER_SIZE + MAXALIGN(header->length);

	if (reader->taken.lsn != header->lsn)
		reader->taken = (RowPosition) {header->lsn, 0};
	reader->taken.rows++;
	return position_follows(reader->taken, reader->given);
}

/*
 * Points *row at the next row, which is aligned, read-only, and valid until
 * the next call.  False at the end.
 */
bool
range_next(RangeReader *reader, StringInfo row)
{
	for (;;)
	{
		Decoder    *first = earliest_decoder(reader->team);

		if (first->next < first->end)
		{
			if (take_row(reader, first, row))
				return true;
		}
		else if (first->batch.is_last)
			return false;
		else
		{
			DecoderState state;

			CHECK_FOR_INTERRUPTS();
			progress_update(reader->progress, first->batch.reached);
			state = range_team_receive(reader->team, first);
			if (state != DECODER_HAS_SLOT)
				resume(reader, first->batch.reached, state);
		}
	}
}

/* After the last row of a range that was not parallel: where reading stopped. */
XLogRecPtr
range_reached(const RangeReader *reader)
{
	return reader->team->decoders[0].batch.reached;
}

/* Ends the workers and frees the reader.  May be called before the last row. */
void
range_close(RangeReader *reader)
{
	if (reader->team != NULL)
		range_team_end(reader->team);
	MemoryContextDelete(reader->context);
}
