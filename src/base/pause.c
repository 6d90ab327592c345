/*
 * pause.c
 *	  Waiting a little, in a way that can be cancelled.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/pause.h"

#define MAX_DELAY_MS 32

static const char *const event_names[] = {
	[PAUSE_ARCHIVE_STREAM] = "SlotctlArchiveStream",
	[PAUSE_CHECKPOINT] = "SlotctlCheckpoint",
	[PAUSE_COMMIT] = "SlotctlCommit",
	[PAUSE_DECODER_OUTPUT] = "SlotctlDecoderOutput",
	[PAUSE_DECODER_START] = "SlotctlDecoderStart",
	[PAUSE_LAUNCHER_MAIN] = "SlotctlLauncherMain",
	[PAUSE_PROMOTION_CHECK] = "SlotctlPromotionCheck",
	[PAUSE_RANGE_READER] = "SlotctlRangeReader",
	[PAUSE_REPLAY] = "SlotctlReplay",
	[PAUSE_RESTORE_COMMAND] = "SlotctlRestoreCommand",
	[PAUSE_SLOT_IN_USE] = "SlotctlSlotInUse",
	[PAUSE_STANDBY_FLUSH] = "SlotctlStandbyFlush",
	[PAUSE_UNDO_RETRY] = "SlotctlUndoRetry",
	[PAUSE_WORKER] = "SlotctlWorker",
};

/*
 * The wait event to report for a reason.  It is registered at its first use,
 * so this also works where the library is not preloaded.
 */
uint32
pause_wait_event(PauseReason reason)
{
	static uint32 events[lengthof(event_names)];

	if (events[reason] == 0)
		events[reason] = WaitEventExtensionNew(event_names[reason]);
	return events[reason];
}

/* Sleeps until this process's latch is set or the time is up, and resets it. */
void
pause_for_latch(int timeout_ms, PauseReason reason)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (timeout_ms == NO_TIMEOUT ? 0 : WL_TIMEOUT),
					 timeout_ms, pause_wait_event(reason));
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* For a loop that polls for what nobody signals: each pause is longer. */
void
pause_longer(int *delay_ms, PauseReason reason)
{
	pause_for_latch(*delay_ms, reason);
	*delay_ms = Min(2 * *delay_ms, MAX_DELAY_MS);
}

/* The time that lies so far from now. */
TimestampTz
pause_deadline(int milliseconds)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}
