/*
 * marks.h
 *	  The marks in txn_lsn_time.
 */
#ifndef SLOTCTL_MARKS_H
#define SLOTCTL_MARKS_H

#include "access/sdir.h"
#include "access/transam.h"
#include "access/xlogdefs.h"
#include "datatype/timestamp.h"

typedef struct Mark
{
	XLogRecPtr	lsn;			/* start of a running-transactions record */
	TransactionId xmin;			/* older transactions had all ended */
	TransactionId xmax;			/* this and later ones had not begun */
	bool		is_shutdown;	/* the record is a shutdown checkpoint instead */

	/* The rest is unset for a record that the server logged by itself. */
	TimestampTz time;			/* later than every commit before lsn */
	XLogRecPtr	redo;			/* where the latest checkpoint began */
	XLogRecPtr	horizon_lsn;	/* the oldest mark that the window needs */
	TransactionId horizon_xmin; /* the keeper holds catalog rows from here */
} Mark;

#define MARK_CHAIN_LENGTH 3

/* The state of a search for the first position that marks can serve. */
typedef struct MarkChain
{
	int			length;
	Mark		last;
} MarkChain;

typedef struct MarkScan MarkScan;

/* Was no transaction running at the mark? */
static inline bool
mark_is_quiet(const Mark *mark)
{
	return TransactionIdEquals(mark->xmin, mark->xmax);
}

/* Had every transaction that ran at "earlier" ended by "later"? */
static inline bool
mark_precedes(const Mark *earlier, const Mark *later)
{
	return earlier->lsn < later->lsn &&
		TransactionIdPrecedesOrEquals(earlier->xmax, later->xmin);
}

extern bool mark_chain_extend(MarkChain *chain, const Mark *mark);
extern bool marks_find_chain(XLogRecPtr lsn, MarkChain *chain);

extern MarkScan *marks_from_lsn(XLogRecPtr lsn, ScanDirection direction);
extern MarkScan *marks_from_time(TimestampTz time, ScanDirection direction);
extern bool marks_next(MarkScan *scan, Mark *mark);
extern void marks_end(MarkScan *scan);
extern bool marks_first(MarkScan *scan, Mark *mark);
extern bool marks_newest(Mark *mark);

extern void mark_log(Mark *mark);
extern void mark_insert(const Mark *mark);
extern void marks_trim(XLogRecPtr old_horizon, XLogRecPtr new_horizon);
extern void marks_thin(XLogRecPtr keep_lsn, TimestampTz previous);
extern void marks_delete_foreign(void);

#endif							/* SLOTCTL_MARKS_H */
