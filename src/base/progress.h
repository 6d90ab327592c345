/*
 * progress.h
 *	  The rows of the progress view.
 */
#ifndef SLOTCTL_PROGRESS_H
#define SLOTCTL_PROGRESS_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

#include "base/shmem.h"

#define PROGRESS_PHASE_SIZE 64

typedef struct ProgressRow
{
	int			pid;			/* zero if the row is free */
	char		phase[PROGRESS_PHASE_SIZE];
	XLogRecPtr	start_lsn;
	XLogRecPtr	current_lsn;
	XLogRecPtr	end_lsn;
} ProgressRow;

typedef struct Progress Progress;

extern const ShmemArea progress_area;

extern Progress *progress_begin(MemoryContext parent, const char *phase,
								XLogRecPtr start_lsn, XLogRecPtr end_lsn);
extern void progress_update(Progress *progress, XLogRecPtr current_lsn);
extern void progress_end(Progress *progress);
extern List *progress_rows(void);

#endif							/* SLOTCTL_PROGRESS_H */
