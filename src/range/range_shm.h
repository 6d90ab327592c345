/*
 * range_shm.h
 *	  What the caller of a range and its workers share.
 */
#ifndef SLOTCTL_RANGE_SHM_H
#define SLOTCTL_RANGE_SHM_H

#include "access/xlogdefs.h"
#include "storage/proc.h"

#define RANGE_MAGIC 0x736c6f74
#define MAX_DECODERS 32

/* Keys in the table of contents of the shared segment. */
#define RANGE_KEY_SHARED 0
#define RANGE_KEY_SETTINGS 1	/* names and values, ended by an empty name */
#define RANGE_KEY_ARGUMENTS 2
#define RANGE_KEY_ROWS(worker) (3 + 2 * (worker))
#define RANGE_KEY_ERRORS(worker) (4 + 2 * (worker))

typedef struct RangeShared
{
	XLogRecPtr	start;
	XLogRecPtr	end;
	NameData	producer;
	int			arguments_length;

	Oid			database;
	Oid			login_role;
	Oid			current_role;
	bool		is_superuser;
	PGPROC	   *caller;
	int			caller_pid;

	/*
	 * Once all that can start have, the caller deals out the shares and sets
	 * their latches.  A condition variable would not do: a worker that is
	 * ended while it sleeps on one touches it after this segment is gone.
	 */
	int			share[MAX_DECODERS];
	pg_atomic_uint32 shares;
} RangeShared;

/*
 * A message in a worker's queue of rows: this header, then rows, each aligned.
 * The first has no rows, and says that the worker has proven the range.
 */
typedef struct BatchHeader
{
	XLogRecPtr	reached;		/* later rows come from this LSN or later ones */
	bool		is_last;
} BatchHeader;

typedef struct RowHeader
{
	XLogRecPtr	lsn;			/* of the record that made the row come out */
	uint32		length;
} RowHeader;

#define BATCH_HEADER_SIZE MAXALIGN(sizeof(BatchHeader))
#define ROW_HEADER_SIZE MAXALIGN(sizeof(RowHeader))

#endif							/* SLOTCTL_RANGE_SHM_H */
