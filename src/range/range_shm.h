/*
 * range_shm.h
 *	  What the leader of a range and its workers share.
 */
#ifndef SLOTCTL_RANGE_SHM_H
#define SLOTCTL_RANGE_SHM_H

#include "access/xlogdefs.h"
#include "storage/proc.h"

#define RANGE_MAGIC 0x736c6f74
#define MAX_DECODERS 32

/* Keys in the table of contents of the shared segment. */
#define RANGE_KEY_SHARED 0
#define RANGE_KEY_SETTINGS 1	/* from SerializeGUCState() */
#define RANGE_KEY_ARGUMENTS 2	/* the ProofScope, then the producer's bytes */
#define RANGE_KEY_ROWS(worker) (3 + 2 * (worker))
#define RANGE_KEY_REPORTS(worker) (4 + 2 * (worker))

/* On what terms a range has its workers.  See range_budget.c. */
typedef enum RangePriority
{
	RANGE_BORROWING,			/* uses a worker that is kept for others */
	RANGE_ORDINARY,
	RANGE_URGENT
} RangePriority;

/* Set by the worker.  The leader looks only after an error or an exit. */
typedef enum DecoderState
{
	DECODER_STARTING,
	DECODER_NO_ROOM,			/* left because others took its slot first */
	DECODER_HAS_SLOT,
	DECODER_IDLE_TOO_LONG,		/* left because the leader took no rows */
	DECODER_GAVE_WAY			/* left because its worker was asked for */
} DecoderState;

/* What is the same for every start of a range's workers. */
typedef struct RangeJob
{
	XLogRecPtr	end;
	NameData	producer;
	int			scope_length;	/* 0 if there is none */
	int			arguments_length;

	Oid			database;
	Oid			login_role;
	Oid			current_role;
	bool		is_superuser;
} RangeJob;

typedef struct RangeShared
{
	RangeJob	job;
	XLogRecPtr	start;
	RangePriority priority;
	PGPROC	   *leader;
	int			leader_pid;

	/* Counts up while the leader takes rows, or waits for them. */
	pg_atomic_uint32 leader_activity;
	volatile DecoderState state[MAX_DECODERS];
	volatile bool ddl_is_unproven;	/* so a transaction's rows may vary in
									 * number */

	/*
	 * Once all workers that can start have, the leader assigns the shares and
	 * sets their latches.  A condition variable would not do: a worker that
	 * is ended while it sleeps on one touches it after this segment is gone.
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
