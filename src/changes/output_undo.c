/*
 * output_undo.c
 *	  The output mode of undo(), flashback(), conflicts() and redo().
 *
 * output_undo.h has the format.  TRUNCATE and DDL can stand in an undo's way
 * whoever ran them, so they come from every transaction.  So do inserts and
 * updates, which can conflict with it.  For those, page images are read only for
 * an old key that the record does not have.
 *
 * An update that moves a row to another partition is decoded as a delete and
 * an insert.  Only the delete's WAL record says so, and decoding drops that
 * flag, so we queue a callback just ahead of the delete.  It runs even if the
 * delete is filtered out.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "changes/change_output.h"
#include "changes/output_undo.h"
#include "changes/row_writer.h"
#include "range/range_callback.h"

/* CachedTable.output_state */
typedef struct SentTable
{
	PackedShape *shape;
	bool		is_sent;
	bool		has_key;
	FmgrInfo   *hash_functions; /* of key columns; zeroed where there is none */
} SentTable;

/* The moves between partitions of the transaction that is being replayed. */
typedef struct Moves
{
	TransactionId xid;
	XLogRecPtr	announced;		/* a delete that has not come yet, or invalid */
	RelFileLocator announced_file;
	Oid			open_root;		/* a delete has come, but not its insert */
	int64		open_number;
	RelFileLocator stray_file;	/* the last one whose delete never came */
	List	   *stray_roots;	/* the tables of all such deletes */
} Moves;

static Moves moves;
static const char padding[MAXIMUM_ALIGNOF];

static Oid
partition_root(Oid relid)
{
	List	   *parents = historic_catalog_parents(relid, NULL);

	return parents == NIL ? relid : partition_root(linitial_oid(parents));
}

static inline bool
identifies_row(const Column *column)
{
	return column->in_key || column->in_deferrable_key;
}

static PackedShape *
pack_shape(const TableDesc *table, Relation relation)
{
	PackedShape *shape = palloc0(packed_shape_size(table->ncolumns));
	TableVersion root;

	shape->relid = table->relid;
	shape->file_number = table->file_number;
	namestrcpy(&shape->schema, table->schema_name);
	namestrcpy(&shape->name, table->table_name);
	if (relation->rd_rel->relispartition)
		shape->root = partition_root(table->relid);
	if (OidIsValid(shape->root) && historic_catalog_read(&root, shape->root, NULL))
	{
		namestrcpy(&shape->root_schema, NameStr(root.schema));
		namestrcpy(&shape->root_name, NameStr(root.name));
	}

	shape->ncolumns = table->ncolumns;
	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];
		PackedColumn *packed = &shape->columns[i];

		if (column->is_dropped)
			continue;
		namestrcpy(&packed->name, column->name);
		packed->type = column->type.oid;
		packed->typmod = column->typmod;
		packed->fingerprint = column->fingerprint;
		packed->length = column->type.length;
		packed->by_value = column->type.by_value;
		packed->in_key = identifies_row(column);
	}
	shape->id = hash_bytes_extended((unsigned char *) shape, packed_shape_size(table->ncolumns), 0);
	return shape;
}

/* What we keep for the table, until its definition changes. */
static SentTable *
describe_table(const DecodedChange *decoded)
{
	CachedTable *cached = decoded->table;
	const TableDesc *table = cached->desc;
	SentTable  *sent = cached->output_state;
	Size		size = packed_shape_size(table->ncolumns);

	if (sent != NULL)
		return sent;

	sent = cached->output_state = MemoryContextAllocZero(cached->context, sizeof(SentTable));
	sent->shape = memcpy(MemoryContextAlloc(cached->context, size), pack_shape(table, decoded->relation), size);
	sent->hash_functions = MemoryContextAllocZero(cached->context, table->ncolumns * sizeof(FmgrInfo));
	for (int i = 0; i < table->ncolumns; i++)
	{
		Oid			function;

		if (!identifies_row(&table->columns[i]))
			continue;
		sent->has_key = true;
		function = lookup_type_cache(table->columns[i].type.oid,
									 TYPECACHE_HASH_EXTENDED_PROC)->hash_extended_proc;
		if (OidIsValid(function))
			fmgr_info_cxt(function, &sent->hash_functions[i], cached->context);
	}
	return sent;
}

/*
 * Hash a version's key, or return 0 if that is not known.  Keys that the type
 * calls equal hash alike, provided that it has a hash function.
 */
static uint64
key_hash(const SentTable *sent, RowChange *row, const RowVersion *version)
{
	uint64		hash = row->table->relid;

	if (!sent->has_key || !version->exists)
		return 0;

	for (int i = 0; i < row->table->ncolumns; i++)
	{
		Column	   *column = &row->table->columns[i];
		Oid			collation;
		ValueText	text;

		if (!identifies_row(column))
			continue;
		if (!version->known[i] || version->isnull[i])
			return 0;

		collation = TupleDescAttr(RelationGetDescr(row->relation), i)->attcollation;
		if (OidIsValid(sent->hash_functions[i].fn_oid))
			hash = DatumGetUInt64(FunctionCall2Coll(&sent->hash_functions[i], collation,
													version->values[i], UInt64GetDatum(hash)));
		else
		{
			text = value_text(&column->type, version->values[i]);
			hash = hash_bytes_extended((const unsigned char *) text.data, text.length, hash);
		}
	}
	return hash;
}

static uint64
address_hash(const TableDesc *table, const ItemPointerData *tid)
{
	if (!ItemPointerIsValid(tid))
		return 0;
	return hash_bytes_extended((const unsigned char *) tid, sizeof(ItemPointerData), table->file_number);
}

static void
pack_value(StringInfo out, const ValueType *type, Datum value)
{
	struct varlena *pointer;

	if (type->by_value)
	{
		append_bytes(out, &value, sizeof(Datum));
		return;
	}

	pointer = (struct varlena *) DatumGetPointer(value);
	if (type->length == -1 && VARATT_IS_EXTERNAL(pointer))
		pointer = detoast_external_attr(pointer);
	if (type->length != -1 || !VARATT_IS_SHORT(pointer))
		append_bytes(out, padding, MAXALIGN(out->len) - out->len);
	append_bytes(out, pointer, type->length == -1 ? VARSIZE_ANY(pointer) : type->length);
}

/*
 * Append a change with the values of the two versions, of which "to" may be
 * NULL.  Unless whole_rows is set, an update has only its key and the columns
 * that it changed.
 */
static void
pack_change(StringInfo out, SentTable *sent, PackedChange *header, const RowChange *row,
			const RowVersion *from, const RowVersion *to, bool whole_rows)
{
	const TableDesc *table = row->table;
	int			start = out->len;

	if (!sent->is_sent)
		header->flags |= PACKED_HAS_SHAPE;
	append_bytes(out, header, offsetof(PackedChange, columns));
	make_room(out, table->ncolumns);
	out->len += table->ncolumns;

	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];
		uint8		flags = row->unchanged[i] ? PACKED_UNCHANGED : 0;

		if (from->known[i] && (whole_rows || !row->unchanged[i] || column->in_key))
		{
			flags |= PACKED_HAS_FROM | (from->isnull[i] ? PACKED_FROM_NULL : 0);
			if (!from->isnull[i])
				pack_value(out, &column->type, from->values[i]);
		}
		if (to != NULL && to->known[i] && !row->unchanged[i])
		{
			flags |= PACKED_HAS_TO | (to->isnull[i] ? PACKED_TO_NULL : 0);
			if (!to->isnull[i])
				pack_value(out, &column->type, to->values[i]);
		}
		((PackedChange *) (out->data + start))->columns[i] = flags;
	}
	((PackedChange *) (out->data + start))->size = out->len - start;

	if (!sent->is_sent)
	{
		append_bytes(out, padding, MAXALIGN(out->len) - out->len);
		append_bytes(out, sent->shape, packed_shape_size(table->ncolumns));
		sent->is_sent = true;
	}
}

/* Are all the values known that the change replaced or wrote? */
static bool
is_complete(const RowChange *row)
{
	bool		knows_any = false;
	bool		knows_all = true;

	for (int i = 0; i < row->table->ncolumns; i++)
	{
		bool		known = (!row->before.exists || row->before.known[i]) &&
		(!row->after.exists || row->after.known[i]);

		if (!column_is_insertable(&row->table->columns[i]))
			continue;
		if (!known && !row->unchanged[i])
			return false;
		knows_any |= known;
		knows_all &= known;
	}

	/* The row must be found by something. */
	return knows_any || knows_all;
}

static void
enter_transaction(TransactionId xid)
{
	if (moves.xid == xid)
		return;
	list_free(moves.stray_roots);
	moves = (Moves) {.xid = xid};
}

/* If the announced delete has not come, its partition is not chosen. */
static void
note_stray_move(void)
{
	RelFileLocator file = moves.announced_file;
	TableVersion table;
	Oid			relid;

	if (XLogRecPtrIsInvalid(moves.announced))
		return;
	moves.announced = InvalidXLogRecPtr;
	if (memcmp(&file, &moves.stray_file, sizeof(file)) == 0)
		return;

	moves.stray_file = file;
	relid = historic_catalog_read_file(&table, locator_tablespace(file), locator_number(file));
	if (OidIsValid(relid))
	{
		Oid			root = partition_root(relid);
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		moves.stray_roots = list_append_unique_oid(moves.stray_roots, root);
		MemoryContextSwitchTo(caller);
	}
}

/* The flags that say what part a change plays in a move between partitions. */
static uint16
move_flags(const DecodedChange *decoded, Oid root)
{
	const TriggerDesc *triggers = decoded->relation->trigdesc;
	const ChangeRow *header = decoded->header;

	enter_transaction(header->xid);
	if (header->op == OP_DELETE && header->lsn == moves.announced)
	{
		moves.announced = InvalidXLogRecPtr;
		moves.open_root = root;
		moves.open_number = header->number;
		return PACKED_MOVE_OUT;
	}
	if (header->op != OP_INSERT)
		return 0;

	/* Only a trigger's changes can come between the two halves. */
	if (moves.open_root == root &&
		(header->number == moves.open_number + 1 ||
		 (triggers != NULL && triggers->trig_insert_before_row)))
	{
		moves.open_root = InvalidOid;
		return PACKED_MOVE_IN;
	}
	note_stray_move();
	return list_member_oid(moves.stray_roots, root) ? PACKED_STRAY_MOVE : 0;
}

static void
write_chosen(const DecodedChange *decoded)
{
	const UndoOutputOptions *options = (UndoOutputOptions *) decoded->query->mode_arguments->data;
	SentTable  *sent = describe_table(decoded);
	RowChange  *row = decoded->table->row;
	const RowVersion *from = options->is_redo ? &row->before : &row->after;
	const RowVersion *to = options->is_redo ? &row->after : &row->before;
	PackedChange packed = {
		.kind = PACKED_CHOSEN,
		.shape = sent->shape->id,
		.lsn = decoded->header->lsn,
		.xid = decoded->header->xid
	};
	RowWriter	writer;

	row_change_load(row, decoded->relation, decoded->change);
	row_change_complete(row);
	packed.dml_kind = !from->exists ? DML_INSERT : !to->exists ? DML_DELETE : DML_UPDATE;
	packed.from_hash = key_hash(sent, row, from);
	packed.to_hash = key_hash(sent, row, to);
	if ((from->exists ? packed.from_hash : packed.to_hash) != 0)
		packed.flags |= PACKED_BY_KEY;
	if (from->exists && packed.from_hash != packed.to_hash)
		packed.flags |= PACKED_TAKES_KEY;
	if (!is_complete(row))
		packed.flags |= PACKED_INCOMPLETE;
	if (OidIsValid(sent->shape->root))
		packed.flags |= move_flags(decoded, sent->shape->root);

	/* A redo runs on another server, where addresses mean nothing. */
	if (!options->is_redo && (from->exists || !row->table->has_key || !(packed.flags & PACKED_BY_KEY)))
	{
		RowPlaces	places = row_change_places(decoded->change);

		packed.xmin = from->exists ? places.xid : InvalidTransactionId;
		packed.tid = places.new_tid;
		packed.old_tid = places.old_tid;
		if (!(packed.flags & PACKED_BY_KEY))
		{
			packed.from_hash = address_hash(row->table, &places.new_tid);
			packed.to_hash = address_hash(row->table, &places.old_tid);
		}
	}

	row_writer_begin(&writer, decoded->query, decoded->header, NULL, NULL);
	pack_change(writer.out, sent, &packed, row, from, to,
				options->whole_rows || !row->table->has_key || !(packed.flags & PACKED_BY_KEY));
	row_writer_json(&writer, CHANGE_OLD_ROW, decoded->table->layout, &row->before);
	row_writer_json(&writer, CHANGE_NEW_ROW, decoded->table->layout, &row->after);
	if (packed.flags & PACKED_INCOMPLETE)
		row_writer_text(&writer, CHANGE_NOTE, row_change_note(row));
	row_writer_end(&writer);
}

/*
 * The new row goes in "from".  If it has a key, from_hash is the hash of that;
 * otherwise to_hash says which version it replaced.
 */
static void
write_staying(const DecodedChange *decoded)
{
	const UndoOutputOptions *options = (UndoOutputOptions *) decoded->query->mode_arguments->data;
	RowChange  *row = decoded->table->row;
	PackedChange packed = {.kind = PACKED_STAYING, .lsn = decoded->header->lsn, .xid = decoded->header->xid};
	SentTable  *sent;
	RowWriter	writer;

	if (options->is_redo)
		return;

	sent = describe_table(decoded);
	row_change_load(row, decoded->relation, decoded->change);
	packed.shape = sent->shape->id;
	packed.from_hash = key_hash(sent, row, &row->after);
	if (packed.from_hash != 0)
	{
		uint64		old_hash;

		if (!row->table->logs_key)
			row_change_complete(row);
		old_hash = key_hash(sent, row, &row->before);
		packed.flags |= PACKED_BY_KEY;
		if (!row->before.exists || (old_hash != 0 && old_hash != packed.from_hash))
			packed.flags |= PACKED_TAKES_KEY;
	}
	else if (row->before.exists)
	{
		RowPlaces	places = row_change_places(decoded->change);

		packed.to_hash = address_hash(row->table, &places.old_tid);
	}
	else
		return;

	row_writer_begin(&writer, decoded->query, decoded->header, NULL, NULL);
	pack_change(writer.out, sent, &packed, row, &row->after, NULL, false);
	row_writer_end(&writer);
}

static void
announce_move(ReorderBufferTXN *transaction, XLogRecPtr lsn, const void *file, Size size)
{
	enter_transaction(transaction->xid);
	note_stray_move();
	moves.announced = lsn;
	memcpy(&moves.announced_file, file, size);
}

static void
see_record(XLogReaderState *record)
{
	RelFileLocator file;

	if (XLogRecGetRmid(record) != RM_HEAP_ID ||
		(XLogRecGetInfo(record) & XLOG_HEAP_OPMASK) != XLOG_HEAP_DELETE ||
		(((xl_heap_delete *) XLogRecGetData(record))->flags & XLH_DELETE_IS_PARTITION_MOVE) == 0)
		return;

	XLogRecGetBlockTag(record, 0, &file, NULL, NULL);
	if (locator_database(file) == MyDatabaseId)
		range_callback_queue(XLogRecGetXid(record), record->ReadRecPtr, announce_move, &file, sizeof(file));
}

/* An undo makes no promise about unlogged rows, dropped or not. */
static bool
wants_ddl(const DdlEvent *event)
{
	return event->kind != DDL_DROPPED || event->table.is_logged;
}

const ChangeOutput change_output_undo = {
	.write_change = write_chosen,
	.write_other_change = write_staying,
	.other_ops = OP_BIT(OP_INSERT) | OP_BIT(OP_UPDATE),
	.wants_all_events = true,
	.wants_ddl = wants_ddl,
	.see_any_record = see_record
};
