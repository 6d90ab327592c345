/*
 * heap_log.c
 *	  What the WAL has shown of the pages of chosen tables, and so which tuple
 *	  each UPDATE or DELETE replaced.
 *
 * Why this is exact: a tuple gets to a block and offset only through a record
 * that logs it or the whole page, and its data neither changes nor moves to
 * another offset while it lives.  So if a log is given every record of its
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

#include "compat.h"
#include "heap_log.h"

/* A page's elements of HeapLog.latest: its image, then one for each offset. */
#define WHOLE_PAGE InvalidOffsetNumber
#define ELEMENTS_PER_PAGE TYPEALIGN(SPARSE_ARRAY_FANOUT, MaxHeapTuplesPerPage + 1)

/* No record that names a table is shorter, so each change has an element. */
#define MIN_CHANGE_SIZE \
	(SizeOfXLogRecord + SizeOfXLogRecordBlockHeader + sizeof(RelFileLocator) + \
	 sizeof(BlockNumber))

/* Added to the TupleRef of a tuple that was deleted, not updated. */
#define WAS_DELETED (UINT64CONST(1) << 63)

/*
 * Set up, under the current memory context, space that spills beyond the given
 * number of bytes.  It is split so that what flows by in WAL order does not
 * push out the indexes, which are used again and again.
 */
void
heap_log_open(HeapLogSpace *space, XLogRecPtr first_change, Size memory)
{
	space->contents = scratch_create(memory / 2);
	space->indexes = scratch_create(memory / 2);
	space->first_change = first_change;
	space->replaced = EMPTY_SPARSE_ARRAY;
}

/*
 * Free the space.  Logs that used it must be zeroed before they are used again.
 */
void
heap_log_close(HeapLogSpace *space)
{
	scratch_destroy(space->contents);
	scratch_destroy(space->indexes);
}

static inline uint64
tuple_index(BlockNumber block, OffsetNumber offset)
{
	return (uint64) block * ELEMENTS_PER_PAGE + offset;
}

static inline uint64
change_index(const HeapLogSpace *space, XLogRecPtr lsn)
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
remember(HeapLogSpace *space, HeapLog *log, BlockNumber block, OffsetNumber offset,
		 HeapCopy copy)
{
	sparse_array_set(space->indexes, &log->latest, tuple_index(block, offset), copy);
	sparse_array_set(space->contents, &log->copies, log->ncopies++, copy);
}

static void
remember_pages(HeapLogSpace *space, HeapLog *log, XLogReaderState *record)
{
	for (int id = 0; id <= XLogRecMaxBlockId(record); id++)
	{
		BlockNumber block = main_block(record, id);

		if (block == InvalidBlockNumber)
			continue;
		if (XLogRecHasBlockImage(record, id))
			remember(space, log, block, WHOLE_PAGE,
					 heap_copy_image(space->contents, record, id));
		else if (XLogRecGetRmid(record) == RM_GENERIC_ID)
			remember(space, log, block, WHOLE_PAGE,
					 heap_copy_nothing(space->contents, record->ReadRecPtr));
	}
}

static void
remember_tuples(HeapLogSpace *space, HeapLog *log, XLogReaderState *record)
{
	PlacedTuple tuples[MaxHeapTuplesPerPage];
	int			ntuples = heap_record_places(record, tuples);
	BlockNumber block;

	if (ntuples == 0 || XLogRecHasBlockImage(record, 0))
		return;

	block = main_block(record, 0);
	for (int i = 0; i < ntuples; i++)
		remember(space, log, block, tuples[i].offset,
				 heap_copy_tuple(space->contents, record->ReadRecPtr, &tuples[i]));
}

/*
 * A change's own image has to show the change.
 */
static void
check_own_image(HeapLogSpace *space, XLogReaderState *record, TupleRef ref, TransactionId xmax)
{
	HeapTupleData tuple;

	if (!heap_copy_read(space->contents, ref, &tuple) ||
		HeapTupleHeaderGetRawXmax(tuple.t_data) != xmax)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("page image in WAL at %X/%X is damaged",
						LSN_FORMAT_ARGS(record->ReadRecPtr)),
				 errdetail("It does not show the row that the record changes.")));
	pfree(tuple.t_data);
}

static void
remember_replaced(HeapLogSpace *space, HeapLog *log, XLogReaderState *record)
{
	ReplacedTuple old;
	BlockNumber block;
	HeapCopy	image;
	HeapCopy	placed;
	TupleRef	ref;

	if (record->ReadRecPtr < space->first_change || !heap_record_replaces(record, &old))
		return;

	block = main_block(record, old.block_id);
	image = sparse_array_get(space->indexes, log->latest, tuple_index(block, WHOLE_PAGE));
	placed = sparse_array_get(space->indexes, log->latest, tuple_index(block, old.offset));
	if (image == NO_HEAP_COPY && placed == NO_HEAP_COPY)
	{
		log->incomplete = true;
		return;
	}

	ref = tuple_ref(Max(image, placed), old.offset);
	if (XLogRecHasBlockImage(record, old.block_id))
		check_own_image(space, record, ref, old.xmax);
	sparse_array_set(space->contents, &space->replaced, change_index(space, record->ReadRecPtr),
					 old.deleted ? ref | WAS_DELETED : ref);
}

/*
 * Take in the next record of the log's table.  None that has an image of a
 * page or changes a tuple's data may be left out.
 */
void
heap_log_apply(HeapLogSpace *space, HeapLog *log, XLogReaderState *record)
{
	remember_pages(space, log, record);
	remember_replaced(space, log, record);
	remember_tuples(space, log, record);
}

/*
 * Read the tuple that a change replaced, as heap_copy_read() does, or return
 * false if the records applied before the change did not show it.
 */
bool
heap_log_replaced(HeapLogSpace *space, XLogRecPtr change_lsn, HeapTuple tuple, bool *deleted)
{
	uint64		word;

	if (change_lsn < space->first_change)
		elog(ERROR, "change at %X/%X precedes the range's transactions",
			 LSN_FORMAT_ARGS(change_lsn));

	word = sparse_array_get(space->contents, space->replaced, change_index(space, change_lsn));
	*deleted = (word & WAS_DELETED) != 0;
	return word != 0 && heap_copy_read(space->contents, word & ~WAS_DELETED, tuple);
}
