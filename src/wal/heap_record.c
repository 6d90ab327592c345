/*
 * heap_record.c
 *	  Which tuples a WAL record of the heap places and replaces.
 *
 * No length or offset is passed on before it has been checked against the
 * record and against what a page can hold.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "base/compat.h"
#include "wal/heap_record.h"
#include "wal/wal_record.h"

/* The part of a record that has not been read yet. */
typedef struct Unread
{
	XLogReaderState *record;
	const char *next;
	Size		left;
} Unread;

static void
require(XLogReaderState *record, bool condition)
{
	if (unlikely(!condition))
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("malformed heap record in WAL at %X/%X",
					   LSN_FORMAT_ARGS(record->ReadRecPtr)));
}

static const char *
take(Unread *unread, Size size)
{
	const char *start = unread->next;

	require(unread->record, size <= unread->left);
	unread->next += size;
	unread->left -= size;
	return start;
}

static const void *
main_data(XLogReaderState *record, Size size)
{
	require(record, XLogRecGetDataLen(record) >= size && XLogRecHasBlockRef(record, 0));
	return XLogRecGetData(record);
}

static Unread
block_data(XLogReaderState *record)
{
	Unread		unread = {.record = record};

	unread.next = XLogRecGetBlockData(record, 0, &unread.left);
	return unread;
}

static OffsetNumber
checked_offset(XLogReaderState *record, OffsetNumber offset)
{
	require(record, offset >= FirstOffsetNumber && offset <= MaxHeapTuplesPerPage);
	return offset;
}

static void
take_body(Unread *unread, Size length, PlacedTuple *tuple)
{
	require(unread->record, length <= MaxHeapTupleSize - SizeofHeapTupleHeader);
	tuple->body = take(unread, length);
	tuple->length = length;
}

static int
place_one(XLogReaderState *record, OffsetNumber offset, bool in_full, PlacedTuple *tuple)
{
	Unread		unread = block_data(record);

	*tuple = (PlacedTuple)
		{
		.offset = checked_offset(record, offset)
	};
	if (in_full && unread.next != NULL)
	{
		memcpy(&tuple->header, take(&unread, SizeOfHeapHeader), SizeOfHeapHeader);
		take_body(&unread, unread.left, tuple);
	}
	return 1;
}

static int
place_many(XLogReaderState *record, PlacedTuple *tuples)
{
	const xl_heap_multi_insert *insert = main_data(record, SizeOfHeapMultiInsert);
	bool		new_page = (XLogRecGetInfo(record) & XLOG_HEAP_INIT_PAGE) != 0;
	Unread		unread = block_data(record);

	require(record, insert->ntuples <= MaxHeapTuplesPerPage);
	if (!new_page)
		(void) main_data(record, SizeOfHeapMultiInsert + insert->ntuples * sizeof(OffsetNumber));

	for (int i = 0; i < insert->ntuples; i++)
	{
		OffsetNumber offset = new_page ? FirstOffsetNumber + i : insert->offsets[i];
		xl_multi_insert_tuple header;

		tuples[i] = (PlacedTuple)
			{
			.offset = checked_offset(record, offset)
		};
		if (unread.next == NULL)
			continue;

		(void) take(&unread, SHORTALIGN(unread.next) - (uintptr_t) unread.next);
		memcpy(&header, take(&unread, SizeOfMultiInsertTuple), SizeOfMultiInsertTuple);
		tuples[i].header.t_infomask2 = header.t_infomask2;
		tuples[i].header.t_infomask = header.t_infomask;
		tuples[i].header.t_hoff = header.t_hoff;
		take_body(&unread, header.datalen, &tuples[i]);
	}
	return insert->ntuples;
}

/*
 * Fill the array, which has room for MaxHeapTuplesPerPage, with the tuples
 * whose contents the record sets, and return their number.  Any record will do.
 */
int
heap_record_places(XLogReaderState *record, PlacedTuple *tuples)
{
	uint8		operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;

	if (wal_is_heap2(record, XLOG_HEAP2_MULTI_INSERT))
		return place_many(record, tuples);
	if (XLogRecGetRmid(record) != RM_HEAP_ID)
		return 0;

	if (operation == XLOG_HEAP_INSERT)
	{
		const xl_heap_insert *insert = main_data(record, SizeOfHeapInsert);

		return place_one(record, insert->offnum, true, tuples);
	}
	if (operation == XLOG_HEAP_UPDATE || operation == XLOG_HEAP_HOT_UPDATE)
	{
		const xl_heap_update *update = main_data(record, SizeOfHeapUpdate);

		/* Below wal_level logical, what the old version shares is left out. */
		uint8		shortened = XLH_UPDATE_PREFIX_FROM_OLD | XLH_UPDATE_SUFFIX_FROM_OLD;

		return place_one(record, update->new_offnum, (update->flags & shortened) == 0, tuples);
	}
	if (operation == XLOG_HEAP_INPLACE)
	{
		const xl_heap_inplace *inplace = main_data(record, sizeof(OffsetNumber));

		return place_one(record, inplace->offnum, false, tuples);
	}
	return 0;
}

/* If the record updates or deletes a tuple, say which and return true. */
bool
heap_record_replaces(XLogReaderState *record, ReplacedTuple *tuple)
{
	uint8		operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;

	if (XLogRecGetRmid(record) != RM_HEAP_ID)
		return false;

	if (operation == XLOG_HEAP_DELETE)
	{
		const xl_heap_delete *delete = main_data(record, SizeOfHeapDelete);

		tuple->block_id = 0;
		tuple->offset = checked_offset(record, delete->offnum);
		tuple->xmax = delete->xmax;

		/* A speculative insertion that is taken back never was a row. */
		return (delete->flags & XLH_DELETE_IS_SUPER) == 0;
	}
	if (operation == XLOG_HEAP_UPDATE || operation == XLOG_HEAP_HOT_UPDATE)
	{
		const xl_heap_update *update = main_data(record, SizeOfHeapUpdate);

		tuple->block_id = XLogRecHasBlockRef(record, 1) ? 1 : 0;
		tuple->offset = checked_offset(record, update->old_offnum);
		tuple->xmax = update->old_xmax;
		return true;
	}
	return false;
}
