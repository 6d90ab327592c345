/*
 * page_copy.h
 *	  Copies, in a spill area, of tuples and heap pages met in the WAL.
 */
#ifndef SLOTCTL_PAGE_COPY_H
#define SLOTCTL_PAGE_COPY_H

#include "access/htup.h"

#include "oldrow/spill_area.h"
#include "wal/heap_record.h"

/* A copy of one tuple or of one page.  Later copies have higher values. */
typedef SpillAddress PageCopy;

#define NO_PAGE_COPY ((PageCopy) 0)

/* A copy and the offset of a tuple in it, packed.  It is never zero. */
typedef uint64 TupleRef;

static inline TupleRef
tuple_ref(PageCopy copy, OffsetNumber offset)
{
	return copy << 16 | offset;
}

static inline PageCopy
tuple_ref_copy(TupleRef ref)
{
	return ref >> 16;
}

static inline OffsetNumber
tuple_ref_offset(TupleRef ref)
{
	return (OffsetNumber) ref;
}

extern PageCopy page_copy_tuple(SpillArea *spill, XLogRecPtr lsn, const PlacedTuple *tuple);
extern PageCopy page_copy_image(SpillArea *spill, XLogReaderState *record, uint8 block_id);
extern PageCopy page_copy_nothing(SpillArea *spill, XLogRecPtr lsn);

extern XLogRecPtr page_copy_lsn(SpillArea *spill, PageCopy copy);
extern int	page_copy_count(SpillArea *spill, PageCopy copy);
extern bool page_copy_read(SpillArea *spill, TupleRef ref, HeapTuple tuple);

#endif							/* SLOTCTL_PAGE_COPY_H */
