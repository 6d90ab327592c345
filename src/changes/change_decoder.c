/*
 * change_decoder.c
 *	  The worker's side of changes(), change_log, undo() and flashback().
 *
 * These decoding callbacks turn each change into a ChangeRow, written straight
 * into the buffer that goes to the caller, with only the columns that the
 * query asks for.  A row must come out the same whatever else the query asks
 * for or leaves out, and whichever worker makes it: so changes are numbered
 * before they are filtered.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/append.h"
#include "base/compat.h"
#include "changes/change_filter.h"
#include "changes/table_cache.h"
#include "changes/table_ddl.h"
#include "deparse/dml_serialize.h"
#include "range/range_worker.h"
#include "wal/wal_record.h"

PGDLLEXPORT void slotctl_produce_changes(StringInfo arguments);

/* A row that is being written. */
typedef struct RowWriter
{
	StringInfo	out;
	int			start;			/* offset of the ChangeRow in the buffer */
	int			field;			/* offset of the varlena being written */
} RowWriter;

static ChangeQuery query;
static LogicalDecodingContext *decoding;
static bool can_skip;
static MemoryContext change_context;	/* reset after each change */

/* The transaction being replayed: the start of each of its rows. */
static ChangeRow current;
static bool transaction_wanted;

static inline bool
wants_column(ChangeColumn column)
{
	return (query.columns & COLUMN_BIT(column)) != 0;
}

static inline bool
wants_op(ChangeOp op)
{
	if (query.for_undo && (op == OP_TRUNCATE || op == OP_DDL))
		return true;
	return transaction_wanted && (query.ops & OP_BIT(op)) != 0;
}

/* Start a column; its content is then appended to writer->out. */
static void
begin_field(RowWriter *writer, ChangeColumn column)
{
	StringInfo	out = writer->out;

	make_room(out, 2 * VARHDRSZ);
	memset(out->data + out->len, 0, VARHDRSZ);
	writer->field = INTALIGN(out->len);
	out->len = writer->field + VARHDRSZ;
	change_row_offset((ChangeRow *) (out->data + writer->start), column) =
		writer->field - writer->start;
}

static inline void
end_field(RowWriter *writer)
{
	SET_VARSIZE(writer->out->data + writer->field, writer->out->len - writer->field);
}

static void
write_text(RowWriter *writer, ChangeColumn column, const char *value)
{
	if (value == NULL || !wants_column(column))
		return;

	begin_field(writer, column);
	append_bytes(writer->out, value, strlen(value));
	end_field(writer);
}

static void
write_json(RowWriter *writer, ChangeColumn column, const JsonLayout *layout,
		   const RowVersion *version)
{
	if (!version->exists || !wants_column(column))
		return;

	begin_field(writer, column);
	row_json_write(writer->out, layout, version->values, version->isnull, version->known);
	end_field(writer);
}

static void
write_statement(RowWriter *writer, ChangeColumn column, const DmlStatement *statement)
{
	if (statement == NULL)
		return;

	begin_field(writer, column);
	if (query.for_undo)
		dml_serialize(writer->out, statement);
	else
		dml_deparse(writer->out, statement, NULL);
	end_field(writer);
}

/* Start a row with the columns that every row has. */
static void
begin_row(RowWriter *writer, ChangeOp op, XLogRecPtr lsn, Oid relid,
		  const char *schema_name, const char *table_name)
{
	writer->out = range_begin_row();
	writer->start = writer->out->len;
	Assert(writer->start == MAXALIGN(writer->start));

	current.op = op;
	current.lsn = lsn;
	current.relid = relid;
	append_bytes(writer->out, &current, sizeof(current));
	write_text(writer, CHANGE_SCHEMA_NAME, schema_name);
	write_text(writer, CHANGE_TABLE_NAME, table_name);
}

static void
send_row_change(ChangeOp op, CachedTable *table, Relation relation, ReorderBufferChange *change)
{
	RowChange  *row = table->row;
	DmlStatement *redo = NULL;
	DmlStatement *undo = NULL;
	RowWriter	writer;

	if (query.columns >= COLUMN_BIT(CHANGE_OLD_ROW))
		row_change_load(row, relation, change);
	if (wants_column(CHANGE_REDO_SQL))
		redo = row_change_redo(row);
	if (wants_column(CHANGE_UNDO_SQL))
		undo = row_change_undo(row);
	if (query.for_undo && undo != NULL && op != OP_DELETE && !table->desc->has_key)
		row_address_find(&undo->address, change);
	if (wants_column(CHANGE_OLD_ROW) || wants_column(CHANGE_NOTE))
		row_change_complete(row);
	else if (wants_column(CHANGE_NEW_ROW))
		row_change_complete_new(row);

	current.new_key = query.for_undo && query.nxids >= 0 && op == OP_UPDATE ?
		row_change_key_hash(row) : 0;
	current.file_number = table->desc->file_number;
	begin_row(&writer, op, change->lsn, table->relid,
			  table->desc->schema_name, table->desc->table_name);
	write_json(&writer, CHANGE_OLD_ROW, table->layout, &row->before);
	write_json(&writer, CHANGE_NEW_ROW, table->layout, &row->after);
	write_statement(&writer, CHANGE_REDO_SQL, redo);
	write_statement(&writer, CHANGE_UNDO_SQL, undo);
	if (wants_column(CHANGE_NOTE) && !(query.for_undo && undo != NULL))
		write_text(&writer, CHANGE_NOTE, row_change_note(row));
	range_end_row();
}

/* Tell an undo that a transaction which stays gave a row a key. */
static void
send_taken_key(ChangeOp op, CachedTable *table, Relation relation, ReorderBufferChange *change)
{
	RowWriter	writer;

	row_change_load(table->row, relation, change);
	if (!row_change_takes_key(table->row))
		return;

	current.new_key = row_change_key_hash(table->row);
	begin_row(&writer, op, change->lsn, table->relid, NULL, NULL);
	range_end_row();
}

/*
 * Tables that refer to each other must be truncated together, so the redo of
 * one of several cascades.  That reaches no table that the original did not.
 */
static void
send_truncate(const TableDesc *table, Relation relation, bool with_others,
			  ReorderBufferChange *change)
{
	bool		is_partitioned = relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	RowWriter	writer;

	begin_row(&writer, OP_TRUNCATE, change->lsn, table->relid,
			  table->schema_name, table->table_name);
	write_text(&writer, CHANGE_REDO_SQL,
			   psprintf("TRUNCATE %s%s%s%s;", is_partitioned ? "" : "ONLY ", table->sql_name,
						change->data.truncate.restart_seqs ? " RESTART IDENTITY" : "",
						with_others && (is_partitioned || relation->rd_rel->relhastriggers) ?
						" CASCADE" : ""));
	write_text(&writer, CHANGE_NOTE, "TRUNCATE logs no old rows");
	range_end_row();
}

static void
on_ddl(const DdlEvent *event)
{
	const char *schema_name = NameStr(event->table.schema);
	const char *table_name = NameStr(event->table.name);
	RowWriter	writer;

	current.number++;
	if (query.tables != NULL)
	{
		bool		before = table_filter_includes(query.tables, event->relid, event->before);

		if (!table_filter_includes(query.tables, event->relid, NULL) && !before)
			return;
	}
	if (!wants_op(OP_DDL) || !change_query_has_name(&query, schema_name, table_name))
		return;

	/* An undo makes no promise about unlogged rows, dropped or not. */
	if (query.for_undo && event->kind == DDL_DROPPED && !event->table.is_logged)
		return;

	current.ddl_kind = event->kind;
	begin_row(&writer, OP_DDL, event->lsn, event->relid, schema_name, table_name);
	write_text(&writer, CHANGE_NOTE, event->description);
	range_end_row();
}

static void
on_begin(LogicalDecodingContext *context, ReorderBufferTXN *transaction)
{
	current.commit_lsn = transaction->final_lsn;
	current.commit_time = wal_commit_time(context->reader);
	current.xid = transaction->xid;
	current.number = 0;
	transaction_wanted = current.commit_time >= query.earliest &&
		current.commit_time <= query.latest &&
		change_query_has_xid(&query, current.xid);
	table_ddl_begin();
}

static void
on_change(LogicalDecodingContext *context, ReorderBufferTXN *transaction,
		  Relation relation, ReorderBufferChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(change_context);
	ChangeOp	op = change->action == REORDER_BUFFER_CHANGE_INSERT ? OP_INSERT :
	change->action == REORDER_BUFFER_CHANGE_UPDATE ? OP_UPDATE : OP_DELETE;
	CachedTable *table;

	table_ddl_report(on_ddl, change);
	current.number++;
	table = table_cache_get(relation);
	if (table->is_wanted && wants_op(op))
		send_row_change(op, table, relation, change);
	else if (table->is_wanted && query.for_undo)
		send_taken_key(op, table, relation, change);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(change_context);
}

static void
on_truncate(LogicalDecodingContext *context, ReorderBufferTXN *transaction,
			int nrelations, Relation relations[], ReorderBufferChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(change_context);

	table_ddl_report(on_ddl, change);
	for (int i = 0; i < nrelations; i++)
	{
		CachedTable *table = table_cache_get(relations[i]);

		current.number++;
		if (table->is_wanted && wants_op(OP_TRUNCATE))
			send_truncate(table->desc, relations[i], nrelations > 1, change);
	}

	MemoryContextSwitchTo(caller);
	MemoryContextReset(change_context);
}

static void
on_message(LogicalDecodingContext *context, ReorderBufferTXN *transaction, XLogRecPtr lsn,
		   bool transactional, const char *prefix, Size size, const char *message)
{
	if (!transactional)
		return;
	current.number += change_filter_count(lsn, message);
	table_ddl_see_message(lsn, prefix, size, message);
}

static void
on_commit(LogicalDecodingContext *context, ReorderBufferTXN *transaction, XLogRecPtr lsn)
{
	MemoryContext caller = MemoryContextSwitchTo(change_context);

	table_ddl_report(on_ddl, NULL);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(change_context);
}

static RecordVerdict
see_record(XLogReaderState *record, void *argument)
{
	if (can_skip && change_filter_record(record))
		return RECORD_SKIP;
	table_ddl_see_record(decoding->reorder, record);
	return RECORD_DECODE;
}

/* The RangeProducer that answers a ChangeQuery. */
void
slotctl_produce_changes(StringInfo arguments)
{
	static const OutputPluginCallbacks callbacks = {
		.begin_cb = on_begin,
		.change_cb = on_change,
		.truncate_cb = on_truncate,
		.message_cb = on_message,
		.commit_cb = on_commit
	};

	change_query_unpack(&query, arguments);
	change_context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl change",
										   ALLOCSET_DEFAULT_SIZES);

	/* Of the caller's settings, only the time zone is used, and only in JSON. */
	table_cache_init(&query, session_timezone);
	fix_writing_settings();

	decoding = range_use_callbacks(&callbacks);
	can_skip = change_filter_init(&query, decoding);
	(void) range_decode(see_record, NULL);

	if (query.tables != NULL)
		table_filter_report(query.tables);
}
