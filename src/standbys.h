/*
 * standbys.h
 *	  How far the standbys in standby_slot_names have flushed.
 */
#ifndef SLOTCTL_STANDBYS_H
#define SLOTCTL_STANDBYS_H

#include "access/xlogdefs.h"
#include "utils/guc.h"

extern bool standbys_check_names(char **value, void **extra, GucSource source);
extern XLogRecPtr standbys_flushed(void);
extern void standbys_report_wait(int level, XLogRecPtr lsn);

#endif							/* SLOTCTL_STANDBYS_H */
