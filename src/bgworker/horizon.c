/*
 * horizon.c
 *	  Choosing where a primary's window starts, and which catalog rows to hold.
 *
 * The choice begins at what the keeper holds now, and each limit in turn can
 * only move it forward.  The last one that does so is the reason that the
 * history view shows.
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_control.h"
#include "catalog/pg_database.h"
#include "catalog/pg_replication_origin.h"
#include "common/hashfn.h"
#include "utils/fmgrprotos.h"

#include "base/compat.h"
#include "base/settings.h"
#include "bgworker/horizon.h"
#include "history/keeper.h"
#include "history/row_versions.h"
#include "history/window.h"
#include "restart/restart_plan.h"
#include "slot/slot_access.h"
#include "wal/wal_reader.h"

/* How many times mark_distance to search for a change of wal_level. */
#define SEARCHED_DISTANCES 4

/* Makes the window need no WAL before lsn and, if xmin is valid, no older transaction. */
static void
apply_limit(HorizonChoice *choice, XLogRecPtr lsn, TransactionId xmin, WindowLimit limit,
			const char *detail)
{
	Mark	   *first = &choice->mark;

	if (XLogRecPtrIsInvalid(first->lsn) || (first->lsn >= lsn && TransactionIdFollowsOrEquals(first->xmin, xmin)))
		return;
	window_state_set_limit(&choice->state, limit, detail);
	if (!window_first_mark(Max(first->lsn, lsn), xmin, first))
		first->lsn = InvalidXLogRecPtr;
}

static void
limit_by_retention(HorizonChoice *choice, TimestampTz cutoff)
{
	RestartPlan plan;
	Mark		aged;

	if (marks_first(marks_from_time(cutoff, BackwardScanDirection), &aged) && aged.lsn > choice->mark.lsn &&
		restart_plan_make(aged.lsn, PLAN_FROM_MARKS, &plan))
		apply_limit(choice, plan.read_lsn, InvalidTransactionId, LIMIT_RETENTION, NULL);
}

/* Notes in *state whether a shared catalog that decoding can read has been rewritten. */
static void
watch_shared_catalogs(WindowState *state)
{
	static const Oid catalogs[] = {AuthIdRelationId, DatabaseRelationId, ReplicationOriginRelationId};
	uint32		files = 0;

	for (size_t i = 0; i < lengthof(catalogs); i++)
		files = hash_combine(files, DatumGetObjectId(DirectFunctionCall1(pg_relation_filenode, ObjectIdGetDatum(catalogs[i]))));
	if (state->shared_files != 0 && state->shared_files != files)
		state->shared_rewrite_lsn = wal_now();
	state->shared_files = files;
}

/*
 * The margin covers the two marks that pass before the keeper has moved.  A
 * transaction that is older still and running holds the rows by itself.
 */
static void
limit_by_xid_age(HorizonChoice *choice)
{
	uint64		next = U64FromFullTransactionId(ReadNextFullTransactionId());
	uint64		age = keeper_max_xid_age() - 3 * keeper_xids_per_mark();
	TransactionId xmin = (TransactionId) (next - age);
	Mark		newest;

	apply_limit(choice, InvalidXLogRecPtr, oldest_xid_with_status(), LIMIT_UNREADABLE, WINDOW_PG_XACT_DETAIL);
	if (next <= age || !TransactionIdIsNormal(xmin) || !marks_newest(&newest))
		return;
	apply_limit(choice, InvalidXLogRecPtr, TransactionIdPrecedes(newest.xmin, xmin) ? newest.xmin : xmin,
				LIMIT_XID_AGE, NULL);
}

/*
 * Lets go of the catalog rows that died before release_lsn, as far as that
 * frees them: a user's slot may hold them too.
 */
static void
release_catalog_rows(HorizonChoice *choice, XLogRecPtr release_lsn)
{
	CatalogRelease *release = &choice->state.release;
	TransactionId others = keeper_xmin_of_users(false);
	TransactionId xmin;
	const char *loss;
	Mark		mark;

	if (release_lsn <= choice->mark.lsn ||
		(TransactionIdIsValid(others) && TransactionIdPrecedesOrEquals(others, choice->xmin)))
		return;
	if (!marks_first(marks_from_lsn(release_lsn, ForwardScanDirection), &mark))
	{
		choice->is_releasing = true;
		return;
	}
	xmin = TransactionIdIsValid(others) && TransactionIdPrecedes(others, mark.xmin) ? others : mark.xmin;
	if (TransactionIdPrecedesOrEquals(xmin, choice->xmin))
		return;

	loss = catalog_release_extend(release, choice->xmin, xmin);
	if (loss != NULL)
		apply_limit(choice, InvalidXLogRecPtr, release->needed_xmin, LIMIT_CATALOG_SIZE, loss);
	choice->xmin = TransactionIdFollows(choice->mark.xmin, xmin) ? choice->mark.xmin : xmin;
	choice->is_releasing = true;
}

/*
 * Chooses the horizon for the acquired keeper, which must be usable.  Marks
 * from before retention_cutoff have aged out, and catalog rows that died before
 * release_lsn must go.  Needs a transaction.
 */
HorizonChoice
horizon_choose(TimestampTz retention_cutoff, XLogRecPtr release_lsn)
{
	const ReplicationSlot *keeper = slot_read_acquired();
	HorizonChoice choice = {.state = window_state_read(MyDatabaseId)};
	CatalogRelease *release = &choice.state.release;
	XLogRecPtr	local = lsn_max(keeper->data.restart_lsn, keeper_oldest_allowed());

	(void) window_first_mark(keeper->data.confirmed_flush,
							 window_state_xmin(&choice.state, keeper->data.catalog_xmin), &choice.mark);
	limit_by_retention(&choice, retention_cutoff);
	if (keeper_is_limited_to_pg_wal())
		apply_limit(&choice, local, InvalidTransactionId, LIMIT_WAL_SIZE, NULL);
	watch_shared_catalogs(&choice.state);
	apply_limit(&choice, Min(choice.state.shared_rewrite_lsn, local), InvalidTransactionId, LIMIT_UNREADABLE,
				"A shared catalog was rewritten, and the mapping files that earlier changes need are kept only with the WAL in pg_wal.");
	if (!wal_is_present(keeper->data.restart_lsn))
		apply_limit(&choice, wal_oldest(), InvalidTransactionId, LIMIT_UNREADABLE, window_missing_wal_detail());
	limit_by_xid_age(&choice);

	/* What was released earlier stays so, until the window has passed it. */
	if (XLogRecPtrIsInvalid(choice.mark.lsn) || TransactionIdFollows(choice.mark.xmin, release->checked_xmin))
		*release = (CatalogRelease) {0};
	choice.xmin = TransactionIdIsValid(release->checked_xmin) ? release->checked_xmin : choice.mark.xmin;
	if (!XLogRecPtrIsInvalid(choice.mark.lsn))
		release_catalog_rows(&choice, release_lsn);
	return choice;
}

/* Was wal_level lowered soon after the mark? */
static bool
wal_level_was_lowered(const Mark *mark)
{
	XLogReaderState *reader;
	bool		lowered = false;

	if (!wal_is_present(mark->lsn))
		return false;
	reader = wal_open(mark->lsn, mark->lsn + SEARCHED_DISTANCES * mark_distance_bytes());
	while (!lowered && wal_next(reader))
		lowered = wal_is_xlog(reader, XLOG_PARAMETER_CHANGE) &&
			((xl_parameter_change *) XLogRecGetData(reader))->wal_level < WAL_LEVEL_LOGICAL;
	wal_close(reader);
	return lowered;
}

/* The sentence that tells what ended the previous window; NULL if there was none. */
static const char *
why_anew(bool was_invalidated)
{
	Mark		newest;

	if (!marks_newest(&newest))
		return NULL;
	if (was_invalidated)
		return "The server invalidated the previous keeper, so history began anew.";
	if (wal_level_was_lowered(&newest))
		return "The server ran with wal_level below logical, so history began anew.";
	return "The previous keeper was dropped, or left behind by a backup or a failover, so history began anew.";
}

/*
 * The choice for a keeper that is being created: it needs a new mark.  Set
 * was_invalidated if it replaces one that the server has invalidated.
 */
HorizonChoice
horizon_begin(bool was_invalidated)
{
	const char *detail = why_anew(was_invalidated);
	HorizonChoice choice = {0};

	window_state_set_limit(&choice.state, detail != NULL ? LIMIT_UNREADABLE : LIMIT_START, detail);
	watch_shared_catalogs(&choice.state);
	return choice;
}
