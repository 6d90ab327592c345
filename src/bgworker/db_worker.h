/*
 * db_worker.h
 *	  The worker that runs one cycle in one database.
 */
#ifndef SLOTCTL_DB_WORKER_H
#define SLOTCTL_DB_WORKER_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "postmaster/bgworker.h"

#include "base/compat.h"

/* What the launcher asks for.  It travels in bgw_extra. */
typedef struct CycleOrder
{
	Oid			database;
	int			result_index;	/* for worker_requests_result() */
	bool		mark;			/* write one even if no slot calls for it */
	XLogRecPtr	active_lsn;		/* slots' progress counts up to here */
	TimestampTz retention_cutoff;	/* older marks have aged out */
	XLogRecPtr	release_lsn;	/* catalog rows that died earlier must go */
	bool		was_enabled;	/* did the last cycle find history on? */
} CycleOrder;

extern BackgroundWorkerHandle *db_worker_start(const CycleOrder *order);
extern PGDLLEXPORT void slotctl_worker_main(Datum argument);

#endif							/* SLOTCTL_DB_WORKER_H */
