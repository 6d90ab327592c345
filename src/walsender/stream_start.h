/*
 * stream_start.h
 *	  Choosing where START_REPLICATION starts, and putting the slot there.
 */
#ifndef SLOTCTL_STREAM_START_H
#define SLOTCTL_STREAM_START_H

#include "replication/logical.h"

#include "walsender/restart_option.h"

extern void stream_start(LogicalDecodingContext *context, const RestartOption *option);
extern void stream_start_unwrapped(void);

#endif							/* SLOTCTL_STREAM_START_H */
