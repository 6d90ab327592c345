/*
 * divergence.c
 *	  Stopping a consumer that has read past the fork.
 *
 * It has seen commits that no longer exist, and would skip the new ones that
 * have taken their LSNs.  Only the start that it asks for shows this, and only
 * on its first connection after the promotion.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "tcop/tcopprot.h"

#include "base/settings.h"
#include "history/worker_requests.h"
#include "position/slot_move.h"
#include "wal/timelines.h"
#include "walsender/divergence.h"

/* The LSN in the START_REPLICATION command, before which no slash can occur. */
static XLogRecPtr
requested_start(void)
{
	const char *slash = debug_query_string != NULL ? strchr(debug_query_string, '/') : NULL;
	const char *high = slash;

	if (slash == NULL)
		return InvalidXLogRecPtr;
	while (high > debug_query_string && isxdigit((unsigned char) high[-1]))
		high--;
	return (uint64) strtoul(high, NULL, 16) << 32 | (uint32) strtoul(slash + 1, NULL, 16);
}

/*
 * For a walsender that is about to stream from the acquired slot.  A consumer
 * that has diverged stays so until its slot is moved.
 */
void
divergence_check(void)
{
	const char *name = NameStr(MyReplicationSlot->data.name);
	SlotMeta	meta = slot_meta_read(name);
	XLogRecPtr	start = requested_start();
	XLogRecPtr	switchpoint;

	if (meta.role == SLOT_UNKNOWN || RecoveryInProgress())
		return;
	if (!meta.diverged)
		meta.timeline = slot_state_of(MyReplicationSlot).timeline;
	switchpoint = timeline_switchpoint(meta.timeline);
	if (XLogRecPtrIsInvalid(switchpoint))
		return;

	if (meta.diverged || start > switchpoint)
	{
		meta.diverged = true;
		slot_meta_write(name, meta);
		ereport(slotctl_on_diverged_consumer == DIVERGED_ERROR ? ERROR : WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the consumer of replication slot \"%s\" has diverged from this server", name),
				errdetail("It asked to start past %X/%X, the fork where this server left timeline %u. It may hold commits that no longer exist, and would skip new ones.",
						  LSN_FORMAT_ARGS(switchpoint), meta.timeline),
				errhint("Set the consumer's saved offset back to the fork, then run slotctl.seek_slot('%s', '%X/%X').",
						name, LSN_FORMAT_ARGS(switchpoint)));
	}
	slot_meta_write(name, (SlotMeta) {meta.role, timeline_current(), false});
	worker_requests_ask_for_cycle();
}
