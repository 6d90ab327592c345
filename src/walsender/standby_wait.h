/*
 * standby_wait.h
 *	  Making a logical walsender wait for the standbys in standby_slot_names.
 */
#ifndef SLOTCTL_STANDBY_WAIT_H
#define SLOTCTL_STANDBY_WAIT_H

#include "access/xlogdefs.h"

extern void standby_wait_report_wait(int level, XLogRecPtr lsn);
extern void standby_wait_before_message(const char *message, size_t length);

#endif							/* SLOTCTL_STANDBY_WAIT_H */
