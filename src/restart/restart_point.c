/*
 * restart_point.c
 *	  Planning, reserving and verifying the point where decoding restarts.
 *
 * Every feature comes through here, whether it creates a slot, moves one,
 * synchronizes one to a standby or reads a range.  There are three steps:
 *
 * 1. Plan: find a restart point for the position (restart_plan.c).
 * 2. Reserve its WAL and catalog rows with the acquired slot (slot_reserve.c).
 * 3. Verify that no catalog row which decoding needs was removed before that.
 *
 * The order makes it safe: what step 3 finds cannot go away afterwards.  Cheap
 * ways are tried first.  Marks come before a search of the WAL, and a
 * protecting slot or the primary's horizon before verify_wal().
 *
 * An archive-backed slot reserves no WAL, and keeps no restart point.  Each of
 * its readers takes these steps again, so only the cheap ways will do for it.
 *
 * The second half of the file takes the same steps without reserving, to tell
 * which position would be accepted.  The two halves must agree.
 */
#include "postgres.h"

#include "replication/logical.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "history/unreadable.h"
#include "history/window.h"
#include "restart/restart_point.h"
#include "restart/running_ddl.h"
#include "restart/verify_horizon.h"
#include "restart/verify_standby.h"
#include "restart/verify_wal.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"
#include "wal/wal_archive.h"
#include "wal/wal_reader.h"

/*
 * Where to plan if the marks will not do, for a range with this end or for a slot.
 * A slot has no use for such a plan unless it can reserve all of its WAL.
 */
static PlanSource
wal_source(XLogRecPtr end)
{
	return XLogRecPtrIsInvalid(end) ? PLAN_FROM_PG_WAL : PLAN_FROM_WAL;
}

/* Raises an error unless wal_level is logical. */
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
		return wal_why_missing(position);
	return psprintf("The WAL in pg_wal starts with segment %s and has no point before the position from which every transaction is whole.",
					wal_segment_name(oldest));
}

/* A range that loses its WAL fails at once and harms nothing, so it may try. */
static const char *
reserve_plan(const RestartRequest *target, const RestartPlan *plan)
{
	const char *refusal = NULL;

	if (XLogRecPtrIsInvalid(target->end))
		refusal = slot_reserve_wal(plan->read_lsn);
	else if (slot_reserve_wal_if_possible(plan->read_lsn) > plan->read_lsn && !wal_is_readable(plan->read_lsn))
		refusal = wal_why_missing(plan->read_lsn);
	if (refusal == NULL)
		slot_reserve_catalog(plan->xmin);
	return refusal;
}

/* The kinds of events that stop a range with this end, or a slot, whatever is held. */
static int
stopping_events(XLogRecPtr end)
{
	return UNREADABLE_DATABASE_MOVED | (XLogRecPtrIsInvalid(end) ? UNREADABLE_TABLE_DROPPED : 0);
}

/*
 * Have the catalog rows for point->plan been held?  If so, sets the point's
 * catalog_xmin, and its refusal if an event has made the WAL unreadable anyway.
 */
static bool
verify_cheaply(const RestartRequest *target, RestartPoint *point)
{
	const RestartPlan *plan = &point->plan;
	bool		trusts_primary = target->trust_horizon || RecoveryInProgress();

	/* A synced slot is to be like the primary's, even if that cannot be read. */
	int			events = target->cheap_only ? 0 : stopping_events(target->end);

	point->catalog_xmin = plan->xmin;
	if (verify_by_slot(plan) || window_protects(plan->restart_lsn, plan->xmin, &point->catalog_xmin))
		events |= verify_files_are_held(plan->restart_lsn) ? 0 : UNREADABLE_CATALOG_REWRITTEN;
	else if (trusts_primary && !wal_is_present(plan->restart_lsn) && verify_standby_covers(plan))
	{
		/* The catalogs tell of a rewrite sooner than days of archived WAL. */
		events |= UNREADABLE_CATALOG_REWRITTEN;
	}
	else if (!trusts_primary || !verify_on_standby(plan))
		return false;
	point->refusal = unreadable_refusal(events, plan->xmin, plan->read_lsn, target->position);
	return true;
}

/* Plans and verifies a restart point for an archive-backed slot. */
static RestartPoint
find_in_archive(const RestartRequest *target)
{
	RestartPoint point = {.in_archive = true};
	bool		planned = restart_plan_make(target->position, PLAN_FROM_MARKS, &point.plan);

	if (planned)
		slot_reserve_catalog(point.plan.xmin);
	if (!planned || !verify_cheaply(target, &point))
		point.refusal = "It needs WAL that a slot cannot hold in pg_wal, and a slot can read the archive only within the window of history.";
	else if (!wal_is_readable(point.plan.read_lsn))
		point.refusal = wal_why_missing(point.plan.read_lsn);
	return point;
}

/* Reserves and returns the xmin of the oldest running transaction. */
static TransactionId
reserve_running_xmin(void)
{
	slot_reserve_catalog(GetLatestSnapshot()->xmin);
	return GetLatestSnapshot()->xmin;
}

/* For a forced position that has no plan: restarts as early as possible. */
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
 * Prepares for a restart point that no slot protects.  Returns the catalog_xmin
 * for it.
 *
 * On a primary that is the plan's, so that a later rewrite of a catalog leaves
 * mappings for the plan's transactions, also after a restart.  A standby has no
 * say in rewrites (see verify_wal.c), and an xmin older than the primary's
 * horizon would only get the slot invalidated.
 */
static TransactionId
prepare_unprotected(const RestartRequest *target, const RestartPlan *plan)
{
	TransactionId running = reserve_running_xmin();

	if (XLogRecPtrIsInvalid(target->end))
		verify_limit_claims(running);
	return TransactionIdIsValid(plan->xmin) && !RecoveryInProgress() ? plan->xmin : running;
}

/*
 * Finds a restart point for the target, and makes the acquired slot reserve
 * what it needs.  The reservations stay after a refusal too, so the caller
 * must roll the slot back or release it.
 */
RestartPoint
restart_point_find(const RestartRequest *target)
{
	const PlanSource sources[] = {PLAN_FROM_MARKS, wal_source(target->end)};
	RestartPoint point = {0};
	const char *unreadable = NULL;
	bool		reserved = false;
	bool		needs_archive = target->archive == ARCHIVE_ALWAYS ||
	(target->archive == ARCHIVE_IF_NEEDED && !wal_is_present(target->position));

	for (size_t i = 0; i < lengthof(sources) && !needs_archive; i++)
	{
		RestartPlan plan;

		if (!restart_plan_make(target->position, sources[i], &plan))
			continue;
		point.refusal = XLogRecPtrIsInvalid(target->end) ? running_ddl_avoid(&plan, sources[i]) : NULL;
		if (point.refusal == NULL)
			point.refusal = reserve_plan(target, &plan);
		if (point.refusal != NULL)
			continue;
		point.plan = plan;
		if (verify_cheaply(target, &point) && (unreadable = point.refusal) == NULL)
			return point;
		reserved = true;
	}

	if (unreadable != NULL)
		point.refusal = unreadable;
	else if (reserved && (target->cheap_only || point.plan.snapshot == SNAPSHOT_BORROWED))
		point.refusal = psprintf("No slot is known to have held the catalog rows of transaction %u and later.",
								 point.plan.xmin);
	else if (reserved)
	{
		point.catalog_xmin = prepare_unprotected(target, &point.plan);
		point.refusal = verify_wal(&point.plan, target->position, target->end,
								   target->scope, &point.limits).cause;
	}
	else if (needs_archive || (target->archive == ARCHIVE_IF_NEEDED && point.refusal != NULL))
		point = find_in_archive(target);
	else if (point.refusal == NULL)
		point.refusal = why_no_plan(target->position);

	if (point.refusal != NULL && target->force &&
		(reserved || reserve_any_start(target->position, &point.plan)))
	{
		warn_forced(target->position, point.refusal);
		point.refusal = NULL;
		point.in_archive = false;
		point.catalog_xmin = prepare_unprotected(target, &point.plan);
	}
	return point;
}

/* The earlier of two positions, either of which may be invalid. */
static XLogRecPtr
earlier(XLogRecPtr a, XLogRecPtr b)
{
	return XLogRecPtrIsInvalid(a) || (!XLogRecPtrIsInvalid(b) && b < a) ? b : a;
}

/* Would the plan for the position be accepted without verify_wal()? */
static bool
is_plan_protected(XLogRecPtr position, const RestartPlan *plan)
{
	RestartRequest target = {.position = position, .cheap_only = true};
	RestartPoint point = {.plan = *plan};

	return verify_cheaply(&target, &point) && point.refusal == NULL;
}

/* A position from "from" on that is past the events which stop a range with this end, or a slot. */
static XLogRecPtr
past_stopping_events(XLogRecPtr from, XLogRecPtr end)
{
	const UnreadableEvent *event = NULL;
	TransactionId catalog_xmin;

	ProcArrayGetReplicationSlotXmin(NULL, &catalog_xmin);
	if (TransactionIdIsValid(catalog_xmin))
		event = unreadable_newest(stopping_events(end), catalog_xmin);
	return event != NULL ? lsn_max(from, window_position_after(event->xid)) : from;
}

/*
 * Can a range with this end, or a slot, use the plan, given WAL from oldest_wal
 * on?  For a slot, that may take moving it back.
 */
static bool
make_plan_usable(RestartPlan *plan, PlanSource source, XLogRecPtr end, XLogRecPtr oldest_wal)
{
	return plan->read_lsn >= oldest_wal &&
		(!XLogRecPtrIsInvalid(end) || (running_ddl_avoid(plan, source) == NULL && plan->read_lsn >= oldest_wal));
}

/* Would the position be accepted without verify_wal(), given WAL from oldest_wal on? */
static bool
is_protected(XLogRecPtr position, XLogRecPtr end, XLogRecPtr oldest_wal)
{
	static const PlanSource sources[] = {PLAN_FROM_MARKS, PLAN_FROM_PG_WAL};
	RestartPlan plan;

	for (size_t i = 0; i < lengthof(sources); i++)
	{
		if (restart_plan_make(position, sources[i], &plan) &&
			make_plan_usable(&plan, sources[i], end, oldest_wal) && is_plan_protected(position, &plan))
			return true;
	}
	return false;
}

/* The first position from "from" on that the window or a user's slot protects. */
static XLogRecPtr
first_protected(XLogRecPtr from, XLogRecPtr end, XLogRecPtr oldest_wal)
{
	XLogRecPtr	first = window_read().oldest.lsn;
	ListCell   *cell;

	if (!XLogRecPtrIsInvalid(first))
		first = is_protected(Max(first, from), end, wal_archive_is_enabled() ? InvalidXLogRecPtr : oldest_wal) ? Max(first, from) : InvalidXLogRecPtr;
	if (!XLogRecPtrIsInvalid(first) && first == from)
		return first;

	foreach(cell, slots_read())
	{
		const ReplicationSlot *slot = lfirst(cell);
		XLogRecPtr	position;
		Horizon		claim;

		if (slot_is_own(slot) || !verify_slot_claim(slot, &claim))
			continue;
		claim.lsn = Max(claim.lsn, oldest_wal);
		if (earlier(first, claim.lsn) != claim.lsn)
			continue;
		position = earlier(restart_plan_first_position(claim.lsn, claim.xmin), slot->data.confirmed_flush);
		if (is_protected(Max(position, from), end, oldest_wal))
			first = earlier(first, Max(position, from));
	}
	return first;
}

static XLogRecPtr
first_position(XLogRecPtr from, XLogRecPtr end, const ProofScope *scope)
{
	XLogRecPtr	oldest_wal = XLogRecPtrIsInvalid(end) ? slot_reserve_oldest_lsn() : wal_oldest();
	XLogRecPtr	readable;
	XLogRecPtr	known;
	XLogRecPtr	position;
	RestartPlan plan;

	position = from = past_stopping_events(from, end);
	known = first_protected(from, end, oldest_wal);
	if (!XLogRecPtrIsInvalid(known) && known == from)
		return from;

	/* A range needs only to read its WAL, which the archive may have. */
	readable = XLogRecPtrIsInvalid(end) ? oldest_wal : wal_oldest_readable();
	if (!restart_plan_make(from, wal_source(end), &plan) || plan.read_lsn < readable)
		position = restart_plan_first_position(oldest_wal, InvalidTransactionId);
	while (!XLogRecPtrIsInvalid(position) && position >= from && earlier(known, position) != known &&
		   restart_plan_make(position, wal_source(end), &plan))
	{
		XLogRecPtr	restart_lsn = plan.restart_lsn;
		bool		is_usable = make_plan_usable(&plan, wal_source(end), end, readable);
		Obstacle	obstacle = {0};

		if (is_usable && is_plan_protected(position, &plan))
			return position;
		if (!is_usable || plan.snapshot == SNAPSHOT_BORROWED)
			obstacle.passed_at = restart_plan_first_position(restart_lsn, InvalidTransactionId);
		else if ((obstacle = verify_wal(&plan, position, end, scope, NULL)).cause == NULL)
			return position;
		if (obstacle.passed_at <= position)
			break;
		position = obstacle.passed_at;
	}
	return known;
}

/*
 * The first position at or after "from" that would be accepted at this moment,
 * for a range up to "end" or else for a slot.  InvalidXLogRecPtr if there is
 * none.  Reserves nothing.
 */
XLogRecPtr
restart_point_first_position(XLogRecPtr from, XLogRecPtr end)
{
	return first_position(from, end, NULL);
}

static char *
make_hint(XLogRecPtr from, XLogRecPtr end, const ProofScope *scope)
{
	XLogRecPtr	first = first_position(from, end, scope);
	bool		is_past_end = !XLogRecPtrIsInvalid(end) && first > end;

	/* The caller will have to choose another end too, perhaps none. */
	if (is_past_end)
		first = first_position(first, wal_now(), scope);

	if (XLogRecPtrIsInvalid(first))
		return pstrdup("No position works yet; slotctl.history tells what history is waiting for.");
	if (first == from)
		return pstrdup("The obstacle may have been a passing one; try again.");
	if (is_past_end)
		return psprintf("No position in this range works. The oldest that does is %X/%X, with a later end_at.",
						LSN_FORMAT_ARGS(first));
	return psprintf("The oldest position that works is %X/%X.", LSN_FORMAT_ARGS(first));
}

/*
 * Returns the hint for someone who was refused the position "from", or asked
 * for one that is too old to be named.  "end" is as above.
 */
char *
restart_point_hint(XLogRecPtr from, XLogRecPtr end)
{
	return make_hint(from, end, NULL);
}

/* Raises the error for a refusal.  The caller has given up its reservations. */
void
restart_point_refuse(const RestartRequest *target, const char *refusal)
{
	char	   *hint = make_hint(target->position, target->end, target->scope);
	XLogRecPtr	oldest = window_read().oldest.lsn;

	if (target->position < oldest)
		refusal = psprintf("%s History starts at %X/%X.", refusal, LSN_FORMAT_ARGS(oldest));
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot decode exactly from position %X/%X", LSN_FORMAT_ARGS(target->position)),
			errdetail_internal("%s", refusal),
			errhint("%s", hint));
}
