/*
 * range_team.c
 *	  In the leader: the workers that decode a range, and their queues.
 *
 * A team lives as long as its shared segment, which belongs to a resource
 * owner.  However the query ends, the segment is detached, and that does not
 * return until the workers, and with them their slots and files, are gone.
 */
#include "postgres.h"

#include "libpq/pqmq.h"
#include "storage/shm_toc.h"
#include "utils/memutils.h"

#include "base/bgw.h"
#include "base/compat.h"
#include "base/pause.h"
#include "range/range_team.h"

#define ROW_QUEUE_SIZE ((Size) 1024 * 1024)
#define PARALLEL_ROW_QUEUE_SIZE ((Size) 4 * 1024 * 1024)
#define REPORT_QUEUE_SIZE ((Size) 16 * 1024)

/* While it waits for one worker, the leader shows the others that it is not idle. */
#define ACTIVITY_INTERVAL_MS 200

/* The detach callback. */
static void
end_decoders(dsm_segment *segment, Datum argument)
{
	RangeTeam  *team = (RangeTeam *) DatumGetPointer(argument);

	HOLD_INTERRUPTS();
	for (int i = 0; i < team->count; i++)
	{
		if (!team->decoders[i].batch.is_last)
			TerminateBackgroundWorker(team->decoders[i].handle);
	}
	for (int i = 0; i < team->count; i++)
		(void) WaitForBackgroundWorkerShutdown(team->decoders[i].handle);
	RESUME_INTERRUPTS();
	MemoryContextDelete(team->context);
}

/* Raises here the errors and notices that a worker has reported. */
static void
relay_reports(RangeTeam *team, int number)
{
	Decoder    *decoder = &team->decoders[number];

	while (decoder->reports != NULL)
	{
		Size		length;
		void	   *data;
		shm_mq_result result = shm_mq_receive(decoder->reports, &length, &data, true);
		StringInfoData message;
		ErrorData	report;

		if (result == SHM_MQ_WOULD_BLOCK)
			return;
		if (result == SHM_MQ_DETACHED)
		{
			decoder->reports = NULL;
			return;
		}
		message = (StringInfoData) {.data = data, .len = (int) length};
		pq_parse_errornotice(&message, &report);
		report.elevel = Min(report.elevel, ERROR);

		/* A worker that finds no slot free leaves the work to the others. */
		if (report.elevel == ERROR && report.sqlerrcode == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED &&
			team->shared->state[number] == DECODER_STARTING)
			team->shared->state[number] = DECODER_NO_ROOM;
		else
			ThrowErrorData(&report);
	}
}

/*
 * Waits for a decoder's next batch, and returns DECODER_HAS_SLOT.  If the
 * decoder has left of its own accord instead, returns why.  Meanwhile it raises
 * the errors of every worker.
 */
DecoderState
range_team_receive(RangeTeam *team, Decoder *decoder)
{
	for (;;)
	{
		bool		exited = decoder->reports == NULL;
		Size		length;
		void	   *data;
		shm_mq_result result = shm_mq_receive(decoder->rows, &length, &data, true);

		(void) pg_atomic_fetch_add_u32(&team->shared->leader_activity, 1);
		for (int i = 0; i < team->count; i++)
			relay_reports(team, i);

		if (result == SHM_MQ_SUCCESS)
		{
			memcpy(&decoder->batch, data, sizeof(BatchHeader));
			decoder->next = (char *) data + BATCH_HEADER_SIZE;
			decoder->end = (char *) data + length;
			return DECODER_HAS_SLOT;
		}
		if (exited)
		{
			DecoderState state = team->shared->state[decoder - team->decoders];

			if (state == DECODER_STARTING || state == DECODER_HAS_SLOT)
				ereport(ERROR,
						errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("the worker that was decoding the range has exited"),
						errhint("The server log may tell why. Try again."));
			return state;
		}
		if (decoder->reports != NULL)
			pause_for_latch(ACTIVITY_INTERVAL_MS, PAUSE_DECODER_OUTPUT);
	}
}

static void *
add_chunk(shm_toc *toc, uint64 key, Size size)
{
	void	   *chunk = shm_toc_allocate(toc, size);

	shm_toc_insert(toc, key, chunk);
	return chunk;
}

static shm_toc *
create_segment(RangeTeam *team, const TeamOrders *orders, int count, Size queue_size)
{
	Size		arguments_size = orders->job.scope_length + orders->job.arguments_length + 1;
	shm_toc_estimator size;
	shm_toc    *toc;

	shm_toc_initialize_estimator(&size);
	shm_toc_estimate_chunk(&size, sizeof(RangeShared));
	shm_toc_estimate_chunk(&size, orders->settings_size);
	shm_toc_estimate_chunk(&size, arguments_size);
	shm_toc_estimate_chunk(&size, count * (queue_size + REPORT_QUEUE_SIZE));
	shm_toc_estimate_keys(&size, RANGE_KEY_ROWS(count));

	team->segment = dsm_create(shm_toc_estimate(&size), 0);
	MemoryContextSetParent(team->context, TopMemoryContext);
	on_dsm_detach(team->segment, end_decoders, PointerGetDatum(team));
	toc = shm_toc_create(RANGE_MAGIC, dsm_segment_address(team->segment), shm_toc_estimate(&size));

	memcpy(add_chunk(toc, RANGE_KEY_SETTINGS, orders->settings_size),
		   orders->settings, orders->settings_size);
	memcpy(add_chunk(toc, RANGE_KEY_ARGUMENTS, arguments_size), orders->arguments, arguments_size);

	team->shared = add_chunk(toc, RANGE_KEY_SHARED, sizeof(RangeShared));
	memset(team->shared, 0, sizeof(RangeShared));
	team->shared->job = orders->job;
	team->shared->leader = MyProc;
	team->shared->leader_pid = MyProcPid;
	pg_atomic_init_u32(&team->shared->leader_activity, 0);
	pg_atomic_init_u32(&team->shared->shares, 0);
	return toc;
}

static shm_mq *
add_queue(shm_toc *toc, uint64 key, Size size)
{
	shm_mq	   *queue = shm_mq_create(add_chunk(toc, key, size), size);

	shm_mq_set_receiver(queue, MyProc);
	return queue;
}

/* False if the server has no worker free. */
static bool
launch_decoder(RangeTeam *team, shm_toc *toc, Size queue_size)
{
	int			number = team->count;
	Decoder    *decoder = &team->decoders[number];
	shm_mq	   *rows = add_queue(toc, RANGE_KEY_ROWS(number), queue_size);
	shm_mq	   *reports = add_queue(toc, RANGE_KEY_REPORTS(number), REPORT_QUEUE_SIZE);
	BackgroundWorker worker = bgw_define(BGW_TYPE_DECODER, "slotctl_decoder_main");

	worker.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(team->segment));
	snprintf(worker.bgw_name, BGW_MAXLEN, BGW_TYPE_DECODER " for PID %d", MyProcPid);
	memcpy(worker.bgw_extra, &number, sizeof(number));
	if (!RegisterDynamicBackgroundWorker(&worker, &decoder->handle))
		return false;

	team->count++;
	decoder->rows = shm_mq_attach(rows, team->segment, decoder->handle);
	decoder->reports = shm_mq_attach(reports, team->segment, decoder->handle);
	return true;
}

/* Shares the range among the workers that have proven it.  False if none has. */
static bool
assign_shares(RangeTeam *team)
{
	int			shares = 0;

	for (int i = 0; i < team->count; i++)
	{
		if (range_team_receive(team, &team->decoders[i]) == DECODER_HAS_SLOT)
			team->shared->share[i] = shares++;
		else
			team->decoders[i].batch.is_last = true;
	}
	(void) pg_atomic_exchange_u32(&team->shared->shares, shares);
	for (int i = 0; i < team->count; i++)
	{
		if (!team->decoders[i].batch.is_last)
			SetLatch(&shm_mq_get_sender(shm_mq_get_queue(team->decoders[i].rows))->procLatch);
	}
	return shares > 0;
}

/*
 * Starts up to the granted number of workers on the range from "start" on, and
 * waits until they have proven it, or raises their refusal.  Returns NULL if
 * not one got a worker and a slot.  The team belongs to the current resource
 * owner.
 */
RangeTeam *
range_team_start(const TeamOrders *orders, XLogRecPtr start, RangeGrant grant)
{
	Size		queue_size = grant.decoders > 1 ? PARALLEL_ROW_QUEUE_SIZE : ROW_QUEUE_SIZE;
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl range team",
												  ALLOCSET_DEFAULT_SIZES);
	RangeTeam  *team = MemoryContextAllocZero(context, sizeof(RangeTeam));
	MemoryContext caller;
	shm_toc    *toc;

	team->context = context;
	toc = create_segment(team, orders, grant.decoders, queue_size);
	team->shared->start = start;
	team->shared->priority = grant.priority;

	/* In our lock group, a worker does not wait for the locks that we hold. */
	BecomeLockGroupLeader();
	caller = MemoryContextSwitchTo(context);
	while (team->count < grant.decoders && launch_decoder(team, toc, queue_size))
		continue;
	MemoryContextSwitchTo(caller);

	if (assign_shares(team))
		return team;
	range_team_end(team);
	return NULL;
}

/* Ends the workers, waits until they are gone, and frees the team. */
void
range_team_end(RangeTeam *team)
{
	dsm_detach(team->segment);
}
