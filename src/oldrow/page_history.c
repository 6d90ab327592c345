/*
 * page_history.c
 *	  What the WAL has shown of the pages of chosen tables, and so which tuple
 *	  each UPDATE or DELETE replaced.
 *
 * Why this is exact: a tuple gets to a block and offset only through a record
 * that logs it or the whole page, and its data neither changes nor moves to
 * another offset while it lives.  So if a history is given every record of its
 * table from some point on, the tuple that a change replaces is in the later
 * of two copies: the page's latest image, and the latest tuple placed at that
 * offset.  If there is neither, the tuple is older than that point.
 *
 * Pruning, vacuuming, truncation and the end of transactions therefore need no
 * replay.  They leave stale copies, but a change never names a line pointer
 * that was freed unless a later copy has filled it again.
 *
 * An image shows the page after its record, which still has the replaced tuple.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "base/compat.h"
#include "oldrow/page_history.h"

/* A page's elements of PageHistory.tuples, which start a leaf. */
#define ELEMENTS_PER_PAGE TYPEALIGN(SPILL_RADIX_FANOUT, MaxHeapTuplesPerPage + 1)

/* No record that names a table is shorter, so each change has an element. */
#define MIN_CHANGE_SIZE \
	(SizeOfXLogRecord + SizeOfXLogRecordBlockHeader + sizeof(RelFileLocator) + \
	 sizeof(BlockNumber))

/*
 * Set up the space, under the current memory context.  It spills to disk beyond
 * the given number of bytes.  It has two areas, so that contents, which arrive in
 * WAL order, do not push out the indexes, which are used again and again.
 */
void
page_history_open(PageHistorySpace *space, XLogRecPtr first_change, Size memory)
{
	space->contents = spill_area_create(memory / 2);
	space->indexes = spill_area_create(memory / 2);
	space->first_change = first_change;
	space->replaced = EMPTY_SPILL_RADIX;
	space->successors = EMPTY_SPILL_RADIX;
}

/*
 * Free the space.  Histories that used it must be zeroed before they are used again.
 */
void
page_history_close(PageHistorySpace *space)
{
	spill_area_destroy(space->contents);
	spill_area_destroy(space->indexes);
}

static inline uint64
tuple_index(BlockNumber block, OffsetNumber offset)
{
	return (uint64) block * ELEMENTS_PER_PAGE + offset;
}

static inline uint64
change_index(const PageHistorySpace *space, XLogRecPtr lsn)
{
	return (lsn - space->first_change) / MIN_CHANGE_SIZE;
}

/*
 * The number of the block, or InvalidBlockNumber if it is not in the main fork.
 */
static BlockNumber
main_block(XLogReaderState *record, uint8 block_id)
{
	ForkNumber	fork;
	BlockNumber block;

	if (!XLogRecHasBlockRef(record, block_id))
		return InvalidBlockNumber;
	XLogRecGetBlockTag(record, block_id, NULL, &fork, &block);
	return fork == MAIN_FORKNUM ? block : InvalidBlockNumber;
}

static void
remember(PageHistorySpace *space, PageHistory *history, SpillRadix *latest, uint64 index, PageCopy copy)
{
	spill_radix_set(space->indexes, latest, index, copy);
	spill_radix_set(space->contents, &history->copies, history->ncopies++, copy);
}

static void
remember_pages(PageHistorySpace *space, PageHistory *history, XLogReaderState *record)
{
	for (int id = 0; id <= XLogRecMaxBlockId(record); id++)
	{
		BlockNumber block = main_block(record, id);

		if (block == InvalidBlockNumber)
			continue;
		if (XLogRecHasBlockImage(record, id))
			remember(space, history, &history->images, block,
					 page_copy_image(space->contents, record, id));
		else if (XLogRecGetRmid(record) == RM_GENERIC_ID)
			remember(space, history, &history->images, block,
					 page_copy_nothing(space->contents, record->ReadRecPtr));
	}
}

static void
remember_tuples(PageHistorySpace *space, PageHistory *history, XLogReaderState *record,
				const PlacedTuple *tuples, int ntuples)
{
	BlockNumber block = main_block(record, 0);

	for (int i = 0; i < ntuples; i++)
		remember(space, history, &history->tuples, tuple_index(block, tuples[i].offset),
				 page_copy_tuple(space->contents, record->ReadRecPtr, &tuples[i]));
}

/* The tuple that is now at an offset of one of the record's blocks, or zero. */
static TupleRef
find_tuple(PageHistorySpace *space, const PageHistory *history, XLogReaderState *record,
		   uint8 block_id, OffsetNumber offset)
{
	BlockNumber block = main_block(record, block_id);
	PageCopy	image = spill_radix_get(space->indexes, history->images, block);
	PageCopy	placed = spill_radix_get(space->indexes, history->tuples, tuple_index(block, offset));
	PageCopy	latest = Max(image, placed);

	return latest == NO_PAGE_COPY ? 0 : tuple_ref(latest, offset);
}

/* A change's own image has to show the change. */
static void
check_own_image(PageHistorySpace *space, XLogReaderState *record, TupleRef ref, TransactionId xmax)
{
	HeapTupleData tuple;

	if (!page_copy_read(space->contents, ref, &tuple) ||
		HeapTupleHeaderGetRawXmax(tuple.t_data) != xmax)
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("page image in WAL at %X/%X is damaged",
					   LSN_FORMAT_ARGS(record->ReadRecPtr)),
				errdetail("It does not show the row that the record changes."));
	pfree(tuple.t_data);
}

/* The successor is NULL for a DELETE. */
static void
remember_change(PageHistorySpace *space, PageHistory *history, XLogReaderState *record,
				const ReplacedTuple *old, const PlacedTuple *successor)
{
	uint64		change = change_index(space, record->ReadRecPtr);
	TupleRef	ref = find_tuple(space, history, record, old->block_id, old->offset);

	if (ref == 0)
	{
		history->incomplete = true;
		return;
	}
	if (XLogRecHasBlockImage(record, old->block_id))
		check_own_image(space, record, ref, old->xmax);

	spill_radix_set(space->contents, &space->replaced, change, ref);
	if (successor != NULL && (successor->header.t_infomask & HEAP_HASEXTERNAL))
		spill_radix_set(space->contents, &space->successors, change,
						find_tuple(space, history, record, 0, successor->offset));
}

/*
 * Take in the next record of the history's table.  None that has an image of a
 * page or changes a tuple's data may be left out.
 */
void
page_history_apply(PageHistorySpace *space, PageHistory *history, XLogReaderState *record)
{
	PlacedTuple placed[MaxHeapTuplesPerPage];
	int			nplaced = heap_record_places(record, placed);
	ReplacedTuple old;

	remember_pages(space, history, record);
	if (nplaced > 0 && !XLogRecHasBlockImage(record, 0))
		remember_tuples(space, history, record, placed, nplaced);
	if (record->ReadRecPtr >= space->first_change && heap_record_replaces(record, &old))
		remember_change(space, history, record, &old, nplaced > 0 ? placed : NULL);
}

static bool
read_for_change(PageHistorySpace *space, SpillRadix refs, XLogRecPtr change_lsn, HeapTuple tuple)
{
	TupleRef	ref;

	if (change_lsn < space->first_change)
		elog(ERROR, "change at %X/%X precedes the range's transactions",
			 LSN_FORMAT_ARGS(change_lsn));

	ref = spill_radix_get(space->contents, refs, change_index(space, change_lsn));
	return ref != 0 && page_copy_read(space->contents, ref, tuple);
}

/*
 * Read the tuple that a change replaced, as page_copy_read() does, or return
 * false if the records applied up to the change did not show it.
 */
bool
page_history_replaced(PageHistorySpace *space, XLogRecPtr change_lsn, HeapTuple tuple)
{
	return read_for_change(space, space->replaced, change_lsn, tuple);
}

/*
 * The same for the tuple that took its place, if that points to TOAST storage.
 */
bool
page_history_successor(PageHistorySpace *space, XLogRecPtr change_lsn, HeapTuple tuple)
{
	return read_for_change(space, space->successors, change_lsn, tuple);
}
