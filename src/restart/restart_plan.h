/*
 * restart_plan.h
 *	  Choosing where decoding must restart to be exact from a position on.
 */
#ifndef SLOTCTL_RESTART_PLAN_H
#define SLOTCTL_RESTART_PLAN_H

#include "access/xlogreader.h"

#include "history/marks.h"

/* How a reader that starts at the restart point gets its catalog snapshot. */
typedef enum SnapshotKind
{
	SNAPSHOT_QUIET,				/* from the record there: nothing was running */
	SNAPSHOT_BUILT,				/* from a file, which we can write */
	SNAPSHOT_BORROWED			/* from a file that another slot has left */
} SnapshotKind;

typedef struct RestartPlan
{
	XLogRecPtr	restart_lsn;	/* every transaction that commits after the
								 * position began after this */
	TransactionId xmin;			/* the oldest transaction running there */
	XLogRecPtr	read_lsn;		/* every transaction running there began after
								 * this */
	SnapshotKind snapshot;
} RestartPlan;

/* Where to find running-transactions records. */
typedef enum PlanSource
{
	PLAN_FROM_MARKS,
	PLAN_FROM_PG_WAL,			/* in the WAL that a slot can reserve */
	PLAN_FROM_WAL				/* in the archive too */
} PlanSource;

extern bool restart_plan_make(XLogRecPtr position, PlanSource source, RestartPlan *plan);
extern bool restart_plan_mark_of_record(XLogReaderState *record, Mark *mark);
extern XLogRecPtr restart_plan_consistent_point(XLogRecPtr from);
extern XLogRecPtr restart_plan_first_position(XLogRecPtr from, TransactionId min_xmin);

#endif							/* SLOTCTL_RESTART_PLAN_H */
