/*
 * verify_horizon.c
 *	  Showing that another slot has protected what a plan needs.
 *
 * A plan (restart_plan.h) names the restart_lsn and the xmin from which decoding
 * is to start.  It needs the catalog rows that this xmin or a later transaction
 * replaced.  They still exist if some logical slot, the protecting slot, has
 * held them without a break.  The caller has already made its own slot hold
 * them (slot_reserve.c), so the answer stays true.
 *
 * What a slot has held is its claim: an LSN and an xmin.  The xmin alone would
 * show nothing.  Standby feedback, or one of our reservations, can move the
 * server's horizon back over rows that are gone, and a slot created then
 * inherits it.  Those rows were replaced before that slot's restart_lsn, though.
 * So a slot protects a plan only if neither part of its claim is later than the
 * plan's.  The LSN is the slot's restart_lsn; for a keeper (history/keeper.c) it
 * is confirmed_flush, where its window starts.
 *
 * The invariant is that no claim covers more than was really held:
 *
 * - A slot that is still being created claims nothing.
 * - A slot that is being moved claims what it held before (slot_reserve.c).
 * - A slot that we placed under a protecting slot took over a true claim.
 * - Before we place a slot with no protecting slot, we raise the cluster's limit
 *   (held_horizon.c) to what is really held.  No claim of a user's slot reaches
 *   back past the limit, which covers that slot and whatever is copied from it.
 * - A keeper is never given more than has been verified, so its claim is not cut.
 *
 * No slot holds back replay, so for WAL that this server has replayed, a claim
 * counts only if the slot would have been invalidated by harm.  The usual proof
 * on a standby is in verify_standby.c.
 *
 * A plan also needs files in pg_logical: the mappings of catalogs rewritten after
 * its restart_lsn, and perhaps a snapshot.  verify_by_slot() says nothing of
 * those.  The last three functions do.
 */
#include "postgres.h"

#include "access/xlog_internal.h"

#include "base/compat.h"
#include "restart/snapshot_file.h"
#include "restart/verify_horizon.h"
#include "slot/slot_access.h"
#include "slot/slot_meta.h"
#include "slot/slot_reserve.h"
#include "wal/timelines.h"
#include "wal/wal_reader.h"

/*
 * The slot's claim under the limit; false if it has none.  The limit must have
 * been read after the slot, since it is raised before a slot is placed.
 */
static bool
claim_under(const ReplicationSlot *slot, Horizon limit, Horizon *claim)
{
	XLogRecPtr	restart_lsn = slot_unreserved_restart_lsn(slot);

	if (!slot_is_usable(slot) || slot->data.persistency == RS_EPHEMERAL ||
		!TransactionIdIsValid(slot->data.catalog_xmin) ||
		!TransactionIdIsValid(slot->effective_catalog_xmin))
		return false;

	*claim = horizon_max((Horizon) {restart_lsn, slot->data.catalog_xmin},
						 (Horizon) {restart_lsn, slot->effective_catalog_xmin});
	if (slot_is_keeper(slot))
		claim->lsn = slot->data.confirmed_flush;
	else
		*claim = horizon_max(*claim, limit);
	return true;
}

/* Finds what the slot has really held.  False if that is nothing. */
bool
verify_slot_claim(const ReplicationSlot *slot, Horizon *claim)
{
	return claim_under(slot, held_horizon_read(), claim);
}

/*
 * Can replay have removed rows since lsn without the slot showing it?  From 16
 * on, replay invalidates a slot that it harms, but only for rows of the slot's
 * own database.  Before 16 only our promotion check does, and a slot that has
 * passed it is SLOT_ORIGINAL.
 */
static bool
replay_may_have_harmed(const ReplicationSlot *slot, XLogRecPtr lsn)
{
	SlotRole	role = slot_meta_read(NameStr(slot->data.name)).role;
	bool		in_recovery = RecoveryInProgress();

	if (!in_recovery && lsn >= timeline_begin() && (role == SLOT_UNKNOWN || role == SLOT_ORIGINAL))
		return false;
	if (slot->data.database != MyDatabaseId)
		return true;
	return !SERVER_DECODES_IN_RECOVERY && (in_recovery || role != SLOT_ORIGINAL);
}

/* Has some slot held the plan's catalog rows without a break? */
bool
verify_by_slot(const RestartPlan *plan)
{
	List	   *slots = slots_read();
	Horizon		limit = held_horizon_read();
	ListCell   *cell;

	foreach(cell, slots)
	{
		Horizon		claim;

		if (claim_under(lfirst(cell), limit, &claim) && claim.lsn <= plan->restart_lsn &&
			TransactionIdPrecedesOrEquals(claim.xmin, plan->xmin) &&
			!replay_may_have_harmed(lfirst(cell), plan->restart_lsn))
			return true;
	}
	return false;
}

/*
 * Raises the cluster's limit, so that the acquired slot can be placed where no
 * slot protects it.  The slot has reserved its WAL and running_xmin, the xmin of
 * the oldest running transaction, so it holds whatever the new limit covers.
 *
 * Any one true claim is a safe limit; a mix of two need not be.  We take the
 * oldest of the users' slots, which the limit then leaves whole, or a keeper's
 * if that covers it.
 */
void
verify_limit_claims(TransactionId running_xmin)
{
	Horizon		of_users = {wal_now(), running_xmin};
	Horizon		of_keepers = of_users;
	List	   *slots = slots_read();
	Horizon		limit = held_horizon_read();
	ListCell   *cell;

	foreach(cell, slots)
	{
		Horizon    *oldest = slot_is_keeper(lfirst(cell)) ? &of_keepers : &of_users;
		Horizon		claim;

		if (!claim_under(lfirst(cell), limit, &claim))
			continue;
		if (replay_may_have_harmed(lfirst(cell), claim.lsn))
			claim.lsn = Max(claim.lsn, timeline_begin());
		if (claim.lsn < oldest->lsn && !replay_may_have_harmed(lfirst(cell), claim.lsn))
			*oldest = claim;
	}
	if (of_keepers.lsn <= of_users.lsn && TransactionIdPrecedesOrEquals(of_keepers.xmin, of_users.xmin))
		held_horizon_raise(of_keepers);
	else
		held_horizon_raise(of_users);
}

/* Has some slot kept checkpoints from removing mapping and snapshot files since lsn? */
bool
verify_files_are_held(XLogRecPtr lsn)
{
	List	   *slots = slots_read();
	XLogRecPtr	limit = held_horizon_read().lsn;
	ListCell   *cell;

	foreach(cell, slots)
	{
		const ReplicationSlot *slot = lfirst(cell);
		XLogRecPtr	restart_lsn = slot_unreserved_restart_lsn(slot);

		if (!slot_is_usable(slot) || restart_lsn > lsn ||
			(slot_is_keeper(slot) ? slot->data.confirmed_flush : limit) > lsn)
			continue;

		/* Before 16, other tools copy slot files to a standby after the fact. */
		if (SERVER_DECODES_IN_RECOVERY || (!RecoveryInProgress() && lsn >= timeline_begin()) ||
			slot_meta_read(NameStr(slot->data.name)).role != SLOT_UNKNOWN)
			return true;
	}
	return false;
}

/*
 * Is a reader that starts at restart_lsn consistent at once?  It is if there is
 * a snapshot file for that LSN, or if no transaction was running there.
 */
bool
verify_has_snapshot(XLogRecPtr restart_lsn)
{
	const xl_running_xacts *running = NULL;
	XLogReaderState *reader;
	bool		quiet;

	if (snapshot_file_exists(restart_lsn))
		return true;
	if (!wal_is_present(restart_lsn))
		return false;

	/* A list of locks can come first. */
	reader = wal_open(restart_lsn, wal_now());
	while (running == NULL && wal_next(reader) && XLogRecGetRmid(reader) == RM_STANDBY_ID)
		running = wal_running_xacts(reader);
	quiet = running != NULL && running->oldestRunningXid == running->nextXid;
	wal_close(reader);
	return quiet;
}

/*
 * The first LSN from lsn on after which no catalog was rewritten, so that
 * decoding from there needs no mapping file.  Reads all WAL since lsn.
 */
XLogRecPtr
verify_mappings_since(XLogRecPtr lsn)
{
	XLogReaderState *reader = wal_open(lsn, wal_now());

	while (wal_next(reader))
	{
		if (wal_is_heap2(reader, XLOG_HEAP2_REWRITE))
			lsn = reader->EndRecPtr;
	}
	wal_close(reader);
	return lsn;
}
