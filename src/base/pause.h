/*
 * pause.h
 *	  Waiting a little, in a way that can be cancelled.
 */
#ifndef SLOTCTL_PAUSE_H
#define SLOTCTL_PAUSE_H

#include "datatype/timestamp.h"

#define NO_TIMEOUT (-1)

/* What the delay of pause_longer() starts at. */
#define FIRST_DELAY_MS 1

/* Our wait events.  docs/reference.md says what each one means. */
typedef enum PauseReason
{
	PAUSE_ARCHIVE_STREAM,
	PAUSE_CHECKPOINT,
	PAUSE_COMMIT,
	PAUSE_DECODER_OUTPUT,
	PAUSE_DECODER_START,
	PAUSE_LAUNCHER_MAIN,
	PAUSE_PROMOTION_CHECK,
	PAUSE_RANGE_READER,
	PAUSE_REPLAY,
	PAUSE_RESTORE_COMMAND,
	PAUSE_SLOT_IN_USE,
	PAUSE_STANDBY_FLUSH,
	PAUSE_UNDO_RETRY,
	PAUSE_WORKER
} PauseReason;

extern uint32 pause_wait_event(PauseReason reason);
extern void pause_for_latch(int timeout_ms, PauseReason reason);
extern void pause_longer(int *delay_ms, PauseReason reason);
extern TimestampTz pause_deadline(int milliseconds);

#endif							/* SLOTCTL_PAUSE_H */
