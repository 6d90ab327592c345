/*
 * pause.c
 *	  Waiting a little, in a way that can be cancelled.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "base/pause.h"

#define MAX_DELAY_MS 32

/* Sleeps until this process's latch is set or the time is up, and resets it. */
void
pause_for_latch(int timeout_ms)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (timeout_ms == NO_TIMEOUT ? 0 : WL_TIMEOUT),
					 timeout_ms, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* For a loop that polls for what nobody signals: each pause is longer. */
void
pause_longer(int *delay_ms)
{
	pause_for_latch(*delay_ms);
	*delay_ms = Min(2 * *delay_ms, MAX_DELAY_MS);
}

/* The time that lies so far from now. */
TimestampTz
pause_deadline(int milliseconds)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}
