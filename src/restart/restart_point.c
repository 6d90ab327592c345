/*
 * restart_point.c
 *	  Reaching a position: plan the restart, pin what it needs, and prove it.
 *
 * Every feature comes through here, whether it makes a slot, moves one, copies
 * one to a standby or reads a range.  The pin comes before the proof, so that
 * what was proven cannot go away.  Cheap ways are tried first: marks before a
 * search of the WAL, a witness or the floor before verify_wal().
 */
#include "postgres.h"

#include "replication/logical.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "history/window.h"
#include "restart/restart_point.h"
#include "restart/verify_horizon.h"
#include "restart/verify_standby.h"
#include "restart/verify_wal.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "wal/wal_reader.h"

static const PlanSource sources[] = {PLAN_FROM_MARKS, PLAN_FROM_WAL};

void
require_logical_wal(void)
{
	if (wal_level < WAL_LEVEL_LOGICAL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot decode unless wal_level is logical"),
				errhint("Set wal_level = logical and restart the server."));
}

/* Raises an error unless this session could decode. */
void
require_decoding(void)
{
	require_logical_wal();
	if (RecoveryInProgress() && !SERVER_DECODES_IN_RECOVERY)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot decode on a standby before PostgreSQL 16"),
				errhint("Run this on the primary, or after promotion."));
	CheckLogicalDecodingRequirements();
}

static const char *
why_no_plan(XLogRecPtr position)
{
	XLogRecPtr	oldest = wal_oldest();

	if (position < oldest && oldest > (XLogRecPtr) wal_segment_size)
		return psprintf("It needs WAL segment %s, which is no longer in pg_wal.",
						wal_segment_name(oldest - 1));
	return psprintf("The WAL in pg_wal starts with segment %s and has no point before the position from which every transaction is whole.",
					wal_segment_name(oldest));
}

/* A range that loses its WAL fails at once and harms nothing, so it may try. */
static const char *
reserve_plan(const RestartRequest *target, const RestartPlan *plan)
{
	const char *refusal = NULL;

	if (XLogRecPtrIsInvalid(target->end) || slot_reserve_wal_if_possible(plan->read_lsn) > plan->read_lsn)
		refusal = slot_reserve_wal(plan->read_lsn);
	if (refusal == NULL)
		slot_reserve_catalog(plan->xmin);
	return refusal;
}

static bool
cheaply_proven(const RestartRequest *target, const RestartPlan *plan, const ReplicationSlot *self)
{
	return verify_by_slot(plan, self) ||
		((target->trust_horizon || RecoveryInProgress()) && verify_on_standby(plan, self));
}

/* Nothing that the oldest running transaction or a later one deleted is gone. */
static TransactionId
reserve_running_xmin(void)
{
	slot_reserve_catalog(GetLatestSnapshot()->xmin);
	return GetLatestSnapshot()->xmin;
}

/* With no plan at all, reads from as early as it can and hopes for the best. */
static bool
reserve_any_start(XLogRecPtr position, RestartPlan *plan)
{
	XLogReaderState *reader = wal_open(slot_reserve_oldest_lsn(), position + 1);
	bool		reserved = wal_next(reader) && slot_reserve_wal(reader->ReadRecPtr) == NULL;

	*plan = (RestartPlan) {.restart_lsn = reader->ReadRecPtr, .read_lsn = reader->ReadRecPtr};
	wal_close(reader);
	return reserved;
}

static void
warn_forced(XLogRecPtr position, const char *refusal)
{
	ereport(WARNING,
			errcode(ERRCODE_WARNING),
			errmsg("position %X/%X is forced and may not be exact", LSN_FORMAT_ARGS(position)),
			errdetail_internal("%s", refusal),
			errhint("Reading the slot may skip transactions, lose columns, give wrong values, fail, or crash the server."));
}

/*
 * Makes the acquired slot hold what the target needs.  "self" is that slot as
 * it was before; after a refusal it may hold more than that.
 */
RestartPoint
restart_point_find(const RestartRequest *target, const ReplicationSlot *self)
{
	RestartPoint point = {0};
	bool		reserved = false;

	for (size_t i = 0; i < lengthof(sources); i++)
	{
		RestartPlan plan;

		if (!restart_plan_make(target->position, sources[i], &plan))
			continue;
		point.refusal = reserve_plan(target, &plan);
		if (point.refusal != NULL)
			continue;
		point.plan = plan;
		point.catalog_xmin = plan.xmin;
		if (cheaply_proven(target, &plan, self))
			return point;
		reserved = true;
	}

	if (reserved && (target->cheap_only || point.plan.snapshot == SNAPSHOT_BORROWED))
		point.refusal = psprintf("No slot is known to have held the catalog rows of transaction %u and later.",
								 point.plan.xmin);
	else if (reserved)
	{
		point.catalog_xmin = reserve_running_xmin();
		point.refusal = verify_wal(&point.plan, target->position, target->end).cause;
	}
	else if (point.refusal == NULL)
		point.refusal = why_no_plan(target->position);

	if (point.refusal != NULL && target->force &&
		(reserved || reserve_any_start(target->position, &point.plan)))
	{
		warn_forced(target->position, point.refusal);
		point.refusal = NULL;
		point.catalog_xmin = reserve_running_xmin();
	}
	return point;
}

/* The earlier of two positions, either of which may be invalid. */
static XLogRecPtr
earlier(XLogRecPtr a, XLogRecPtr b)
{
	return XLogRecPtrIsInvalid(a) || (!XLogRecPtrIsInvalid(b) && b < a) ? b : a;
}

/* The first position for which one of the users' slots is a witness. */
static XLogRecPtr
first_witnessed(XLogRecPtr oldest_wal)
{
	XLogRecPtr	first = InvalidXLogRecPtr;
	ListCell   *cell;

	foreach(cell, slots_read())
	{
		const ReplicationSlot *slot = lfirst(cell);
		XLogRecPtr	from = Max(verify_held_since(slot), oldest_wal);
		XLogRecPtr	position;
		RestartPlan plan;

		if (!slot_is_usable(slot) || slot_is_own(slot) || earlier(first, from) != from)
			continue;
		position = earlier(restart_plan_first_position(from, slot->data.catalog_xmin),
						   slot->data.confirmed_flush);
		if (restart_plan_make(position, PLAN_FROM_WAL, &plan) && plan.read_lsn >= oldest_wal &&
			verify_by_slot(&plan, NULL))
			first = earlier(first, position);
	}
	return first;
}

/*
 * The first position at or after "from" that could be reached now, for a range
 * up to "end" or else for a slot.  InvalidXLogRecPtr if there is none.
 */
XLogRecPtr
restart_point_first_position(XLogRecPtr from, XLogRecPtr end)
{
	XLogRecPtr	oldest_wal = XLogRecPtrIsInvalid(end) ? slot_reserve_oldest_lsn() : wal_oldest();
	XLogRecPtr	known = window_read().oldest.lsn;
	XLogRecPtr	position = from;
	RestartRequest target = {0};
	RestartPlan plan;

	if (!XLogRecPtrIsInvalid(known) && known <= from)
		return from;

	if (!restart_plan_make(from, PLAN_FROM_WAL, &plan) || plan.read_lsn < oldest_wal)
		position = restart_plan_first_position(oldest_wal, InvalidTransactionId);
	while (!XLogRecPtrIsInvalid(position) && earlier(known, position) != known &&
		   restart_plan_make(position, PLAN_FROM_WAL, &plan))
	{
		Obstacle	obstacle = {0};

		if (cheaply_proven(&target, &plan, NULL))
			return Max(position, from);
		if (plan.snapshot == SNAPSHOT_BORROWED)
			obstacle.passed_at = restart_plan_first_position(plan.restart_lsn, InvalidTransactionId);
		else if ((obstacle = verify_wal(&plan, position, end)).cause == NULL)
		{
			known = position;
			break;
		}
		if (obstacle.passed_at <= position)
			break;
		position = obstacle.passed_at;
	}

	known = earlier(known, first_witnessed(oldest_wal));
	return XLogRecPtrIsInvalid(known) ? known : Max(known, from);
}

/* What to tell someone who asked for a position that is too old. */
char *
restart_point_hint(XLogRecPtr from, XLogRecPtr end)
{
	XLogRecPtr	first = restart_point_first_position(from, end);

	if (XLogRecPtrIsInvalid(first))
		return pstrdup("No position works yet; slotctl.history tells what history is waiting for.");
	return psprintf("The oldest position that works is %X/%X.", LSN_FORMAT_ARGS(first));
}

/* Raises the error for a refusal.  The caller has let go of its pins. */
void
restart_point_refuse(const RestartRequest *target, const char *refusal)
{
	char	   *hint = restart_point_hint(target->position, target->end);
	XLogRecPtr	oldest = window_read().oldest.lsn;

	if (!XLogRecPtrIsInvalid(oldest))
		refusal = psprintf("%s History starts at %X/%X.", refusal, LSN_FORMAT_ARGS(oldest));
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot decode exactly from position %X/%X", LSN_FORMAT_ARGS(target->position)),
			errdetail_internal("%s", refusal),
			errhint("%s", hint));
}
