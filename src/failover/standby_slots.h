/*
 * standby_slots.h
 *	  How far the standbys in standby_slot_names have flushed.
 */
#ifndef SLOTCTL_STANDBY_SLOTS_H
#define SLOTCTL_STANDBY_SLOTS_H

#include "access/xlogdefs.h"

extern XLogRecPtr standby_slots_flushed(void);
extern XLogRecPtr standby_slots_await(XLogRecPtr lsn, int timeout_ms);
extern char *standby_slots_describe_wait(XLogRecPtr lsn);

#endif							/* SLOTCTL_STANDBY_SLOTS_H */
