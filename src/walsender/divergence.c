/*
 * divergence.c
 *	  Stopping a consumer that has read past the switchpoint.
 *
 * Such a consumer holds commits that the promoted server never had, and would
 * skip the new ones that have taken their LSNs.  The protocol carries no
 * timeline, so we keep the consumer's timeline in the slot's metadata, and look
 * for an LSN that the consumer cannot have got from this server.
 *
 * The consumer's timeline changes only when it reads from this server without
 * having shown such an LSN.  Moving the slot never changes it: whoever advances
 * or seeks a slot may well be passing on the consumer's stale offset.  If the
 * slot is dropped, the event log keeps the timeline for the next of that name.
 *
 * Once a consumer is found to have diverged, it is refused whatever it asks,
 * until someone seeks the slot.  From then on its requests are judged afresh.
 *
 * A healthy consumer must never be refused, so where the evidence is ambiguous
 * the consumer passes.  Only standby_slot_names rules divergence out.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "storage/procarray.h"

#include "base/compat.h"
#include "base/settings.h"
#include "failover/event_log.h"
#include "history/event_queue.h"
#include "history/worker_requests.h"
#include "slot/slot_meta.h"
#include "wal/timelines.h"
#include "wal/wal_reader.h"
#include "walsender/divergence.h"

/* How Debezium's application_name begins. */
#define DEBEZIUM "Debezium"

/* If valid, this walsender has yet to see a confirmation past this switchpoint. */
static XLogRecPtr watched_switchpoint = InvalidXLogRecPtr;

/*
 * Some consumers add one to their offset, or the length of the last message.
 * Such a sum is harmless if no commit fits between the switchpoint and it.
 */
static bool
is_past(XLogRecPtr lsn, XLogRecPtr switchpoint)
{
	return lsn > switchpoint + (lsn == MAXALIGN64(lsn) ? 0 : SizeOfXLogRecord + MinSizeOfXactCommit);
}

/*
 * Is the LSN one that this server cannot have sent?  All that it sends lie
 * between two records.  One from another timeline mostly falls inside a record,
 * or past the end of our WAL.  One that no server can have sent is the consumer's
 * own sum, and shows nothing.
 */
static bool
is_foreign(XLogRecPtr lsn)
{
	if (lsn % MAXIMUM_ALIGNOF == 1)
		lsn--;
	if (lsn != MAXALIGN64(lsn))
		return false;
	if (wal_is_future(lsn))
		return true;
	if (lsn % XLOG_BLCKSZ == 0 || lsn >= wal_now() || !wal_is_present(lsn))
		return false;
	return wal_first_record(lsn) != lsn;
}

/* Was the transaction still running when the old primary's WAL ended? */
static bool
was_cut_off(TransactionId xid)
{
	return TransactionIdIsNormal(xid) && TransactionIdFollowsOrEquals(xid, TransamVariables->oldestXid) &&
		!TransactionIdIsInProgress(xid) && !TransactionIdDidCommit(xid) && !TransactionIdDidAbort(xid);
}

/*
 * Debezium starts at the LSN of the last change that it has processed, which
 * can lie before the switchpoint although the commit did not.  Returns that
 * change's transaction if the failover has lost it, else InvalidTransactionId.
 *
 * The LSN can also be the end of a commit or of a message, and then says nothing
 * of the record that starts there.  Other consumers start at the position of a
 * keepalive too, which is why this test is no good for them.
 */
static TransactionId
lost_transaction_at(XLogRecPtr start, XLogRecPtr switchpoint)
{
	TransactionId xid = InvalidTransactionId;
	XLogReaderState *reader;

	if (strncmp(application_name, DEBEZIUM, strlen(DEBEZIUM)) != 0 || start >= switchpoint ||
		start == MyReplicationSlot->data.confirmed_flush || !wal_is_present(start))
		return xid;

	reader = wal_open(start, switchpoint);
	if (wal_next(reader) && reader->ReadRecPtr == start && was_cut_off(XLogRecGetXid(reader)) &&
		wal_is_present(XLogRecGetPrev(reader)))
	{
		XLogReaderState *previous = wal_open(XLogRecGetPrev(reader), switchpoint);

		if (wal_next(previous) && XLogRecGetRmid(previous) != RM_XACT_ID &&
			XLogRecGetRmid(previous) != RM_LOGICALMSG_ID)
			xid = XLogRecGetXid(reader);
		wal_close(previous);
	}
	wal_close(reader);
	return xid;
}

/* A sentence that shows the starting consumer to have diverged, or NULL. */
static const char *
evidence_at_start(XLogRecPtr start, XLogRecPtr switchpoint)
{
	XLogRecPtr	position = MyReplicationSlot->data.confirmed_flush;
	TransactionId lost;

	if (is_past(start, switchpoint))
		return psprintf("It asked to start at %X/%X.", LSN_FORMAT_ARGS(start));
	if (is_past(position, switchpoint) && is_foreign(position))
		return psprintf("Its slot was advanced to %X/%X, where no record of this server starts.",
						LSN_FORMAT_ARGS(position));
	lost = XLogRecPtrIsInvalid(start) ? InvalidTransactionId : lost_transaction_at(start, switchpoint);
	if (TransactionIdIsValid(lost))
		return psprintf("It has read the change at %X/%X, whose transaction %u never committed on this server.",
						LSN_FORMAT_ARGS(start), lost);
	return NULL;
}

/* The consumer of the slot reads this server's own WAL from here on. */
static void
accept_consumer(const char *name)
{
	SlotMeta	meta = slot_meta_read(name);

	meta.timeline = timeline_current();
	meta.diverged = false;
	slot_meta_write(name, meta);

	/* Standbys must hear of it before the next failover. */
	worker_requests_ask_for_cycle();
}

/*
 * Records that the consumer of the acquired slot, which last read on the
 * timeline, has diverged.  Returns only if the setting asks for a warning.
 */
static void
report_divergence(TimeLineID timeline, XLogRecPtr lsn, const char *evidence)
{
	const char *name = NameStr(MyReplicationSlot->data.name);
	XLogRecPtr	switchpoint = timeline_switchpoint(timeline);
	SlotMeta	meta = slot_meta_read(name);

	if (!meta.diverged)
	{
		if (meta.role == SLOT_UNKNOWN)
			meta.role = SLOT_ORIGINAL;
		meta.timeline = timeline;
		meta.diverged = true;
		slot_meta_write(name, meta);
		event_queue_add(SLOT_EVENT_DIVERGED, MyReplicationSlot, lsn, switchpoint);
	}
	ereport(slotctl_on_diverged_consumer == DIVERGED_ERROR ? ERROR : WARNING,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the consumer of replication slot \"%s\" has diverged from this server", name),
			errdetail("%s This server left timeline %u at the switchpoint %X/%X. The consumer may hold commits that no longer exist, and would skip new ones.",
					  evidence, timeline, LSN_FORMAT_ARGS(switchpoint)),
			errhint("Set the consumer's saved offset back to %X/%X, then run slotctl.seek_slot('%s', '%X/%X').",
					LSN_FORMAT_ARGS(switchpoint), name, LSN_FORMAT_ARGS(switchpoint)));
	accept_consumer(name);
}

/*
 * For a walsender that is about to stream from the acquired slot, and has not
 * moved it yet.  "start" is where the consumer asks to begin, or invalid.
 * Raises an error or a warning if the consumer has diverged.
 */
void
divergence_check_start(XLogRecPtr start)
{
	const char *name = NameStr(MyReplicationSlot->data.name);
	SlotMeta	meta = slot_meta_read(name);
	XLogRecPtr	switchpoint;

	watched_switchpoint = InvalidXLogRecPtr;
	if (meta.role == SLOT_UNKNOWN || RecoveryInProgress())
		return;

	switchpoint = timeline_switchpoint(meta.timeline);
	if (XLogRecPtrIsInvalid(switchpoint))
		switchpoint = timeline_begin();
	else
	{
		const char *evidence = evidence_at_start(start, switchpoint);

		if (evidence == NULL && meta.diverged)
			evidence = "An earlier connection showed this, and the slot has not been moved since.";
		if (evidence != NULL)
		{
			report_divergence(meta.timeline, start, evidence);
			return;
		}
		accept_consumer(name);
	}
	if (MyReplicationSlot->data.confirmed_flush <= switchpoint)
		watched_switchpoint = switchpoint;
}

/*
 * The timeline on which the consumer last read the dropped slot whose name the
 * acquired slot has taken, or 0.  *created_at gets the new slot's first position.
 */
static TimeLineID
timeline_of_predecessor(XLogRecPtr *created_at)
{
	TimeLineID	timeline = 0;
	ListCell   *cell;

	*created_at = InvalidXLogRecPtr;
	foreach(cell, event_log_read())
	{
		const SlotEvent *event = &((LoggedEvent *) lfirst(cell))->event;

		if (strcmp(NameStr(event->slot.name), NameStr(MyReplicationSlot->data.name)) != 0)
			continue;
		if (event->kind == SLOT_EVENT_CREATED)
			*created_at = event->to_lsn;
		else if (event->kind == SLOT_EVENT_DROPPED)
			timeline = event->slot.timeline;
		else if (event->kind != SLOT_EVENT_MOVED)
			timeline = 0;
	}
	return timeline;
}

/*
 * Like divergence_check_start(), for a slot that has been made anew since its
 * consumer last read on an older timeline.  That consumer may have started
 * afresh, so a start past the switchpoint is no proof by itself.  Needs a
 * transaction.
 */
void
divergence_check_new_slot(XLogRecPtr start)
{
	XLogRecPtr	position = MyReplicationSlot->data.confirmed_flush;
	XLogRecPtr	created_at;
	XLogRecPtr	switchpoint;
	TimeLineID	timeline;
	bool		foreign;

	if (RecoveryInProgress() || XLogRecPtrIsInvalid(start) || XLogRecPtrIsInvalid(timeline_begin()) ||
		position > slot_meta_offered_from(NameStr(MyReplicationSlot->data.name)))
		return;
	foreign = is_foreign(start);
	if (!foreign && start >= position)
		return;

	timeline = timeline_of_predecessor(&created_at);
	switchpoint = timeline_switchpoint(timeline);
	if (!XLogRecPtrIsInvalid(switchpoint) && is_past(start, switchpoint) && (foreign || position == created_at))
		report_divergence(timeline, start,
						  psprintf("It asked to start at %X/%X, but had not read the dropped slot of that name since the promotion.",
								   LSN_FORMAT_ARGS(start)));
}

/*
 * For a streaming walsender, whenever it may have read its consumer's replies.
 * A consumer can start before the switchpoint and then discard changes up to an
 * offset that it keeps to itself.  Its first confirmation gives that away.
 *
 * Returns true while that confirmation is still to come.
 */
bool
divergence_check_confirmation(void)
{
	XLogRecPtr	switchpoint = watched_switchpoint;
	XLogRecPtr	confirmed;

	if (XLogRecPtrIsInvalid(switchpoint))
		return false;
	confirmed = MyReplicationSlot->data.confirmed_flush;
	if (!is_past(confirmed, switchpoint))
		return true;

	watched_switchpoint = InvalidXLogRecPtr;
	if (is_foreign(confirmed))
		report_divergence(timeline_before(switchpoint), confirmed,
						  psprintf("It confirmed %X/%X, which this server never sent.", LSN_FORMAT_ARGS(confirmed)));
	return false;
}

/*
 * For a SQL function that has consumed changes of the slot.  Its consumer has
 * then read from this server, so a later stream that starts where the call
 * ended must not be refused.
 */
void
divergence_note_read(const char *slot_name)
{
	SlotMeta	meta = slot_meta_read(slot_name);

	if (meta.role != SLOT_UNKNOWN && !meta.diverged && !RecoveryInProgress() &&
		meta.timeline != timeline_current())
		accept_consumer(slot_name);
}
