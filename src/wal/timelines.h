/*
 * timelines.h
 *	  This server's timeline and its ancestors.
 */
#ifndef SLOTCTL_TIMELINES_H
#define SLOTCTL_TIMELINES_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

extern TimeLineID timeline_current(void);
extern List *timeline_history(void);
extern TimeLineID timeline_at(XLogRecPtr lsn);
extern TimeLineID timeline_before(XLogRecPtr position);
extern XLogRecPtr timeline_begin(void);
extern XLogRecPtr timeline_switchpoint(TimeLineID ancestor);

#endif							/* SLOTCTL_TIMELINES_H */
