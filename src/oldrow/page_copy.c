/*
 * page_copy.c
 *	  Copies, in a spill area, of tuples and heap pages met in the WAL.
 *
 * A copy is a CopyHeader followed by a tuple's body, by a page less its free
 * space, or by nothing.  The last kind stands where the WAL shows that contents
 * changed but not to what, and so hides the copies made before it.
 *
 * A record's checksum does not vouch for the page that it shows, so a line
 * pointer is checked before it is followed.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "storage/bufpage.h"

#include "base/compat.h"
#include "oldrow/page_copy.h"

typedef enum CopyKind
{
	COPY_OF_NOTHING,
	COPY_OF_TUPLE,
	COPY_OF_PAGE
} CopyKind;

typedef struct CopyHeader
{
	XLogRecPtr	lsn;			/* of the record that it was taken from */
	union
	{
		struct
		{
			uint16		length; /* of the body */
			uint16		infomask2;
			uint16		infomask;
		}			tuple;
		struct
		{
			LocationIndex lower;	/* the free space is [lower, upper) */
			LocationIndex upper;
		}			page;
	}			of;
	uint8		tuple_hoff;
	uint8		kind;			/* a CopyKind */
} CopyHeader;

/* Record that the contents changed at lsn in a way that the WAL does not show. */
PageCopy
page_copy_nothing(SpillArea *spill, XLogRecPtr lsn)
{
	CopyHeader	header = {.lsn = lsn, .kind = COPY_OF_NOTHING};

	return spill_area_append(spill, &header, sizeof(header));
}

/* Copy a tuple that the record at lsn places, or nothing if it is not logged whole. */
PageCopy
page_copy_tuple(SpillArea *spill, XLogRecPtr lsn, const PlacedTuple *tuple)
{
	CopyHeader	header = {.lsn = lsn, .kind = COPY_OF_TUPLE};
	PageCopy	copy;

	if (tuple->body == NULL)
		return page_copy_nothing(spill, lsn);

	header.of.tuple.length = (uint16) tuple->length;
	header.of.tuple.infomask2 = tuple->header.t_infomask2;
	header.of.tuple.infomask = tuple->header.t_infomask;
	header.tuple_hoff = tuple->header.t_hoff;
	copy = spill_area_append(spill, &header, sizeof(header));
	spill_area_append(spill, tuple->body, tuple->length);
	return copy;
}

/* Copy a block's image, or nothing if it does not show a heap page. */
PageCopy
page_copy_image(SpillArea *spill, XLogReaderState *record, uint8 block_id)
{
	CopyHeader	header = {.lsn = record->ReadRecPtr, .kind = COPY_OF_PAGE};
	PGAlignedBlock image;
	PageHeader	page = (PageHeader) image.data;
	PageCopy	copy;

	if (!RestoreBlockImage(record, block_id, image.data))
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("could not restore the page image in WAL at %X/%X",
					   LSN_FORMAT_ARGS(record->ReadRecPtr)),
				errdetail_internal("%s", record->errormsg_buf));

	if (page->pd_special != BLCKSZ || page->pd_lower < SizeOfPageHeaderData ||
		page->pd_lower > page->pd_upper || page->pd_upper > BLCKSZ)
		return page_copy_nothing(spill, record->ReadRecPtr);

	header.of.page.lower = page->pd_lower;
	header.of.page.upper = page->pd_upper;
	copy = spill_area_append(spill, &header, sizeof(header));
	spill_area_append(spill, image.data, page->pd_lower);
	spill_area_append(spill, image.data + page->pd_upper, BLCKSZ - page->pd_upper);
	return copy;
}

static CopyHeader
header_of(SpillArea *spill, PageCopy copy)
{
	CopyHeader	header;

	spill_area_read(spill, copy, &header, sizeof(header));
	return header;
}

static int
count_line_pointers(const CopyHeader *header)
{
	return (header->of.page.lower - SizeOfPageHeaderData) / sizeof(ItemIdData);
}

/* The start of the record that the copy was taken from. */
XLogRecPtr
page_copy_lsn(SpillArea *spill, PageCopy copy)
{
	return header_of(spill, copy).lsn;
}

/* Reading offsets 1 to this number visits each tuple of the copy once. */
int
page_copy_count(SpillArea *spill, PageCopy copy)
{
	CopyHeader	header = header_of(spill, copy);

	if (header.kind == COPY_OF_PAGE)
		return count_line_pointers(&header);
	return header.kind == COPY_OF_TUPLE ? 1 : 0;
}

static void
read_tuple(SpillArea *spill, const CopyHeader *header, SpillAddress body, HeapTuple tuple)
{
	tuple->t_len = SizeofHeapTupleHeader + header->of.tuple.length;
	tuple->t_data = palloc(tuple->t_len);
	memset(tuple->t_data, 0, SizeofHeapTupleHeader);
	tuple->t_data->t_infomask2 = header->of.tuple.infomask2;
	tuple->t_data->t_infomask = header->of.tuple.infomask;
	tuple->t_data->t_hoff = header->tuple_hoff;
	spill_area_read(spill, body, tuple->t_data->t_bits, header->of.tuple.length);
}

static bool
read_from_page(SpillArea *spill, const CopyHeader *header, SpillAddress page,
			   OffsetNumber offset, HeapTuple tuple)
{
	int			free_space = header->of.page.upper - header->of.page.lower;
	ItemIdData	line;

	if (offset > count_line_pointers(header))
		return false;
	spill_area_read(spill, page + SizeOfPageHeaderData + (offset - 1) * sizeof(line),
					&line, sizeof(line));
	if (!ItemIdIsNormal(&line))
		return false;

	if (line.lp_off < header->of.page.upper || line.lp_len < SizeofHeapTupleHeader ||
		line.lp_off + line.lp_len > BLCKSZ)
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("page image in WAL at %X/%X is damaged",
					   LSN_FORMAT_ARGS(header->lsn)),
				errdetail("Line pointer %d leads outside the page's tuples.", offset));

	tuple->t_len = line.lp_len;
	tuple->t_data = palloc(tuple->t_len);
	spill_area_read(spill, page + line.lp_off - free_space, tuple->t_data, tuple->t_len);
	return true;
}

/*
 * Set t_len and t_data, which is palloc'd, or return false if the copy has no
 * tuple there.  Only tuples from pages have their transaction fields.
 */
bool
page_copy_read(SpillArea *spill, TupleRef ref, HeapTuple tuple)
{
	CopyHeader	header = header_of(spill, tuple_ref_copy(ref));
	SpillAddress contents = tuple_ref_copy(ref) + sizeof(header);

	if (header.kind == COPY_OF_PAGE)
		return read_from_page(spill, &header, contents, tuple_ref_offset(ref), tuple);
	if (header.kind == COPY_OF_TUPLE)
		read_tuple(spill, &header, contents, tuple);
	return header.kind == COPY_OF_TUPLE;
}
