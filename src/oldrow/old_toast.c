/*
 * old_toast.c
 *	  The out-of-line values of an old row, put together from their chunks.
 *
 * A chunk never changes, so any copy with the value's identifier and the right
 * sequence number will do.  An identifier could name two values if the counter
 * of OIDs went round while the WAL was kept; a chunk seen with two different
 * contents is therefore not used.
 *
 * Deleting a chunk makes the WAL show its page like any other.  A DELETE does
 * that after its own record is written, so we may have to look ahead.  A value
 * that an UPDATE leaves alone is found only if something else showed it; copies
 * from after the UPDATE are disregarded, or the answer would depend on how far
 * the scan happens to have got.  old_toast_fetch_deleted() is for a caller that
 * wants just those later copies.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "miscadmin.h"

#include "base/compat.h"
#include "oldrow/old_toast.h"

/* Stands for the TupleRef of a chunk that was seen with two contents. */
#define AMBIGUOUS PG_UINT64_MAX

/* A row of a TOAST table has an OID, a sequence number and bytes, never null. */
#define KEY_OFFSET MAXALIGN(SizeofHeapTupleHeader)
#define BYTES_OFFSET (KEY_OFFSET + sizeof(Oid) + sizeof(int32))

typedef struct Chunk
{
	HeapTupleData tuple;
	Oid			value_id;
	int32		sequence;
	const char *data;
	Size		size;
} Chunk;

/* Whether the tuple is a key followed by bytes that are stored as they are. */
static bool
is_chunk(const HeapTupleData *tuple)
{
	const char *bytes = (const char *) tuple->t_data + BYTES_OFFSET;

	if (tuple->t_data->t_hoff != KEY_OFFSET || tuple->t_len <= BYTES_OFFSET ||
		VARATT_IS_EXTERNAL(bytes) || VARATT_IS_COMPRESSED(bytes))
		return false;
	if (!VARATT_IS_SHORT(bytes) && tuple->t_len < BYTES_OFFSET + VARHDRSZ)
		return false;
	return tuple->t_len == BYTES_OFFSET + VARSIZE_ANY(bytes);
}

/*
 * Read a chunk, whose tuple the caller frees, or return false if the copy has
 * no tuple there.
 */
static bool
read_chunk(PageHistorySpace *space, TupleRef ref, Chunk *chunk)
{
	const char *start;

	if (!page_copy_read(space->contents, ref, &chunk->tuple))
		return false;
	if (!is_chunk(&chunk->tuple))
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("TOAST chunk in WAL at %X/%X is damaged",
					   LSN_FORMAT_ARGS(page_copy_lsn(space->contents, tuple_ref_copy(ref)))));

	start = (const char *) chunk->tuple.t_data;
	memcpy(&chunk->value_id, start + KEY_OFFSET, sizeof(Oid));
	memcpy(&chunk->sequence, start + KEY_OFFSET + sizeof(Oid), sizeof(int32));
	chunk->data = VARDATA_ANY(start + BYTES_OFFSET);
	chunk->size = VARSIZE_ANY_EXHDR(start + BYTES_OFFSET);
	return true;
}

static bool
has_same_contents(PageHistorySpace *space, TupleRef ref, const Chunk *chunk)
{
	Chunk		other;
	bool		same;

	if (ref == AMBIGUOUS || !read_chunk(space, ref, &other))
		return false;
	same = other.size == chunk->size && memcmp(other.data, chunk->data, chunk->size) == 0;
	pfree(other.tuple.t_data);
	return same;
}

static void
index_chunk(PageHistorySpace *space, PageHistory *history, TupleRef ref, const Chunk *chunk)
{
	SpillRadix	value = spill_radix_get(space->indexes, history->chunks, chunk->value_id);
	TupleRef	earlier = spill_radix_get(space->indexes, value, (uint32) chunk->sequence);

	if (earlier != 0 && has_same_contents(space, earlier, chunk))
		return;
	history->has_ambiguous_chunk |= earlier != 0;
	spill_radix_set(space->indexes, &value, (uint32) chunk->sequence,
					earlier == 0 ? ref : AMBIGUOUS);
	spill_radix_set(space->indexes, &history->chunks, chunk->value_id, value);
}

/*
 * Index the chunks of the copies that the history has gained.  The scan cannot do
 * that as it goes: the WAL does not say which files are TOAST tables.
 */
static void
index_new_copies(PageHistorySpace *space, PageHistory *history)
{
	for (; history->ncopies_indexed < history->ncopies; history->ncopies_indexed++)
	{
		PageCopy	copy = spill_radix_get(space->contents, history->copies, history->ncopies_indexed);
		int			count = page_copy_count(space->contents, copy);

		CHECK_FOR_INTERRUPTS();
		for (int offset = FirstOffsetNumber; offset <= count; offset++)
		{
			Chunk		chunk;

			if (!read_chunk(space, tuple_ref(copy, offset), &chunk))
				continue;
			index_chunk(space, history, tuple_ref(copy, offset), &chunk);
			pfree(chunk.tuple.t_data);
		}
	}
}

static TupleRef
look_up(PageHistorySpace *space, PageHistory *history, Oid value_id, int32 sequence)
{
	index_new_copies(space, history);
	return spill_radix_get(space->indexes,
						   spill_radix_get(space->indexes, history->chunks, value_id), sequence);
}

/*
 * Advance the scan until the history gains a copy or becomes incomplete.  Return
 * false if the range ends first.
 */
static bool
look_ahead(HeapWalScan *scan, const PageHistory *history)
{
	uint64		ncopies = history->ncopies;
	bool		incomplete = history->incomplete;

	while (history->ncopies == ncopies && history->incomplete == incomplete)
	{
		if (!heap_wal_scan_step(scan))
			return false;
	}
	return true;
}

/* Find and read a chunk of a row that was replaced at change_lsn. */
static bool
find_chunk(HeapWalScan *scan, PageHistory *history, Oid value_id, int32 sequence,
		   XLogRecPtr change_lsn, bool left_alone, Chunk *chunk)
{
	PageHistorySpace *space = heap_wal_scan_space(scan);

	for (;;)
	{
		TupleRef	ref = look_up(space, history, value_id, sequence);
		bool		more;

		if (ref == AMBIGUOUS)
			return false;
		if (ref != 0 &&
			(!left_alone || page_copy_lsn(space->contents, tuple_ref_copy(ref)) <= change_lsn))
			return read_chunk(space, ref, chunk);

		/* Values left alone are too common to search all the WAL for. */
		if (left_alone)
			more = heap_wal_scan_begin_earlier(scan, SCAN_FROM_CHECKPOINT);
		else
			more = history->incomplete && heap_wal_scan_begin_earlier(scan, SCAN_FROM_OLDEST);

		if (more)
			heap_wal_scan_advance(scan, change_lsn);
		else if (left_alone || !look_ahead(scan, history))
			return false;
	}
}

static void
report_misfit(Oid value_id, XLogRecPtr change_lsn)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("TOAST value %u of the row changed at %X/%X is damaged",
				   value_id, LSN_FORMAT_ARGS(change_lsn)),
			errdetail("Its chunks in the WAL do not have the size that the row gives."));
}

/*
 * The value that an on-disk TOAST pointer in the row replaced at change_lsn
 * stood for, still compressed if it was, or NULL if the WAL lacks part of it.
 * The history is that of the TOAST table, and the scan has reached the change.
 */
struct varlena *
old_toast_fetch(HeapWalScan *scan, PageHistory *history, const struct varlena *pointer,
				XLogRecPtr change_lsn, bool left_alone)
{
	struct varatt_external external;
	struct varlena *value = NULL;
	Size		size;
	Size		done = 0;

	VARATT_EXTERNAL_GET_POINTER(external, pointer);
	size = VARATT_EXTERNAL_GET_EXTSIZE(external);

	for (int32 sequence = 0; done == 0 || done < size; sequence++)
	{
		Chunk		chunk;

		if (!find_chunk(scan, history, external.va_valueid, sequence, change_lsn, left_alone, &chunk))
		{
			if (value != NULL)
				pfree(value);
			return NULL;
		}
		if (chunk.size == 0 || chunk.size != Min(TOAST_MAX_CHUNK_SIZE, size - done))
			report_misfit(external.va_valueid, change_lsn);

		if (value == NULL)
			value = palloc(VARHDRSZ + size);
		memcpy(VARDATA(value) + done, chunk.data, chunk.size);
		done += chunk.size;
		pfree(chunk.tuple.t_data);
	}

	if (!VARATT_EXTERNAL_IS_COMPRESSED(external))
		SET_VARSIZE(value, VARHDRSZ + size);
	else if (VARHDRSZ + size > VARHDRSZ_COMPRESSED &&
			 VARHDRSZ + VARDATA_COMPRESSED_GET_EXTSIZE(value) == external.va_rawsize)
		SET_VARSIZE_COMPRESSED(value, VARHDRSZ + size);
	else
		report_misfit(external.va_valueid, change_lsn);
	return value;
}

/*
 * Like old_toast_fetch(), but searches up to the end of the range, whether or not
 * this change deleted the value.  If it returns NULL, *is_stored tells whether
 * it is certain that no change up to there did, so that the TOAST table has it.
 */
struct varlena *
old_toast_fetch_deleted(HeapWalScan *scan, PageHistory *history, const struct varlena *pointer,
						XLogRecPtr change_lsn, bool *is_stored)
{
	struct varlena *value = old_toast_fetch(scan, history, pointer, change_lsn, false);

	/* Unless the history is incomplete, it has a copy of every deleted chunk. */
	*is_stored = value == NULL && !history->incomplete && !history->has_ambiguous_chunk;
	return value;
}
