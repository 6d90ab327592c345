/*
 * range_leader.c
 *	  Reading a range: background workers decode it, the caller gets their
 *	  rows in commit order.
 *
 * Decoding cannot run in the caller.  A table that the calling query has open
 * would keep today's definition and be misread, and a backend can hold only
 * one slot, which would rule out a join of two ranges.
 *
 * Each worker reads the whole range and decodes a share of its transactions.
 * Their rows are merged here by the LSN of the commit.  A worker that runs
 * ahead fills its queue and waits, so memory is bounded; the one that we wait
 * for has an empty queue, so nobody waits for ever.
 *
 * However the query ends, the shared segment is detached, and that does not
 * return until the workers, and with them their slots and files, are gone.
 */
#include "postgres.h"

#include "libpq/pqmq.h"
#include "storage/shm_toc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/bgw.h"
#include "base/compat.h"
#include "base/pause.h"
#include "base/settings.h"
#include "range/range_leader.h"
#include "range/range_shm.h"
#include "restart/restart_point.h"
#include "slot/slot_access.h"

#define ROW_QUEUE_SIZE ((Size) 1024 * 1024)
#define PARALLEL_ROW_QUEUE_SIZE ((Size) 4 * 1024 * 1024)
#define ERROR_QUEUE_SIZE ((Size) 16 * 1024)

/* The caller's settings that find a plugin, shape output or bound memory. */
static const char *const inherited_settings[] = {
	"DateStyle", "IntervalStyle", "TimeZone", "bytea_output", "client_min_messages",
	"dynamic_library_path", "extra_float_digits", "lc_monetary", "lock_timeout",
	"logical_decoding_work_mem", "maintenance_work_mem", "output_plugin_libraries",
	"quote_all_identifiers", "search_path",
	"standard_conforming_strings", "temp_file_limit", "temp_tablespaces", "work_mem",
};

typedef struct Decoder
{
	BackgroundWorkerHandle *handle;
	shm_mq_handle *rows;
	shm_mq_handle *errors;		/* NULL once the worker has exited */
	BatchHeader batch;
	const char *next;			/* what is left of the batch */
	const char *end;
	bool		dropped_out;
} Decoder;

struct RangeReader
{
	MemoryContext context;
	dsm_segment *segment;
	RangeShared *shared;
	int			running;		/* decoders that have not dropped out */
	bool		started;
	int			count;
	Decoder		decoders[MAX_DECODERS];
};

/* The detach callback. */
static void
end_decoders(dsm_segment *segment, Datum argument)
{
	RangeReader *reader = (RangeReader *) DatumGetPointer(argument);

	HOLD_INTERRUPTS();
	for (int i = 0; i < reader->count; i++)
	{
		if (!reader->decoders[i].batch.is_last)
			TerminateBackgroundWorker(reader->decoders[i].handle);
	}
	for (int i = 0; i < reader->count; i++)
		(void) WaitForBackgroundWorkerShutdown(reader->decoders[i].handle);
	RESUME_INTERRUPTS();
	MemoryContextDelete(reader->context);
}

/* Raises here what the worker has reported. */
static void
relay_reports(RangeReader *reader, Decoder *decoder)
{
	while (decoder->errors != NULL)
	{
		Size		length;
		void	   *data;
		shm_mq_result result = shm_mq_receive(decoder->errors, &length, &data, true);
		StringInfoData message;
		ErrorData	report;

		if (result == SHM_MQ_WOULD_BLOCK)
			return;
		if (result == SHM_MQ_DETACHED)
		{
			decoder->errors = NULL;
			return;
		}
		message = (StringInfoData) {.data = data, .len = (int) length, .cursor = 1};
		if (message.data[0] != 'E' && message.data[0] != 'N')
			continue;
		pq_parse_errornotice(&message, &report);
		report.elevel = Min(report.elevel, ERROR);

		/* A worker that finds no slot free leaves the work to the others. */
		if (report.elevel == ERROR && !reader->started && reader->running > 1 &&
			report.sqlerrcode == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED)
		{
			decoder->dropped_out = decoder->batch.is_last = true;
			reader->running--;
			return;
		}
		ThrowErrorData(&report);
	}
}

/* Waits for the worker's next batch, or for it to drop out. */
static void
receive_batch(RangeReader *reader, Decoder *decoder)
{
	for (;;)
	{
		bool		exited = decoder->errors == NULL;
		Size		length;
		void	   *data;
		shm_mq_result result = shm_mq_receive(decoder->rows, &length, &data, true);

		for (int i = 0; i < reader->count; i++)
			relay_reports(reader, &reader->decoders[i]);
		if (decoder->dropped_out)
			return;

		if (result == SHM_MQ_SUCCESS)
		{
			memcpy(&decoder->batch, data, sizeof(BatchHeader));
			decoder->next = (char *) data + BATCH_HEADER_SIZE;
			decoder->end = (char *) data + length;
			return;
		}
		if (exited)
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the worker that was decoding the range has exited"),
					errhint("The server log may tell why. Try again."));
		if (decoder->errors == NULL)
			continue;

		pause_for_latch(NO_TIMEOUT);
	}
}

static int
decoders_wanted(const RangeRequest *request)
{
	/* Leave a slot for a second range in the same query. */
	int			slots = slots_free() - 1;

	if (!request->parallel || request->end - request->start < mark_distance_bytes() / 4)
		return 1;
	return Max(1, Min(slotctl_max_parallel_decoders, slots));
}

static void
save_settings(StringInfo saved)
{
	initStringInfo(saved);
	for (size_t i = 0; i < lengthof(inherited_settings); i++)
	{
		const char *value = GetConfigOption(inherited_settings[i], true, false);

		/* Not every server has them all. */
		if (value != NULL)
			appendStringInfo(saved, "%s%c%s%c", inherited_settings[i], '\0', value, '\0');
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
create_segment(RangeReader *reader, const RangeRequest *request, int count, Size queue_size)
{
	StringInfoData settings;
	shm_toc_estimator size;
	RangeShared *shared;
	shm_toc    *toc;

	save_settings(&settings);
	shm_toc_initialize_estimator(&size);
	shm_toc_estimate_chunk(&size, sizeof(RangeShared));
	shm_toc_estimate_chunk(&size, settings.len + 1);
	shm_toc_estimate_chunk(&size, request->arguments->len + 1);
	shm_toc_estimate_chunk(&size, count * (queue_size + ERROR_QUEUE_SIZE));
	shm_toc_estimate_keys(&size, RANGE_KEY_ROWS(count));

	reader->segment = dsm_create(shm_toc_estimate(&size), 0);
	MemoryContextSetParent(reader->context, TopMemoryContext);
	on_dsm_detach(reader->segment, end_decoders, PointerGetDatum(reader));
	toc = shm_toc_create(RANGE_MAGIC, dsm_segment_address(reader->segment), shm_toc_estimate(&size));

	memcpy(add_chunk(toc, RANGE_KEY_SETTINGS, settings.len + 1), settings.data, settings.len + 1);
	memcpy(add_chunk(toc, RANGE_KEY_ARGUMENTS, request->arguments->len + 1),
		   request->arguments->data, request->arguments->len + 1);

	shared = reader->shared = add_chunk(toc, RANGE_KEY_SHARED, sizeof(RangeShared));
	*shared = (RangeShared) {
		.start = request->start,
			.end = request->end,
			.arguments_length = request->arguments->len,
			.database = MyDatabaseId,
			.login_role = GetAuthenticatedUserId(),
			.current_role = GetUserId(),
			.is_superuser = superuser(),
			.caller = MyProc,
			.caller_pid = MyProcPid,
	};
	namestrcpy(&shared->producer, request->producer);
	pg_atomic_init_u32(&shared->shares, 0);
	return toc;
}

static shm_mq *
add_queue(shm_toc *toc, uint64 key, Size size)
{
	shm_mq	   *queue = shm_mq_create(add_chunk(toc, key, size), size);

	shm_mq_set_receiver(queue, MyProc);
	return queue;
}

/* False if the server has no worker to spare. */
static bool
launch_decoder(RangeReader *reader, shm_toc *toc, Size queue_size)
{
	int			number = reader->count;
	Decoder    *decoder = &reader->decoders[number];
	shm_mq	   *rows = add_queue(toc, RANGE_KEY_ROWS(number), queue_size);
	shm_mq	   *errors = add_queue(toc, RANGE_KEY_ERRORS(number), ERROR_QUEUE_SIZE);
	BackgroundWorker worker = bgw_define("pg_slotctl decoder", "slotctl_decoder_main");

	worker.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(reader->segment));
	snprintf(worker.bgw_name, BGW_MAXLEN, "pg_slotctl decoder for PID %d", MyProcPid);
	memcpy(worker.bgw_extra, &number, sizeof(number));
	if (!RegisterDynamicBackgroundWorker(&worker, &decoder->handle))
		return false;

	reader->running = ++reader->count;
	decoder->rows = shm_mq_attach(rows, reader->segment, decoder->handle);
	decoder->errors = shm_mq_attach(errors, reader->segment, decoder->handle);
	return true;
}

static void
deal_shares(RangeReader *reader)
{
	int			shares = 0;

	for (int i = 0; i < reader->count; i++)
		receive_batch(reader, &reader->decoders[i]);
	for (int i = 0; i < reader->count; i++)
	{
		if (!reader->decoders[i].dropped_out)
			reader->shared->share[i] = shares++;
	}
	reader->started = true;
	(void) pg_atomic_exchange_u32(&reader->shared->shares, shares);
	for (int i = 0; i < reader->count; i++)
	{
		if (!reader->decoders[i].dropped_out)
			SetLatch(&shm_mq_get_sender(shm_mq_get_queue(reader->decoders[i].rows))->procLatch);
	}
}

/*
 * Starts to read a range, or raises the refusal.  The reader belongs to the
 * current resource owner.  The caller has checked the user's rights.
 */
RangeReader *
range_open(const RangeRequest *request)
{
	int			wanted = decoders_wanted(request);
	Size		queue_size = wanted > 1 ? PARALLEL_ROW_QUEUE_SIZE : ROW_QUEUE_SIZE;
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl range",
												  ALLOCSET_DEFAULT_SIZES);
	RangeReader *reader = MemoryContextAllocZero(context, sizeof(RangeReader));
	MemoryContext caller;
	shm_toc    *toc;

	require_decoding();
	reader->context = context;
	toc = create_segment(reader, request, wanted, queue_size);

	/* In our lock group, a worker does not wait for the locks that we hold. */
	BecomeLockGroupLeader();
	caller = MemoryContextSwitchTo(context);
	while (reader->count < wanted && launch_decoder(reader, toc, queue_size))
		continue;
	MemoryContextSwitchTo(caller);
	if (reader->count == 0)
		ereport(ERROR,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start a worker to decode the range"),
				errdetail("All background workers are in use."),
				errhint("Try again, or raise max_worker_processes and restart."));

	deal_shares(reader);
	return reader;
}

/* No row of the worker that is still to come has an earlier LSN. */
static XLogRecPtr
next_lsn(const Decoder *decoder)
{
	if (decoder->next < decoder->end)
		return ((const RowHeader *) decoder->next)->lsn;
	return decoder->batch.is_last ? PG_UINT64_MAX : decoder->batch.reached;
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
		Decoder    *first = &reader->decoders[0];

		for (int i = 1; i < reader->count; i++)
		{
			if (next_lsn(&reader->decoders[i]) < next_lsn(first))
				first = &reader->decoders[i];
		}

		if (first->next < first->end)
		{
			uint32		length = ((const RowHeader *) first->next)->length;

			*row = (StringInfoData) {.data = (char *) first->next + ROW_HEADER_SIZE, .len = (int) length};
			first->next += ROW_HEADER_SIZE + MAXALIGN(length);
			return true;
		}
		if (first->batch.is_last)
			return false;
		CHECK_FOR_INTERRUPTS();
		receive_batch(reader, first);
	}
}

/* After the last row of a range that was not parallel: where reading stopped. */
XLogRecPtr
range_reached(const RangeReader *reader)
{
	return reader->decoders[0].batch.reached;
}

/* May be called before the last row. */
void
range_close(RangeReader *reader)
{
	dsm_detach(reader->segment);
}
