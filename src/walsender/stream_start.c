/*
 * stream_start.c
 *	  Choosing where START_REPLICATION starts, and putting the slot there.
 *
 * The server starts at the later of the command's LSN and the slot's position,
 * and says nothing to a consumer that asked for more.  Here the consumer gets
 * what it asked for, by the option restart-lsn or restart-time or through
 * slotctl.on_earlier_start, or is told that it will not.
 *
 * An earlier start is an ordinary seek of the slot, which the walsender has
 * acquired.  The server has read no WAL yet, and looks at the slot's
 * restart_lsn only later, so all that is left to replace is the snapshot
 * builder, which knows the old start.  Every check comes before the seek, and
 * a seek that is refused leaves the slot as it was.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/defrem.h"
#include "tcop/tcopprot.h"
#include "utils/inval.h"

#include "base/audit.h"
#include "base/compat.h"
#include "base/settings.h"
#include "position/publications.h"
#include "position/slot_move.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "slot/slot_write.h"
#include "wal/wal_segments.h"
#include "walsender/archive_stream.h"
#include "walsender/plugin_links.h"
#include "walsender/reader_checks.h"
#include "walsender/stream_start.h"

/* Where the consumer asks to start. */
typedef struct StartRequest
{
	XLogRecPtr	position;
	bool		is_exact;		/* must the stream start there, or fail? */
	bool		is_offset;		/* has the consumer read all that is before? */
} StartRequest;

/* The LSN in the START_REPLICATION command, before which no slash can occur. */
static XLogRecPtr
command_lsn(void)
{
	const char *slash = debug_query_string != NULL ? strchr(debug_query_string, '/') : NULL;
	const char *high = slash;

	if (slash == NULL)
		return InvalidXLogRecPtr;
	while (high > debug_query_string && isxdigit((unsigned char) high[-1]))
		high--;
	return (uint64) strtoul(high, NULL, 16) << 32 | (uint32) strtoul(slash + 1, NULL, 16);
}

static StartRequest
request_of_command(void)
{
	StartRequest request = {.position = command_lsn(), .is_offset = true};

	request.is_exact = slotctl_on_earlier_start == EARLIER_START_REWIND &&
		!XLogRecPtrIsInvalid(request.position);
	return request;
}

/*
 * A client that reconnects sends its options again, and must not start over.
 * So a later LSN in the command wins, also over a time that has since become
 * too old to be found.
 */
static StartRequest
request_of_option(const RestartOption *option)
{
	StartRequest command = {.position = command_lsn(), .is_exact = true, .is_offset = true};
	XLogRecPtr	position;

	if (!XLogRecPtrIsInvalid(command.position) && restart_option_time_is_lost(option))
		return command;
	position = position_start(option->position);
	if (command.position > position)
		return command;
	return (StartRequest) {.position = position, .is_exact = true};
}

/*
 * Healthy consumers often ask for a start before their slot: they have
 * confirmed WAL that held nothing for them.  So only a stretch that the slot
 * never offered is reported.
 */
static void
report_skipped_stretch(XLogRecPtr requested)
{
	const char *name = NameStr(MyReplicationSlot->data.name);
	XLogRecPtr	offered_from = slot_meta_offered_from(name);

	if (slotctl_on_earlier_start == EARLIER_START_FORWARD || XLogRecPtrIsInvalid(requested) ||
		requested >= lsn_min(offered_from, MyReplicationSlot->data.confirmed_flush))
		return;
	ereport(slotctl_on_earlier_start == EARLIER_START_ERROR ? ERROR : WARNING,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("replication slot \"%s\" skips changes that follow the requested start %X/%X",
				   name, LSN_FORMAT_ARGS(requested)),
			errdetail("The slot was created at or moved to %X/%X, and has never offered the transactions that committed before that.",
					  LSN_FORMAT_ARGS(offered_from)),
			errhint("To get them, stop the consumer and run slotctl.seek_slot('%s', '%X/%X'), or set slotctl.on_earlier_start to \"rewind\".",
					name, LSN_FORMAT_ARGS(requested)));
}

/*
 * The server would skip every commit up to there.  Some consumers add one to
 * their offset, and on a standby an offset may be yet to be replayed.
 */
static void
refuse_future_offset(XLogRecPtr position)
{
	if (position > wal_now() + 1 && !RecoveryInProgress())
		(void) position_start((PositionArg) {.lsn = position});
}

/* For a consumer that has not itself asked for a rewind. */
static void
refuse_rewind(XLogRecPtr position, const char *refusal)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot rewind replication slot \"%s\" to the requested start %X/%X",
				   NameStr(MyReplicationSlot->data.name), LSN_FORMAT_ARGS(position)),
			errdetail_internal("%s", refusal),
			errhint("A quiet subscription can ask for a long stale LSN and yet miss nothing: for subscriptions, set slotctl.on_earlier_start to \"error\"."));
}

/*
 * A consumer of a two-phase slot that resumes at its offset already has the
 * transactions that the slot sent it as prepared.  Any other gets them whole.
 */
static void
rewind_slot(const StartRequest *request, bool by_option)
{
	RestartRequest target = {.position = request->position};
	XLogRecPtr	from = MyReplicationSlot->data.confirmed_flush;
	XLogRecPtr	two_phase_at = request->position;
	const char *refusal;

	if (request->is_offset)
		two_phase_at = Min(two_phase_at, slot_two_phase_at(MyReplicationSlot));
	refusal = slot_move_seek(request->position, two_phase_at, false);
	if (refusal != NULL && by_option)
		restart_point_refuse(&target, refusal);
	if (refusal != NULL)
		refuse_rewind(request->position, refusal);
	audit_log("rewound replication slot \"%s\" from %X/%X to %X/%X for its consumer",
			  NameStr(MyReplicationSlot->data.name), LSN_FORMAT_ARGS(from), LSN_FORMAT_ARGS(request->position));
}

/* Has the context give the transactions after "start", and not those that it was made for. */
static void
restart_context(LogicalDecodingContext *context, XLogRecPtr start)
{
	const ReplicationSlot *slot = slot_read_acquired();
	MemoryContext caller;

	/* The server is about to do this, but from the start that it chose. */
	if (plugin_asks_for_two_phase(context) && !slot->data.two_phase)
	{
		SlotState	state = slot_state_of(slot);

		state.two_phase = true;
		state.two_phase_at = start;
		slot_write_state(&state, slot->data.restart_lsn, slot->data.catalog_xmin);
	}

	caller = MemoryContextSwitchTo(context->context);
	FreeSnapshotBuilder(context->snapshot_builder);
	context->snapshot_builder = AllocateSnapshotBuilder(context->reorder, InvalidTransactionId, start,
														false, false, slot_two_phase_at(MyReplicationSlot));
	MemoryContextSwitchTo(caller);
}

/*
 * Warns of the publications that pgoutput's consumer names and that are too
 * young for it.  "confirmed" is where the slot was when the consumer connected.
 * A slot that the server has made counts as resuming even before its first read,
 * since tables are often published during a long initial copy.
 */
static void
check_publications(const LogicalDecodingContext *context, XLogRecPtr requested, XLogRecPtr confirmed)
{
	const ReplicationSlot *slot = slot_read_acquired();
	XLogRecPtr	start = Max(requested, slot->data.confirmed_flush);
	ListCell   *cell;

	if (strcmp(NameStr(slot->data.plugin), "pgoutput") != 0)
		return;
	foreach(cell, context->output_plugin_options)
	{
		DefElem    *option = lfirst(cell);

		if (strcmp(option->defname, "publication_names") == 0)
			publications_check_named(defGetString(option), lsn_min(start, wal_now()),
									 start >= confirmed && start > slot_meta_placed_at(NameStr(slot->data.name)));
	}
}

/*
 * For a walsender in its plugin's startup callback: checks the consumer, and
 * makes the context start where the consumer asks, moving the slot back if that
 * is needed and allowed.  Raises an error if the stream must not begin.
 */
void
stream_start(LogicalDecodingContext *context, const RestartOption *option)
{
	MemoryContext caller = CurrentMemoryContext;
	XLogRecPtr	confirmed = MyReplicationSlot->data.confirmed_flush;
	StartRequest request;

	StartTransactionCommand();
	request = option->is_given ? request_of_option(option) : request_of_command();
	reader_check_stream(request.is_offset || !option->position.is_time ? request.position : InvalidXLogRecPtr);

	if (!request.is_exact)
		report_skipped_stretch(request.position);
	else
	{
		refuse_future_offset(request.position);
		if (request.position < MyReplicationSlot->data.confirmed_flush)
			rewind_slot(&request, option->is_given);
		restart_context(context, request.position);
	}
	check_publications(context, request.position, confirmed);
	if (slot_is_archive_backed(MyReplicationSlot))
		archive_stream_begin(context, Max(request.position, MyReplicationSlot->data.confirmed_flush));
	CommitTransactionCommand();

	/* Nothing that was looked up as of today may be taken for the past. */
	InvalidateSystemCaches();
	MemoryContextSwitchTo(caller);
}

/* Some plugins ignore options that they do not know. */
static bool
command_has_restart_option(void)
{
	return debug_query_string != NULL &&
		(strstr(debug_query_string, "\"restart-lsn\"") != NULL ||
		 strstr(debug_query_string, "\"restart-time\"") != NULL);
}

/*
 * The same for a walsender whose plugin could not be wrapped, just before it
 * begins to stream.  Its context is out of reach, so it can only be refused.
 */
void
stream_start_unwrapped(void)
{
	const ReplicationSlot *slot = slot_read_acquired();
	StartRequest request = request_of_command();

	reader_check_stream(request.position);
	if (slot_is_archive_backed(slot))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot read replication slot \"%s\" from the archive in this connection",
					   NameStr(slot->data.name)),
				errdetail_internal("%s", plugin_links_why_missed(NameStr(slot->data.plugin))),
				errhint("The SQL functions that read a slot can read it."));
	if (command_has_restart_option() ||
		(request.is_exact && request.position < slot->data.confirmed_flush))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot choose the start of replication slot \"%s\" in this connection",
					   NameStr(slot->data.name)),
				errdetail_internal("%s", plugin_links_why_missed(NameStr(slot->data.plugin))),
				errhint("Move the slot with slotctl.seek_slot(), then connect again."));
	if (!request.is_exact)
		report_skipped_stretch(request.position);
}
