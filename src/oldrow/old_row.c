/*
 * old_row.c
 *	  The row that an UPDATE or DELETE replaced, rebuilt from page images.
 *
 * The first change to a page after a checkpoint logs the page's image, and
 * every tuple added after that is logged whole.  So the WAL from the checkpoint
 * before a change has the row that the change replaced, whatever the table's
 * replica identity.  The table itself is never read.
 *
 * heap_wal_scan.c reads that WAL, page_history.c works out which tuple each change
 * replaced, and old_toast.c finds values that are stored out of line.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "oldrow/old_row.h"
#include "oldrow/old_toast.h"

/* Begun by the first call in this worker. */
static HeapWalScan *scan = NULL;

static HeapWalForecast forecast = NULL;

/*
 * Say, before the first old_row_fetch(), which tables it may be called for, so
 * that work shared among many of them leaves out the rest.  A table's companion
 * is its TOAST table.
 */
void
old_row_expect(HeapWalForecast expected)
{
	forecast = expected;
}

/*
 * The number of a relation's file as of the historic snapshot.  The relcache
 * will not do: for a user catalog table it has today's.
 */
static Oid
file_number(Oid relid)
{
	HeapTuple	tuple;
	Oid			number;

	if (!OidIsValid(relid))
		return InvalidOid;

	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	number = ((Form_pg_class) GETSTRUCT(tuple))->relfilenode;
	ReleaseSysCache(tuple);
	return number;
}

/* The same for an open table, which spares most of them the lookup. */
static inline Oid
table_file_number(Relation relation)
{
	return RelationIsUsedAsCatalogTable(relation) ? file_number(RelationGetRelid(relation)) :
		relation->rd_rel->relfilenode;
}

/* Whether a well-formed value of variable length lies within the room. */
static bool
varlena_fits(const char *value, Size room)
{
	Size		header_size;

	if (VARATT_IS_EXTERNAL(value))
		return room >= VARHDRSZ_EXTERNAL && VARTAG_EXTERNAL(value) == VARTAG_ONDISK &&
			room >= VARSIZE_EXTERNAL(value);
	if (VARATT_IS_SHORT(value))
		return room >= VARSIZE_SHORT(value);

	header_size = VARATT_IS_COMPRESSED(value) ? VARHDRSZ_COMPRESSED : VARHDRSZ;
	return room >= header_size && (uintptr_t) value == INTALIGN(value) &&
		VARSIZE(value) >= header_size && VARSIZE(value) <= room;
}

/*
 * Like heap_deform_tuple(), but return false where that would read outside a
 * damaged tuple or pass on a pointer to memory.
 */
static bool
deform(HeapTuple tuple, TupleDesc desc, Datum *values, bool *isnull)
{
	HeapTupleHeader header = tuple->t_data;
	const char *start = (const char *) header;
	int			nstored = HeapTupleHeaderGetNatts(header);
	bool		has_nulls = HeapTupleHasNulls(tuple);
	Size		offset = header->t_hoff;

	if (nstored > desc->natts || offset > tuple->t_len || offset != MAXALIGN(offset) ||
		offset < SizeofHeapTupleHeader + (has_nulls ? BITMAPLEN(nstored) : 0))
		return false;

	for (int i = 0; i < nstored; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);

		values[i] = (Datum) 0;
		isnull[i] = has_nulls && att_isnull(i, header->t_bits);
		if (isnull[i])
			continue;

		if (offset >= tuple->t_len)
			return false;
		offset = att_align_pointer(offset, attr->attalign, attr->attlen, start + offset);
		if (offset >= tuple->t_len ||
			!(attr->attlen == -1 ? varlena_fits(start + offset, tuple->t_len - offset) :
			  attr->attlen > 0 && offset + attr->attlen <= tuple->t_len))
			return false;

		values[i] = fetchatt(attr, start + offset);
		offset = att_addlength_pointer(offset, attr->attlen, start + offset);
	}

	/* Columns that were added after the row was written. */
	for (int i = nstored; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);

		values[i] = getmissingattr(desc, i + 1, &isnull[i]);
		if (!isnull[i])
			values[i] = datumCopy(values[i], attr->attbyval, attr->attlen);
	}
	return true;
}

static void
set_unknown(OldRow *row, int i, const char *why)
{
	row->values[i] = (Datum) 0;
	row->isnull[i] = true;
	row->known[i] = false;
	row->why_unknown = why;
}

/* Why the WAL lacks a tuple that the change at lsn replaced. */
static const char *
why_no_image(XLogRecPtr lsn)
{
	if (heap_wal_scan_images_were_off(scan, lsn))
		return "full_page_writes was off, so the WAL has no image of the page";
	return "the WAL from the checkpoint before the change is no longer held";
}

static void
deform_or_fail(Relation relation, XLogRecPtr change_lsn, HeapTuple tuple,
			   Datum *values, bool *isnull)
{
	if (!deform(tuple, RelationGetDescr(relation), values, isnull))
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("row of table \"%s\" changed at %X/%X is damaged",
					   RelationGetRelationName(relation), LSN_FORMAT_ARGS(change_lsn)),
				errdetail("Its contents in the WAL do not fit the table's columns."));
}

static bool
is_toast_pointer(TupleDesc desc, int i, const Datum *values, const bool *isnull)
{
	return !isnull[i] && TupleDescAttr(desc, i)->attlen == -1 &&
		VARATT_IS_EXTERNAL(DatumGetPointer(values[i]));
}

/* For each column, whether the change kept a TOAST pointer of the old row. */
static bool *
find_left_alone(Relation relation, XLogRecPtr change_lsn, const OldRow *row)
{
	TupleDesc	desc = RelationGetDescr(relation);
	bool	   *left_alone = palloc0(desc->natts * sizeof(bool));
	HeapTupleData successor;
	Datum	   *values;
	bool	   *isnull;

	if (!page_history_successor(heap_wal_scan_space(scan), change_lsn, &successor))
		return left_alone;

	values = palloc(desc->natts * sizeof(Datum));
	isnull = palloc(desc->natts * sizeof(bool));
	deform_or_fail(relation, change_lsn, &successor, values, isnull);
	for (int i = 0; i < desc->natts; i++)
		left_alone[i] = is_toast_pointer(desc, i, values, isnull) &&
			is_toast_pointer(desc, i, row->values, row->isnull) &&
			datumIsEqual(values[i], row->values[i], false, -1);
	return left_alone;
}

/*
 * Put in place of each TOAST pointer the value that it stands for.  If values
 * are unknown for two causes, the one that would stop an undo is reported.
 */
static void
fetch_toasted(Relation relation, XLogRecPtr change_lsn, OldRow *row)
{
	TupleDesc	desc = RelationGetDescr(relation);
	PageHistory *history = NULL;
	const bool *left_alone = NULL;

	for (int i = 0; i < desc->natts; i++)
	{
		struct varlena *value = (struct varlena *) DatumGetPointer(row->values[i]);
		bool		is_stored = false;

		if (!is_toast_pointer(desc, i, row->values, row->isnull))
			continue;
		if (history == NULL)
		{
			history = heap_wal_scan_follow(scan, file_number(relation->rd_rel->reltoastrelid), InvalidOid);
			left_alone = find_left_alone(relation, change_lsn, row);
		}

		if (row->keep_pointers)
			value = old_toast_fetch_deleted(scan, history, value, change_lsn, &is_stored);
		else
			value = old_toast_fetch(scan, history, value, change_lsn, left_alone[i]);
		if (is_stored)
			continue;

		if (value != NULL)
			row->values[i] = PointerGetDatum(value);
		else if (!left_alone[i] || row->keep_pointers)
			set_unknown(row, i, why_no_image(change_lsn));
		else
			set_unknown(row, i, row->why_unknown != NULL ? row->why_unknown :
						"an update logs nothing of an out-of-line value that it leaves alone");
	}
}

/*
 * Find the tuple that a change replaced, reading no further back than needed.
 */
static bool
fetch_tuple(Relation relation, XLogRecPtr change_lsn, HeapTuple tuple)
{
	static Oid	latest_followed = InvalidOid;
	Oid			number = table_file_number(relation);

	if (scan == NULL)
		scan = heap_wal_scan_begin(forecast);

	/* A file that is followed stays so. */
	if (number != latest_followed)
		(void) heap_wal_scan_follow(scan, number, file_number(relation->rd_rel->reltoastrelid));
	latest_followed = number;

	do
	{
		heap_wal_scan_advance(scan, change_lsn);
		if (page_history_replaced(heap_wal_scan_space(scan), change_lsn, tuple))
			return true;
	} while (heap_wal_scan_begin_earlier(scan, SCAN_FROM_OLDEST));

	return false;
}

/*
 * Fill *row with the row that the UPDATE or DELETE at change_lsn replaced, in
 * the current memory context.  Dropped columns are null and known.
 *
 * This is for a range worker's change callback: the relation and the catalogs
 * have to be as of the change.  Changes may be asked about in any order.
 */
void
old_row_fetch(Relation relation, XLogRecPtr change_lsn, OldRow *row)
{
	TupleDesc	desc = RelationGetDescr(relation);
	HeapTupleData tuple;
	bool		found = fetch_tuple(relation, change_lsn, &tuple);

	if (found)
		deform_or_fail(relation, change_lsn, &tuple, row->values, row->isnull);

	row->why_unknown = NULL;
	for (int i = 0; i < desc->natts; i++)
	{
		row->known[i] = true;
		if (TupleDescAttr(desc, i)->attisdropped)
		{
			row->values[i] = (Datum) 0;
			row->isnull[i] = true;
		}
		else if (!found)
			set_unknown(row, i, why_no_image(change_lsn));
	}
	fetch_toasted(relation, change_lsn, row);
}
