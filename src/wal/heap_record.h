/*
 * heap_record.h
 *	  Which tuples a WAL record of the heap places and replaces.
 */
#ifndef SLOTCTL_HEAP_RECORD_H
#define SLOTCTL_HEAP_RECORD_H

#include "access/heapam_xlog.h"
#include "access/xlogreader.h"

/* A tuple that a record puts on the page that is its block 0. */
typedef struct PlacedTuple
{
	OffsetNumber offset;
	xl_heap_header header;
	const char *body;			/* what follows the fixed part of the tuple's
								 * header; NULL unless logged in full */
	Size		length;			/* of the body */
} PlacedTuple;

/* The tuple that an UPDATE or DELETE replaces. */
typedef struct ReplacedTuple
{
	uint8		block_id;
	OffsetNumber offset;
	TransactionId xmax;			/* as the record leaves it */
} ReplacedTuple;

extern int	heap_record_places(XLogReaderState *record, PlacedTuple *tuples);
extern bool heap_record_replaces(XLogReaderState *record, ReplacedTuple *tuple);

#endif							/* SLOTCTL_HEAP_RECORD_H */
