/*
 * change_decoder.c
 *	  The worker's side of changes(), change_log, undo() and flashback().
 *
 * These decoding callbacks number and filter the changes, and pass them to the
 * query's output mode.  A row must come out the same whatever else the query
 * asks for or leaves out, and whichever worker makes it, so changes are
 * numbered before they are filtered.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "changes/change_filter.h"
#include "changes/change_output.h"
#include "changes/row_writer.h"
#include "wal/wal_record.h"

PGDLLEXPORT void slotctl_produce_changes(StringInfo arguments);

static const ChangeOutput *const outputs[] = {
	[CHANGE_MODE_AS_OF] = &change_output_as_of,
	[CHANGE_MODE_COLUMNS] = &change_output_columns,
	[CHANGE_MODE_UNDO] = &change_output_undo
};

static ChangeQuery query;
static const ChangeOutput *output;
static bool can_skip;
static MemoryContext change_context;	/* reset after each change */

/* The transaction being replayed: the fixed part of its next row. */
static ChangeRow current;
static bool transaction_wanted;

static inline bool
wants_op(ChangeOp op)
{
	if (output->wants_all_events && (op == OP_TRUNCATE || op == OP_DDL))
		return true;
	return transaction_wanted && (query.ops & OP_BIT(op)) != 0;
}

/* The fixed part of a row about the change in hand. */
static inline const ChangeRow *
row_header(ChangeOp op, XLogRecPtr lsn, Oid relid, Oid file_number)
{
	current.op = op;
	current.lsn = lsn;
	current.relid = relid;
	current.file_number = file_number;
	return &current;
}

/*
 * Tables that refer to each other must be truncated together, so the redo of
 * one of several cascades.  That reaches no table that the original did not.
 */
static void
send_truncate(const CachedTable *cached, Relation relation, bool with_others,
			  ReorderBufferChange *change)
{
	const TableDesc *table = cached->desc;
	bool		is_partitioned = relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	RowWriter	writer;

	row_writer_begin(&writer, &query, row_header(OP_TRUNCATE, change->lsn, table->relid, InvalidOid),
					 table->schema_name, table->table_name);
	row_writer_text(&writer, CHANGE_REDO_SQL,
					psprintf("TRUNCATE %s%s%s%s;", is_partitioned ? "" : "ONLY ", table->sql_name,
							 change->data.truncate.restart_seqs ? " RESTART IDENTITY" : "",
							 with_others && (is_partitioned || relation->rd_rel->relhastriggers) ?
							 " CASCADE" : ""));
	row_writer_text(&writer, CHANGE_NOTE, "TRUNCATE logs no old rows");
	row_writer_text(&writer, CHANGE_ROOT_TABLE, cached->root_name);
	row_writer_end(&writer);
}

static void
on_ddl(const DdlEvent *event)
{
	const char *schema_name = NameStr(event->table.schema);
	const char *table_name = NameStr(event->table.name);
	const char *root_name = NULL;
	RowWriter	writer;

	current.number++;
	if (query.tables != NULL)
	{
		bool		before = table_filter_see_change(query.tables, event->relid, event->before);

		if (!table_filter_see_change(query.tables, event->relid, NULL) && !before)
			return;
	}
	if (!wants_op(OP_DDL) || !change_query_has_name(&query, schema_name, table_name))
		return;
	if (change_query_needs_root(&query))
		root_name = historic_catalog_root(event->relid, event->kind == DDL_DROPPED ? event->before : NULL);
	if (!change_query_has_root(&query, root_name))
		return;
	if (output->wants_ddl != NULL && !output->wants_ddl(event))
		return;

	current.ddl_kind = event->kind;
	row_writer_begin(&writer, &query, row_header(OP_DDL, event->lsn, event->relid, InvalidOid),
					 schema_name, table_name);
	row_writer_text(&writer, CHANGE_NOTE, event->description);
	row_writer_text(&writer, CHANGE_ROOT_TABLE, root_name);
	row_writer_end(&writer);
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
	if (table->is_wanted)
	{
		DecodedChange decoded = {
			.query = &query,
			.header = row_header(op, change->lsn, table->relid, table->desc->file_number),
			.table = table,
			.relation = relation,
			.change = change
		};

		if (wants_op(op))
			output->write_change(&decoded);
		else if (!transaction_wanted && (output->other_ops & OP_BIT(op)) != 0)
			output->write_other_change(&decoded);
	}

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
			send_truncate(table, relations[i], nrelations > 1, change);
	}

	MemoryContextSwitchTo(caller);
	MemoryContextReset(change_context);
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
see_record(XLogReaderState *record, TransactionId top, void *argument)
{
	bool		skip = can_skip && change_filter_record(record, top);

	if (output->see_any_record != NULL)
		output->see_any_record(record);
	if (skip)
		return RECORD_SKIP;
	table_ddl_see_record(record);
	if (output->see_record != NULL)
		output->see_record(record);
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
		.commit_cb = on_commit
	};

	change_query_unpack(&query, arguments);
	output = outputs[query.mode];
	if (output->begin != NULL)
		output->begin(&query);
	change_context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl change",
										   ALLOCSET_DEFAULT_SIZES);

	/* Of the caller's settings, only the time zone is used, and only in JSON. */
	table_cache_init(&query, session_timezone);
	fix_writing_settings();

	can_skip = change_filter_init(&query, output->other_ops, range_use_callbacks(&callbacks),
								  &current.number);
	range_decode(see_record, NULL);

	if (query.tables != NULL)
		table_filter_report(query.tables);
}
