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

extern void pause_for_latch(int timeout_ms);
extern void pause_longer(int *delay_ms);
extern TimestampTz pause_deadline(int milliseconds);

#endif							/* SLOTCTL_PAUSE_H */
