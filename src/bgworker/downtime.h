/*
 * downtime.h
 *	  The launcher's record of when the server was down.
 */
#ifndef SLOTCTL_DOWNTIME_H
#define SLOTCTL_DOWNTIME_H

#include "datatype/timestamp.h"

extern void downtime_load(void);
extern void downtime_add(TimestampTz since);
extern void downtime_note_alive(bool at_once);
extern TimestampTz downtime_retention_cutoff(void);

#endif							/* SLOTCTL_DOWNTIME_H */
