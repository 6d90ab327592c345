/*
 * slot_funcs.c
 *	  create_slot(), seek_slot(), restore_slot() and pg_create_logical_replication_slot_lsn().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/pg_lsn.h"

#include "base/audit.h"
#include "base/checks.h"
#include "base/compat.h"
#include "failover/promotion.h"
#include "failover/slot_restore.h"
#include "history/worker_requests.h"
#include "position/position.h"
#include "position/publications.h"
#include "position/slot_move.h"
#include "slot/slot_access.h"
#include "wal/timelines.h"

PG_FUNCTION_INFO_V1(slotctl_create_slot);
PG_FUNCTION_INFO_V1(slotctl_create_slot_lsn);
PG_FUNCTION_INFO_V1(slotctl_seek_slot);
PG_FUNCTION_INFO_V1(slotctl_restore_slot);

static bool
force_argument(FunctionCallInfo fcinfo, int argno)
{
	if (!flag_argument(fcinfo, argno, "force"))
		return false;
	require_superuser("force a position");
	return true;
}

static void
begin_call(FunctionCallInfo fcinfo)
{
	require_replication();
	require_decoding();
	require_argument(fcinfo, 0, "slot_name");

	/* The keeper, which proves most positions, is checked after the slot. */
	if (slot_read(NameStr(*PG_GETARG_NAME(0))) != NULL)
		promotion_check_require(NameStr(*PG_GETARG_NAME(0)));
	promotion_check_wait();
}

/*
 * Warns of publications that the slot is too old for, and sees to it that its
 * consumer is warned too.  Returns the row (slot_name, lsn, restart_lsn), or as
 * much of it as the function has.
 */
static Datum
end_call(FunctionCallInfo fcinfo, XLogRecPtr position)
{
	const ReplicationSlot *slot = slot_read(NameStr(*PG_GETARG_NAME(0)));
	Datum		values[] = {PG_GETARG_DATUM(0), LSNGetDatum(position),
	LSNGetDatum(slot != NULL ? slot->data.restart_lsn : InvalidXLogRecPtr)};
	bool		nulls[] = {false, false, slot == NULL};
	TupleDesc	columns;

	if (slot != NULL)
	{
		slot_meta_set_placed_at(NameStr(slot->data.name), position);
		publications_check(NameStr(slot->data.plugin), position);
	}
	(void) get_call_result_type(fcinfo, NULL, &columns);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls));
}

static void
check_failover_flag(bool temporary)
{
	if (!SERVER_SYNCS_SLOTS)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("slots have no failover flag before PostgreSQL 17"),
				errhint("Leave it out: standbys synchronize the slots that slotctl.synchronize_slot_names chooses."));
	if (temporary || RecoveryInProgress())
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				temporary ? errmsg("cannot set the failover flag of a temporary slot") :
				errmsg("cannot set the failover flag of a slot on a standby"),
				errhint("Leave the flag out."));
}

/* The first two arguments give the name and the plugin; the state, the rest. */
static Datum
create_slot(FunctionCallInfo fcinfo, SlotState state, bool temporary, bool force)
{
	RestartRequest target = {.position = state.confirmed_flush, .force = force};
	const char *refusal;

	require_argument(fcinfo, 1, "plugin");
	state.name = *PG_GETARG_NAME(0);
	state.plugin = *PG_GETARG_NAME(1);
	state.two_phase_at = state.two_phase ? state.confirmed_flush : InvalidXLogRecPtr;
	slot_check_new(NameStr(state.name), NameStr(state.plugin));
	if (state.failover)
		check_failover_flag(temporary);
	require_plugin(NameStr(state.plugin));

	refusal = slot_move_new(&state, target, temporary, SLOT_UNKNOWN);
	if (refusal != NULL)
		restart_point_refuse(&target, refusal);
	audit_log("created slot \"%s\" at %X/%X%s", NameStr(state.name), LSN_FORMAT_ARGS(state.confirmed_flush),
			  force ? " with force" : "");
	slot_meta_set_offered_from(NameStr(state.name), state.confirmed_flush);
	if (!temporary)
		worker_requests_ask_for_cycle();
	return end_call(fcinfo, state.confirmed_flush);
}

/* create_slot(slot_name, plugin, start_at, temporary, two_phase, failover, force). */
Datum
slotctl_create_slot(PG_FUNCTION_ARGS)
{
	SlotState	state = {0};
	bool		temporary;
	bool		force;

	begin_call(fcinfo);
	temporary = flag_argument(fcinfo, 3, "temporary");
	state.two_phase = flag_argument(fcinfo, 4, "two_phase");
	state.failover = flag_argument(fcinfo, 5, "failover");
	force = force_argument(fcinfo, 6);
	state.confirmed_flush = position_start_arg(fcinfo, 2);
	return create_slot(fcinfo, state, temporary, force);
}

/* pg_tm_aux's call.  Its "force" only allows an LSN on the current timeline. */
Datum
slotctl_create_slot_lsn(PG_FUNCTION_ARGS)
{
	SlotState	state = {0};

	begin_call(fcinfo);
	require_argument(fcinfo, 3, "restart_lsn");
	state.confirmed_flush = position_start_arg(fcinfo, 3);
	if (!flag_argument(fcinfo, 4, "force") && state.confirmed_flush > timeline_begin())
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("position %X/%X is on the current timeline",
					   LSN_FORMAT_ARGS(state.confirmed_flush)),
				errdetail("If it comes from before a failover, its consumer was ahead of this server."),
				errhint("Pass force => true if it was read from this server."));
	return create_slot(fcinfo, state, flag_argument(fcinfo, 2, "temporary"), false);
}

static const char *
seek_to_target(void *arg)
{
	const RestartRequest *target = arg;
	XLogRecPtr	from = MyReplicationSlot->data.confirmed_flush;
	const char *refusal = slot_move_seek(target->position, target->position, target->force);

	if (refusal == NULL)
		audit_log("moved slot \"%s\" from %X/%X to %X/%X%s", NameStr(MyReplicationSlot->data.name),
				  LSN_FORMAT_ARGS(from), LSN_FORMAT_ARGS(target->position), target->force ? " with force" : "");
	return refusal;
}

/* seek_slot(slot_name, start_at, force).  A failure leaves the slot as it was. */
Datum
slotctl_seek_slot(PG_FUNCTION_ARGS)
{
	RestartRequest target = {0};
	const char *refusal;

	begin_call(fcinfo);
	target.force = force_argument(fcinfo, 2);
	target.position = position_start_arg(fcinfo, 1);

	refusal = slot_move_with_slot(NameStr(*PG_GETARG_NAME(0)), seek_to_target, &target);
	if (refusal != NULL)
		restart_point_refuse(&target, refusal);
	return end_call(fcinfo, target.position);
}

/* restore_slot(slot_name).  Only on a primary. */
Datum
slotctl_restore_slot(PG_FUNCTION_ARGS)
{
	XLogRecPtr	position;

	require_replication();
	if (RecoveryInProgress())
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot restore a replication slot on a standby"),
				errhint("Run this on the primary, or after promotion."));
	begin_call(fcinfo);
	position = slot_restore(NameStr(*PG_GETARG_NAME(0)));
	audit_log("restored slot \"%s\" at %X/%X", NameStr(*PG_GETARG_NAME(0)), LSN_FORMAT_ARGS(position));
	worker_requests_ask_for_cycle();
	return end_call(fcinfo, position);
}
