/*
 * output_as_of.c
 *	  The output mode of as_of().
 *
 * For each change, a row gives the addresses of the tuples that it placed, and
 * the tuple that it replaced.  That tuple can point to TOAST values which no
 * change of the range has deleted.  Decoding passes no address on, so addresses
 * are taken from the records as they go by, and are looked up by LSN when their
 * transaction commits.
 *
 * DDL is reported only for the table and its descendants, and a row of kind
 * DDL_ALTERED means that a table became or ceased to be a descendant.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "changes/change_output.h"
#include "changes/output_as_of.h"
#include "changes/row_writer.h"
#include "oldrow/old_row.h"
#include "oldrow/spill_radix.h"
#include "wal/heap_record.h"
#include "wal/wal_record.h"

/* What the variable columns of a ChangeRow hold in this mode. */
#define FIELD_PLACED CHANGE_NEW_ROW /* ItemPointerData[] */
#define FIELD_REPLACED CHANGE_OLD_ROW	/* ItemPointerData, then the tuple */
#define FIELD_UNKNOWN CHANGE_UNDO_SQL	/* AttrNumber[] */

/* The addresses in one record.  Only nplaced elements are stored. */
typedef struct RecordAddresses
{
	uint16		nplaced;
	ItemPointerData replaced;
	ItemPointerData placed[MaxHeapTuplesPerPage];
} RecordAddresses;

#define ADDRESSES_SIZE(nplaced) (offsetof(RecordAddresses, placed) + (nplaced) * sizeof(ItemPointerData))

static Oid	root;
static SpillArea *spill;
static SpillRadix addresses_by_lsn = EMPTY_SPILL_RADIX;

/* Makes the query one in this mode, for a table and its descendants. */
void
output_as_of_choose(ChangeQuery *query, Oid relid)
{
	query->mode = CHANGE_MODE_AS_OF;
	query->tables = table_filter_for_relations(list_make1_oid(relid));
	query->mode_arguments = makeStringInfo();
	pq_sendint32(query->mode_arguments, relid);
}

static void
begin(const ChangeQuery *query)
{
	root = pq_getmsgint(query->mode_arguments, sizeof(Oid));
	spill = spill_area_create((Size) work_mem * 1024);
}

/* No two records that name a block start this close to each other. */
static inline uint64
record_index(XLogRecPtr lsn)
{
	return (lsn - range_restart_lsn()) / (SizeOfXLogRecord + sizeof(RelFileLocator));
}

static void
set_address(ItemPointer address, XLogReaderState *record, uint8 block_id, OffsetNumber offset)
{
	BlockNumber block;

	XLogRecGetBlockTag(record, block_id, NULL, NULL, &block);
	ItemPointerSet(address, block, offset);
}

static void
see_record(XLogReaderState *record)
{
	PlacedTuple placed[MaxHeapTuplesPerPage];
	ReplacedTuple replaced;
	RecordAddresses addresses;

	if (!wal_changes_rows(record))
		return;

	addresses.nplaced = heap_record_places(record, placed);
	for (int i = 0; i < addresses.nplaced; i++)
		set_address(&addresses.placed[i], record, 0, placed[i].offset);
	ItemPointerSetInvalid(&addresses.replaced);
	if (heap_record_replaces(record, &replaced))
		set_address(&addresses.replaced, record, replaced.block_id, replaced.offset);

	spill_radix_set(spill, &addresses_by_lsn, record_index(record->ReadRecPtr),
					spill_area_append(spill, &addresses, ADDRESSES_SIZE(addresses.nplaced)));
}

static void
find_addresses(XLogRecPtr lsn, RecordAddresses *addresses)
{
	SpillAddress stored = spill_radix_get(spill, addresses_by_lsn, record_index(lsn));

	if (stored == 0)
		elog(ERROR, "no heap record was seen at %X/%X", LSN_FORMAT_ARGS(lsn));
	spill_area_read(spill, stored, addresses, ADDRESSES_SIZE(0));
	spill_area_read(spill, stored, addresses, ADDRESSES_SIZE(addresses->nplaced));
}

/* The row that the change replaced: from its record if that has all of it. */
static OldRow
get_old_row(const DecodedChange *decoded)
{
	TupleDesc	desc = RelationGetDescr(decoded->relation);
	HeapTuple	logged = change_old_tuple(decoded->change);
	OldRow		row = {.keep_pointers = true};

	row.values = palloc(desc->natts * sizeof(Datum));
	row.isnull = palloc(desc->natts * sizeof(bool));
	row.known = palloc(desc->natts * sizeof(bool));
	if (logged != NULL && decoded->table->desc->logs_old_row)
		heap_deform_tuple(logged, desc, row.values, row.isnull);
	else
		old_row_fetch(decoded->relation, decoded->change->lsn, &row);
	return row;
}

static void
write_replaced(RowWriter *writer, const DecodedChange *decoded, const ItemPointerData *address)
{
	TupleDesc	desc = RelationGetDescr(decoded->relation);
	OldRow		row = get_old_row(decoded);
	HeapTuple	tuple = heap_form_tuple(desc, row.values, row.isnull);

	row_writer_begin_field(writer, FIELD_REPLACED);
	append_bytes(writer->out, address, sizeof(ItemPointerData));
	append_bytes(writer->out, tuple->t_data, tuple->t_len);
	row_writer_end_field(writer);
	if (row.why_unknown == NULL)
		return;

	row_writer_begin_field(writer, FIELD_UNKNOWN);
	for (int i = 0; i < desc->natts; i++)
	{
		AttrNumber	column = i + 1;

		if (!row.known[i])
			append_bytes(writer->out, &column, sizeof(column));
	}
	row_writer_end_field(writer);
	row_writer_text(writer, CHANGE_NOTE, row.why_unknown);
}

static void
write_change(const DecodedChange *decoded)
{
	static XLogRecPtr previous_lsn = InvalidXLogRecPtr;
	RecordAddresses addresses;
	RowWriter	writer;

	/* A record can insert many rows.  The first stands for them all. */
	if (decoded->change->lsn == previous_lsn)
		return;
	previous_lsn = decoded->change->lsn;
	find_addresses(decoded->change->lsn, &addresses);

	row_writer_begin(&writer, decoded->query, decoded->header, NULL, NULL);
	row_writer_begin_field(&writer, FIELD_PLACED);
	append_bytes(writer.out, addresses.placed, addresses.nplaced * sizeof(ItemPointerData));
	row_writer_end_field(&writer);
	if (ItemPointerIsValid(&addresses.replaced))
		write_replaced(&writer, decoded, &addresses.replaced);
	row_writer_end(&writer);
}

/* Is it the table or one of its descendants, as the snapshot shows it? */
static bool
is_under_root(Oid relid, Snapshot snapshot)
{
	ListCell   *cell;

	check_stack_depth();
	if (relid == root)
		return true;
	foreach(cell, historic_catalog_parents(relid, snapshot))
	{
		if (is_under_root(lfirst_oid(cell), snapshot))
			return true;
	}
	return false;
}

static bool
wants_ddl(const DdlEvent *event)
{
	bool		before = is_under_root(event->relid, event->before);
	bool		after = is_under_root(event->relid, NULL);

	return event->kind == DDL_ALTERED ? before != after : before || after;
}

const ChangeOutput change_output_as_of = {
	.begin = begin,
	.see_record = see_record,
	.write_change = write_change,
	.wants_ddl = wants_ddl
};

/*
 * In the caller, takes apart the row for an insert, update or delete.  The
 * result points into the row and into the current memory context.
 */
void
output_as_of_read(const ChangeRow *row, TupleChange *change)
{
	const text *placed = change_row_field(row, FIELD_PLACED);
	const text *replaced = change_row_field(row, FIELD_REPLACED);
	const text *unknown = change_row_field(row, FIELD_UNKNOWN);

	memset(change, 0, sizeof(TupleChange));
	change->placed = (const ItemPointerData *) VARDATA(placed);
	change->nplaced = (VARSIZE(placed) - VARHDRSZ) / sizeof(ItemPointerData);
	if (replaced != NULL)
	{
		HeapTuple	tuple = palloc(sizeof(HeapTupleData));

		tuple->t_len = VARSIZE(replaced) - VARHDRSZ - sizeof(ItemPointerData);
		tuple->t_self = *(const ItemPointerData *) VARDATA(replaced);
		tuple->t_tableOid = row->relid;
		tuple->t_data = memcpy(palloc(tuple->t_len), VARDATA(replaced) + sizeof(ItemPointerData), tuple->t_len);
		change->replaced = tuple;
	}
	if (unknown != NULL)
	{
		change->unknown = (const AttrNumber *) VARDATA(unknown);
		change->nunknown = (VARSIZE(unknown) - VARHDRSZ) / sizeof(AttrNumber);
		change->why_unknown = text_to_cstring(change_row_field(row, CHANGE_NOTE));
	}
}
