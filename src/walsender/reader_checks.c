/*
 * reader_checks.c
 *	  What every reader of a slot must pass.
 *
 * There are two checks: the slot must have been checked since the last
 * promotion (failover/promotion.c), and its consumer must not have diverged
 * (divergence.c).  Each way to a slot has its entry here, so that none can be
 * forgotten.  They differ in how early we learn the slot's name.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/fmgroids.h"

#include "base/compat.h"
#include "failover/promotion.h"
#include "slot/slot_access.h"
#include "slot/slot_state.h"
#include "walsender/divergence.h"
#include "walsender/reader_checks.h"

/*
 * From 16 on, a stream can begin on a standby and outlast its promotion.  Only
 * then is there a switchpoint by which to judge the start that it asked for.
 */
static bool began_in_recovery = false;
static XLogRecPtr offset_in_recovery;

/*
 * For a logical walsender that is ready for a command.  It will look its slot
 * up before we hear the name, so the first time it waits for the promotion
 * check of its whole database.  Never fails.
 */
void
reader_check_connection(void)
{
	static bool has_waited = false;

	began_in_recovery = false;
	if (has_waited || !promotion_check_is_pending(NULL))
		return;
	has_waited = true;
	promotion_check_wait();
}

/*
 * The walsender connected before the promotion, or its wait ran out.  The
 * worker needs the slot, so give it up meanwhile.  The server has already set
 * decoding up for the slot's position, which therefore must not change.
 */
static void
await_check_of_acquired(void)
{
	const ReplicationSlot *before = slot_read_acquired();
	const ReplicationSlot *entry = MyReplicationSlot;
	const char *name = NameStr(before->data.name);
	SlotState	old = slot_state_in_memory(before);
	SlotState	new;

	ReplicationSlotRelease();
	promotion_check_require(name);
	ReplicationSlotAcquire(name, true, true);

	new = slot_state_in_memory(MyReplicationSlot);
	if (MyReplicationSlot != entry || MyReplicationSlot->data.restart_lsn != before->data.restart_lsn ||
		new.confirmed_flush != old.confirmed_flush || !slot_state_same_kind(&old, &new))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" was moved by the check that follows a promotion", name),
				errhint("Start replication again."));
}

/*
 * For START_REPLICATION, before the acquired slot is read or moved.  "offset"
 * is the LSN from which the consumer asks to read on, or invalid.  Raises an
 * error if the stream must not begin.
 */
void
reader_check_stream(XLogRecPtr offset)
{
	const char *name = pstrdup(NameStr(MyReplicationSlot->data.name));

	began_in_recovery = RecoveryInProgress();
	offset_in_recovery = offset == MyReplicationSlot->data.confirmed_flush ? InvalidXLogRecPtr : offset;

	if (promotion_check_is_pending(name))
		await_check_of_acquired();
	else
		promotion_check_require(name);
	divergence_check_start(offset);

	/* A plugin that is not wrapped leaves us no place for a transaction. */
	if (IsTransactionState())
		divergence_check_new_slot(offset);
}

/*
 * For a streaming walsender, whenever it may have read its consumer's replies.
 * Returns false once this stream has nothing left to be checked.
 */
bool
reader_check_progress(void)
{
	if (began_in_recovery && !RecoveryInProgress())
	{
		/* The promotion check leaves a slot alone that is being read. */
		began_in_recovery = false;
		promotion_make_original(NameStr(MyReplicationSlot->data.name));
		divergence_check_start(offset_in_recovery);
	}
	return divergence_check_confirmation() || began_in_recovery;
}

/*
 * For a statement that is going to call the function, with arguments that we
 * will not see.  A copy of an unchecked slot would escape the check, and an
 * advance would hide the need for it.  A new slot could take the name of one
 * that the check is about to create.
 */
void
reader_check_function(Oid function)
{
	switch (function)
	{
		case F_PG_REPLICATION_SLOT_ADVANCE:
		case F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME:
		case F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME_BOOL:
		case F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME_BOOL_NAME:
			promotion_check_require(NULL);
			break;
		case F_PG_CREATE_LOGICAL_REPLICATION_SLOT:
			promotion_check_wait();
			break;
		default:
			break;
	}
}

/* For a get or peek function, before it acquires the slot, which may not exist. */
void
reader_check_call(const char *slot_name)
{
	promotion_check_require(slot_name);
}

/* For a get function that is to restart the acquired slot at the consumer's offset. */
void
reader_check_call_offset(XLogRecPtr offset)
{
	divergence_check_start(offset);
	divergence_check_new_slot(offset);
}

/* For a get function that has succeeded. */
void
reader_note_consumed(const char *slot_name)
{
	divergence_note_read(slot_name);
}
