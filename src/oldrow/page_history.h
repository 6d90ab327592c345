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
typedef struct PageHistory
{
	SpillRadix	images;			/* the latest PageCopy of a page, by block */
	SpillRadix	tuples;			/* and of a tuple, by block and offset */
	SpillRadix	copies;			/* every PageCopy, oldest first */
	uint64		ncopies;
	bool		incomplete;		/* was a tuple replaced that no copy has? */

	/* For TOAST tables; see old_toast.c. */
	SpillRadix	chunks;			/* by value, arrays of TupleRef by sequence */
	uint64		ncopies_indexed;
	bool		has_ambiguous_chunk;
} PageHistory;

/* The space that all histories share. */
typedef struct PageHistorySpace
{
	SpillArea  *contents;		/* copies, and arrays that are in WAL order */
	SpillArea  *indexes;		/* the other arrays */
	XLogRecPtr	first_change;	/* no earlier change is asked about */
	SpillRadix	replaced;		/* TupleRef by the LSN of the change */
	SpillRadix	successors;		/* likewise, for new tuples with TOAST */
} PageHistorySpace;

extern void page_history_open(PageHistorySpace *space, XLogRecPtr first_change, Size memory);
extern void page_history_close(PageHistorySpace *space);

extern void page_history_apply(PageHistorySpace *space, PageHistory *history, XLogReaderState *record);
extern bool page_history_replaced(PageHistorySpace *space, XLogRecPtr change_lsn, HeapTuple tuple);
extern bool page_history_successor(PageHistorySpace *space, XLogRecPtr change_lsn, HeapTuple tuple);

#endif							/* SLOTCTL_PAGE_HISTORY_H */
