/*
 * page_history.h
 *	  What the WAL has shown of the pages of chosen tables, and so which tuple
 *	  each UPDATE or DELETE replaced.
 */
#ifndef SLOTCTL_PAGE_HISTORY_H
#define SLOTCTL_PAGE_HISTORY_H

#include "oldrow/page_copy.h"
#include "oldrow/spill_radix.h"

/* What is known of one table's main fork.  All zeros means nothing. */
typedef struct HeapLog
{
	SparseArray latest;			/* HeapCopy by block and offset */
	SparseArray copies;			/* every HeapCopy, oldest first */
	uint64		ncopies;
	bool		incomplete;		/* was a tuple replaced that no copy has? */

	/* For TOAST tables; see old_toast.c. */
	SparseArray chunks;			/* by value, arrays of TupleRef by sequence */
	uint64		ncopies_indexed;
} HeapLog;

/* The space that all logs share. */
typedef struct HeapLogSpace
{
	Scratch    *contents;		/* copies, and arrays that are in WAL order */
	Scratch    *indexes;		/* the other arrays */
	XLogRecPtr	first_change;	/* no earlier change is asked about */
	SparseArray replaced;		/* TupleRef by the LSN of the change */
	SparseArray successors;		/* likewise, for new tuples with TOAST */
} HeapLogSpace;

extern void heap_log_open(HeapLogSpace *space, XLogRecPtr first_change, Size memory);
extern void heap_log_close(HeapLogSpace *space);

extern void heap_log_apply(HeapLogSpace *space, HeapLog *log, XLogReaderState *record);
extern bool heap_log_replaced(HeapLogSpace *space, XLogRecPtr change_lsn, HeapTuple tuple);
extern bool heap_log_successor(HeapLogSpace *space, XLogRecPtr change_lsn, HeapTuple tuple);

#endif							/* SLOTCTL_PAGE_HISTORY_H */
