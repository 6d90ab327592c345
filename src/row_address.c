/*
 * row_address.c
 *	  Where an INSERT or UPDATE put its row.
 *
 * In a table with no key, an undo would otherwise scan the table once for each
 * row.  Decoding does not pass the address on, so the record is read again.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compat.h"
#include "heap_record.h"
#include "range_worker.h"
#include "row_address.h"
#include "wal.h"

/*
 * In a worker, fill in the address of a change's new row.  A record can insert
 * many rows; this must then be called for each, in order.
 */
void
row_address_find(RowAddress *address, ReorderBufferChange *change)
{
	static XLogReaderState *reader = NULL;
	static PlacedTuple tuples[MaxHeapTuplesPerPage];
	static int	ntuples;
	static int	next;
	BlockNumber block;

	if (reader == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		reader = wal_open(change->lsn, range_end());
		MemoryContextSwitchTo(caller);
	}

	if (reader->ReadRecPtr != change->lsn)
	{
		wal_seek(reader, change->lsn);
		ntuples = wal_next(reader) ? heap_record_places(reader, tuples) : 0;
		next = 0;
	}
	if (next >= ntuples)
		elog(ERROR, "record at %X/%X does not hold the decoded row", LSN_FORMAT_ARGS(change->lsn));

	XLogRecGetBlockTag(reader, 0, NULL, NULL, &block);
	address->file_number = locator_number(change_locator(change));
	address->xmin = XLogRecGetXid(reader);
	ItemPointerSet(&address->tid, block, tuples[next++].offset);
}
