/*
 * range_worker.c
 *	  The background worker that decodes a share of a range.
 *
 * It takes on the leader's role and settings, reserves and proves the range,
 * waits to be assigned its share, and calls the producer.
 *
 * Its slot is ephemeral and never gets a position.  So the slot holds the range
 * only while the worker lives, leaves nothing behind, and is never taken for a
 * protecting slot.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "base/bgw.h"
#include "base/compat.h"
#include "range/range_budget.h"
#include "range/range_decode.h"
#include "range/range_queue.h"
#include "range/range_worker.h"
#include "restart/restart_point.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "slot/slot_write.h"

static RangeShared *shared;
static int	my_number;
static RangeShare share;
static XLogRecPtr redo_lsn;
static ProofLimits limits;

PGDLLEXPORT void slotctl_decoder_main(Datum argument);

/* The first position after the range. */
XLogRecPtr
range_end(void)
{
	return share.end;
}

/* Every transaction of the range began after this. */
XLogRecPtr
range_restart_lsn(void)
{
	return share.plan.restart_lsn;
}

/* Where the checkpoint before that began; InvalidXLogRecPtr if no mark tells. */
XLogRecPtr
range_redo_lsn(void)
{
	return redo_lsn;
}

/* The only tables that the producer may look up, or NULL for all. */
const ProvenSet *
range_proven(void)
{
	return limits.proven;
}

/* Holds more WAL if it can.  Returns the first LSN from lsn on that is there. */
XLogRecPtr
range_hold_wal(XLogRecPtr lsn)
{
	return slot_reserve_wal_if_possible(lsn);
}

static void
become_like_leader(void *settings)
{
	const RangeJob *job = &shared->job;

	if (!BecomeLockGroupMember(shared->leader, shared->leader_pid))
		proc_exit(0);
	BackgroundWorkerInitializeConnectionByOid(job->database, job->login_role,
											  BGWORKER_BYPASS_ALLOWCONN);
	SetCurrentRoleId(job->current_role, job->is_superuser);

	/*
	 * The flag tells the settings' hooks that the leader has made their
	 * checks.
	 */
	StartTransactionCommand();
	InitializingParallelWorker = true;
	RestoreGUCState(settings);
	InitializingParallelWorker = false;
	SetCurrentRoleId(job->current_role, job->is_superuser);

	/* Decoding runs transactions of its own, for as long as it takes. */
	bgw_set_option("default_transaction_isolation", "read committed", PGC_S_SESSION);
	bgw_set_option("transaction_timeout", "0", PGC_S_SESSION);

	/* Only an output plugin gets to write in the client's encoding. */
	share.client_encoding = pg_get_client_encoding();
	(void) SetClientEncoding(GetDatabaseEncoding());
	CommitTransactionCommand();
}

/* Exits if other ranges have taken what the leader counted on. */
static void
create_slot(void)
{
	if (slots_free() == 0)
		range_queue_leave(DECODER_NO_ROOM);
	slot_create_ephemeral(psprintf(OWN_SLOT_PREFIX "range_%d", MyProcPid), OWN_PLUGIN);
	if (range_budget_is_exceeded(shared->priority))
		range_queue_leave(DECODER_NO_ROOM);
	shared->state[my_number] = DECODER_HAS_SLOT;
}

static void
reserve_and_verify(const ProofScope *scope)
{
	RestartRequest target = {.position = share.start, .end = share.end, .scope = scope};
	Mark		mark = {0};
	RestartPoint point;

	StartTransactionCommand();
	create_slot();
	point = restart_point_find(&target);
	if (point.refusal != NULL)
	{
		ReplicationSlotRelease();
		restart_point_refuse(&target, point.refusal);
	}
	share.plan = point.plan;
	limits = point.limits;
	if (!XLogRecPtrIsInvalid(limits.unproven_ddl))
		shared->ddl_is_unproven = true;
	(void) marks_first(marks_from_lsn(share.plan.restart_lsn, BackwardScanDirection), &mark);
	redo_lsn = mark.redo;
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
}

static bool
shares_are_assigned(void *arg)
{
	share.count = pg_atomic_fetch_add_u32(&shared->shares, 0);
	return share.count != 0;
}

/* The worker's entry point.  The argument is the handle of the shared segment. */
void
slotctl_decoder_main(Datum argument)
{
	StringInfoData arguments = {0};
	RangeProducer producer;
	dsm_segment *segment;
	shm_toc    *toc;
	XLogRecPtr	reached;

	pqsignal(SIGTERM, die);
	bgw_listen_for_requests();
	BackgroundWorkerUnblockSignals();
	memcpy(&my_number, MyBgworkerEntry->bgw_extra, sizeof(my_number));

	segment = dsm_attach(DatumGetUInt32(argument));
	if (segment == NULL)
		return;
	toc = shm_toc_attach(RANGE_MAGIC, dsm_segment_address(segment));
	shared = shm_toc_lookup(toc, RANGE_KEY_SHARED, false);
	share.start = shared->start;
	share.end = shared->job.end;
	range_queue_attach(segment, toc, my_number);

	/* Before we take on the leader's dynamic_library_path. */
	producer = (RangeProducer) load_external_function("pg_slotctl", NameStr(shared->job.producer),
													  true, NULL);
	become_like_leader(shm_toc_lookup(toc, RANGE_KEY_SETTINGS, false));
	pgstat_report_activity(STATE_RUNNING, psprintf("decoding %X/%X to %X/%X",
												   LSN_FORMAT_ARGS(share.start),
												   LSN_FORMAT_ARGS(share.end)));
	arguments.data = shm_toc_lookup(toc, RANGE_KEY_ARGUMENTS, false);
	reserve_and_verify(shared->job.scope_length > 0 ? (ProofScope *) arguments.data : NULL);

	range_queue_flush(share.start, false);
	range_queue_wait(shares_are_assigned, NULL);
	share.number = shared->share[my_number];
	if (share.number == 0)
		proof_limits_report(&limits);

	arguments.data += shared->job.scope_length;
	arguments.len = shared->job.arguments_length;
	range_decode_begin(&share);
	producer(&arguments);
	reached = range_decode_end();

	ReplicationSlotRelease();
	range_queue_flush(reached, true);
}
