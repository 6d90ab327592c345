/*
 * page_copy.h
 *	  Copies, in scratch space, of tuples and heap pages met in the WAL.
 */
#ifndef SLOTCTL_PAGE_COPY_H
#define SLOTCTL_PAGE_COPY_H

#include "access/htup.h"

#include "oldrow/spill_area.h"
#include "wal/heap_record.h"

/* A copy of one tuple or of one page.  Later copies have higher values. */
typedef ScratchAddress HeapCopy;

#define NO_HEAP_COPY ((HeapCopy) 0)

/* A copy and the offset of a tuple in it, packed.  It is never zero. */
typedef uint64 TupleRef;

static inline TupleRef
tuple_ref(HeapCopy copy, OffsetNumber offset)
{
	return copy << 16 | offset;
}

static inline HeapCopy
tuple_ref_copy(TupleRef ref)
{
	return ref >> 16;
}

static inline OffsetNumber
tuple_ref_offset(TupleRef ref)
{
	return (OffsetNumber) ref;
}

extern HeapCopy heap_copy_tuple(Scratch *scratch, XLogRecPtr lsn, const PlacedTuple *tuple);
extern HeapCopy heap_copy_image(Scratch *scratch, XLogReaderState *record, uint8 block_id);
extern HeapCopy heap_copy_nothing(Scratch *scratch, XLogRecPtr lsn);

extern XLogRecPtr heap_copy_lsn(Scratch *scratch, HeapCopy copy);
extern int	heap_copy_count(Scratch *scratch, HeapCopy copy);
extern bool heap_copy_read(Scratch *scratch, TupleRef ref, HeapTuple tuple);

#endif							/* SLOTCTL_PAGE_COPY_H */
