/*
 * undo_read.c
 *	  Reading the changes of an undo from the workers into its spool.
 *
 * The spool gets the chosen changes in commit order.  Between them go the
 * changes that stay, if they may touch a row that an earlier chosen change
 * did; a Bloom filter of row hashes tells.  The two halves of a move between
 * partitions are chosen together, and are next to each other in the spool.
 *
 * What cannot be undone is collected as obstacles, so that one error can name
 * several.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "changes/table_ddl.h"
#include "undo/undo_read.h"

/* How many obstacles a refusal names. */
#define MAX_NAMED 10

/* Ordered so that the best answer for either of two rows is the greater. */
typedef enum Match
{
	MATCH_NO,
	MATCH_UNKNOWN,				/* it depends on a value that WAL lacks */
	MATCH_YES
} Match;

static UndoTable *
enter_table(Undo *undo, Oid relid, const char *schema, const char *name)
{
	bool		found;
	UndoTable  *table = hash_search(undo->tables_by_oid, &relid, HASH_ENTER, &found);

	if (!found)
	{
		MemoryContext caller = MemoryContextSwitchTo(undo->context);

		*table = (UndoTable) {.relid = relid, .name = quote_qualified_identifier(schema, name)};
		undo->seen_tables = lappend(undo->seen_tables, table);
		MemoryContextSwitchTo(caller);
	}
	return table;
}

static void
take_shape(Undo *undo, const PackedShape *packed)
{
	UndoTable  *table = enter_table(undo, packed->relid, NameStr(packed->schema), NameStr(packed->name));
	Size		size = packed_shape_size(packed->ncolumns);
	bool		found;
	UndoShape  *shape = hash_search(undo->shapes, &packed->id, HASH_ENTER, &found);

	if (!found)
	{
		MemoryContext caller = MemoryContextSwitchTo(undo->context);

		*shape = (UndoShape) {.id = packed->id, .packed = memcpy(palloc(size), packed, size), .table = table};
		table->shapes = lappend(table->shapes, shape);
		MemoryContextSwitchTo(caller);
	}
}

static void
add_obstacle(Undo *undo, UndoTable *table, const ChangeRow *row, const char *what)
{
	MemoryContext caller;

	if (table->nobstacles == 0)
		table->first_obstacle = row->commit_lsn;
	if (table->nobstacles++ >= MAX_NAMED)
		return;

	caller = MemoryContextSwitchTo(undo->context);
	table->obstacles = lappend(table->obstacles,
							   psprintf("At %X/%X in transaction %u (commit at %X/%X, %s), %s.",
										LSN_FORMAT_ARGS(row->lsn), row->xid,
										LSN_FORMAT_ARGS(row->commit_lsn),
										timestamptz_to_str(row->commit_time), what));
	MemoryContextSwitchTo(caller);
}

static void
add_change_obstacle(Undo *undo, const ChangeRow *row, const char *predicate)
{
	const UndoShape *shape = undo_shape(undo, (PackedChange *) change_row_packed(row));

	add_obstacle(undo, shape->table, row,
				 psprintf("%s on table %s %s", change_op_names[row->op],
						  quote_qualified_identifier(NameStr(shape->packed->schema),
													 NameStr(shape->packed->name)),
						  predicate));
}

/*
 * Losing or rewriting a table's rows is an obstacle if it is itself to be
 * undone, or comes after a change that is.
 */
static void
take_event(Undo *undo, const ChangeRow *row)
{
	char	   *schema = text_to_cstring(change_row_field(row, CHANGE_SCHEMA_NAME));
	char	   *name = text_to_cstring(change_row_field(row, CHANGE_TABLE_NAME));
	char	   *what = row->op == OP_DDL ? text_to_cstring(change_row_field(row, CHANGE_NOTE)) : "truncated";
	UndoTable  *table = enter_table(undo, row->relid, schema, name);
	bool		is_chosen = change_query_has_xid(&undo->request.query, row->xid);

	if (row->op == OP_DDL)
	{
		table->was_created |= row->ddl_kind == DDL_CREATED;
		table->was_dropped |= row->ddl_kind == DDL_DROPPED;
	}

	if (row->op == OP_TRUNCATE || row->ddl_kind == DDL_REWRITTEN || row->ddl_kind == DDL_DROPPED)
	{
		if (is_chosen || table->nchosen > 0)
			add_obstacle(undo, table, row,
						 psprintf("table %s was %s", quote_qualified_identifier(schema, name), what));
	}
	else if (undo->request.is_redo && is_chosen)
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("table %s was %s in transaction %u, and the script has no DDL",
					   quote_qualified_identifier(schema, name), what, row->xid),
				errhint("Give the table its present definition on the other server before you run the script."));
}

static bool
has_column(const PackedShape *shape, const JsonbValue *name)
{
	for (int i = 0; i < shape->ncolumns; i++)
	{
		const char *column = NameStr(shape->columns[i].name);

		if (strlen(column) == name->val.string.len &&
			memcmp(column, name->val.string.val, name->val.string.len) == 0)
			return true;
	}
	return false;
}

/* Does a row contain the object?  The row lacks the values that WAL does not give. */
static Match
match_version(Jsonb *object, const PackedShape *shape, Jsonb *row)
{
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue	value;
	Datum		known = JsonbPGetDatum(object);

	if (row == NULL)
		return MATCH_NO;
	if (DatumGetBool(DirectFunctionCall2(jsonb_contains, JsonbPGetDatum(row), known)))
		return MATCH_YES;

	iterator = JsonbIteratorInit(&object->root);
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY && has_column(shape, &value) &&
			findJsonbValueFromContainer(&row->root, JB_FOBJECT, &value) == NULL)
			known = DirectFunctionCall2(jsonb_delete, known,
										PointerGetDatum(cstring_to_text_with_len(value.val.string.val,
																				 value.val.string.len)));
	}
	return DatumGetBool(DirectFunctionCall2(jsonb_contains, JsonbPGetDatum(row), known)) ?
		MATCH_UNKNOWN : MATCH_NO;
}

/* Does the change pass the argument "matching"? */
static Match
match_change(Undo *undo, const ChangeRow *row)
{
	Jsonb	   *object = undo->request.matching;
	const PackedShape *shape;
	Match		old;
	Match		new;

	if (object == NULL)
		return MATCH_YES;

	shape = undo_shape(undo, (PackedChange *) change_row_packed(row))->packed;
	old = match_version(object, shape, (Jsonb *) change_row_field(row, CHANGE_OLD_ROW));
	new = match_version(object, shape, (Jsonb *) change_row_field(row, CHANGE_NEW_ROW));
	return Max(old, new);
}

static inline bool
was_seen(Undo *undo, uint64 hash)
{
	return hash != 0 && !bloom_lacks_element(undo->chosen_rows, (unsigned char *) &hash, sizeof(hash));
}

/* Add a row hash to the filter, and return whether it may have been there. */
static inline bool
see_row(Undo *undo, uint64 hash)
{
	if (was_seen(undo, hash))
		return true;
	if (hash != 0)
		bloom_add_element(undo->chosen_rows, (unsigned char *) &hash, sizeof(hash));
	return false;
}

static void
take_staying(Undo *undo, PackedChange *change)
{
	if (undo_shape(undo, change)->table->nchosen == 0 || !was_seen(undo, undo_staying_hash(change)))
		return;

	change->kind = PACKED_STAYING;
	undo->has_stayers = true;
	undo_spool_append(undo->spool, change, change->size, InvalidOid);
}

static void
take_chosen(Undo *undo, const ChangeRow *row, PackedChange *change)
{
	UndoShape  *shape = undo_shape(undo, change);
	UndoTable  *table = shape->table;
	DmlKind		kind = change->dml_kind;

	table->inserts |= kind == DML_INSERT;
	table->updates |= kind == DML_UPDATE;
	table->reinserts |= kind == DML_UPDATE && undo->request.on_conflict == CONFLICT_OVERWRITE;
	table->deletes |= kind == DML_DELETE;
	table->file_number = shape->packed->file_number;
	if (table->nchosen++ == 0)
		table->first_commit = row->commit_lsn;

	if (shape->used[kind] == NULL)
		shape->used[kind] = MemoryContextAllocZero(undo->context, shape->packed->ncolumns);
	for (int i = 0; i < shape->packed->ncolumns; i++)
		shape->used[kind][i] |= change->columns[i];

	if (see_row(undo, change->from_hash))
		change->flags |= PACKED_FROM_SEEN;
	if (change->to_hash == change->from_hash ? (change->flags & PACKED_FROM_SEEN) != 0 :
		see_row(undo, change->to_hash))
		change->flags |= PACKED_TO_SEEN;
	undo->moves_keys |= (change->flags & PACKED_MOVE_IN) ||
		(kind == DML_UPDATE && (change->flags & PACKED_TAKES_KEY));

	/* Inserts into one table do not depend on each other. */
	undo_spool_append(undo->spool, change, change->size,
					  kind == DML_INSERT && !(change->flags & PACKED_MOVE_OUT) ? table->relid : InvalidOid);
}

/* Take a change by one of the query's transactions. */
static void
take_change(Undo *undo, const ChangeRow *row, Match match)
{
	PackedChange *change = (PackedChange *) change_row_packed(row);

	if (match == MATCH_NO)
	{
		if (row->op != OP_DELETE)
			take_staying(undo, change);
	}
	else if (change->flags & PACKED_INCOMPLETE)
		add_change_obstacle(undo, row,
							psprintf("has %s", text_to_cstring(change_row_field(row, CHANGE_NOTE))));
	else if (match == MATCH_UNKNOWN)
		add_change_obstacle(undo, row, "has no value in WAL for a column of the argument \"matching\"");
	else if (change->flags & PACKED_STRAY_MOVE)
		add_change_obstacle(undo, row, "may be half of a move from a partition that is not chosen");
	else
		take_chosen(undo, row, change);
}

/*
 * Take the delete of a move whose insert has not come.  If all tables are
 * chosen, the row went to an unlogged or foreign partition, which undo_table.c
 * warns of.
 */
static void
take_lone_move(Undo *undo, ChangeRow *row)
{
	const UndoShape *shape = undo_shape(undo, (PackedChange *) change_row_packed(row));
	Match		match = match_change(undo, row);

	if (undo->request.query.tables != NULL && match != MATCH_NO)
		add_change_obstacle(undo, row,
							psprintf("is half of a move to a partition of %s that is not chosen",
									 quote_qualified_identifier(NameStr(shape->packed->root_schema),
																NameStr(shape->packed->root_name))));
	else
		take_change(undo, row, match);
}

/* "open_move" is the delete of a move that waits for its insert, or empty. */
static void
take_row(Undo *undo, StringInfo bytes, StringInfo open_move)
{
	ChangeRow  *row = (ChangeRow *) bytes->data;
	ChangeRow  *move = (ChangeRow *) open_move->data;
	PackedChange *change = (PackedChange *) change_row_packed(row);
	bool		is_event = row->op == OP_TRUNCATE || row->op == OP_DDL;
	uint16		flags = !is_event && change->kind == PACKED_CHOSEN ? change->flags : 0;

	if (!is_event && (change->flags & PACKED_HAS_SHAPE))
		take_shape(undo, packed_change_shape(change));
	if (open_move->len > 0 && (move->commit_lsn != row->commit_lsn || (flags & PACKED_MOVE_OUT)))
	{
		take_lone_move(undo, move);
		resetStringInfo(open_move);
	}

	if (is_event)
		take_event(undo, row);
	else if (change->kind == PACKED_STAYING)
		take_staying(undo, change);
	else if (flags & PACKED_MOVE_OUT)
		appendBinaryStringInfo(open_move, bytes->data, bytes->len);
	else if (flags & PACKED_MOVE_IN)
	{
		Match		out = match_change(undo, move);
		Match		in = match_change(undo, row);

		take_change(undo, move, Max(out, in));
		take_change(undo, row, Max(out, in));
		resetStringInfo(open_move);
	}
	else
		take_change(undo, row, match_change(undo, row));
}

/* The request's query, for the workers to answer about [start, end). */
static ChangeQuery
make_query(const UndoRequest *request, XLogRecPtr start, XLogRecPtr end)
{
	UndoOutputOptions options = {
		.is_redo = request->is_redo,
		.whole_rows = request->on_conflict == CONFLICT_OVERWRITE
	};
	ChangeQuery query = request->query;

	query.start = start;
	query.end = end;
	query.mode = CHANGE_MODE_UNDO;
	query.mode_arguments = makeStringInfo();
	appendBinaryStringInfo(query.mode_arguments, (char *) &options, sizeof(options));
	query.columns = COLUMN_BIT(CHANGE_SCHEMA_NAME) | COLUMN_BIT(CHANGE_TABLE_NAME) | COLUMN_BIT(CHANGE_NOTE);
	if (request->matching != NULL)
		query.columns |= COLUMN_BIT(CHANGE_OLD_ROW) | COLUMN_BIT(CHANGE_NEW_ROW);
	return query;
}

/*
 * Add the changes that committed in [start, end) to the undo.  Parts of the
 * request's range must be read in order.
 */
void
undo_read(Undo *undo, XLogRecPtr start, XLogRecPtr end)
{
	ChangeQuery query = make_query(&undo->request, start, end);
	RangeReader *reader;
	StringInfoData bytes;
	StringInfoData open_move;

	initStringInfo(&open_move);
	reader = change_query_open(&query);
	while (range_next(reader, &bytes))
	{
		int			listed = change_query_find_xid(&query, ((ChangeRow *) bytes.data)->xid);
		MemoryContext caller = MemoryContextSwitchTo(undo->step_context);

		if (listed >= 0)
			undo->seen_xids[listed] = true;
		take_row(undo, &bytes, &open_move);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(undo->step_context);
	}
	range_close(reader);
	if (open_move.len > 0)
		take_lone_move(undo, (ChangeRow *) open_move.data);
}

/*
 * Add the changes that gave a row of these tables its key between the end of the
 * request's range and "end".  They all stay.  The caller has read the range and
 * locked the tables.
 */
void
undo_read_takeovers(Undo *undo, List *relids, XLogRecPtr end)
{
	ChangeQuery query = make_query(&undo->request, undo->request.query.end, end);
	RangeReader *reader;
	StringInfoData bytes;

	query.nxids = 0;
	query.tables = table_filter_for_relations(relids);
	reader = change_query_open(&query);
	while (range_next(reader, &bytes))
	{
		const ChangeRow *row = (ChangeRow *) bytes.data;
		PackedChange *change = (PackedChange *) change_row_packed(row);

		if (row->op == OP_TRUNCATE || row->op == OP_DDL)
			continue;
		if (change->flags & PACKED_HAS_SHAPE)
			take_shape(undo, packed_change_shape(change));
		if (change->flags & PACKED_TAKES_KEY)
			take_staying(undo, change);
	}
	range_close(reader);
}

static void
refuse_obstacles(const Undo *undo)
{
	StringInfoData detail;
	int64		total = 0;
	int			named = 0;
	XLogRecPtr	first_obstacle = PG_UINT64_MAX;
	XLogRecPtr	first_chosen = InvalidXLogRecPtr;
	ListCell   *cell;

	initStringInfo(&detail);
	foreach(cell, undo->seen_tables)
	{
		UndoTable  *table = lfirst(cell);

		if (table->was_created && table->was_dropped)
			continue;
		if (table->nchosen > 0 && (XLogRecPtrIsInvalid(first_chosen) || table->first_commit < first_chosen))
			first_chosen = table->first_commit;
		if (table->nobstacles > 0)
			first_obstacle = Min(first_obstacle, table->first_obstacle);
		total += table->nobstacles;
		for (int i = 0; i < list_length(table->obstacles) && named < MAX_NAMED; i++)
			appendStringInfo(&detail, "%s%s", named++ > 0 ? "\n" : "",
							 (char *) list_nth(table->obstacles, i));
	}

	if (total > named)
		appendStringInfo(&detail, "\nThere are %lld more.", (long long) (total - named));
	if (total > 0)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot %s all of the chosen changes", undo->verb),
				errdetail_internal("%s", detail.data),
				!XLogRecPtrIsInvalid(first_chosen) && first_chosen < first_obstacle ?
				errhint("Choose other tables or xids, or stop before the first of these with end_at => '%X/%X'.",
						LSN_FORMAT_ARGS(first_obstacle)) :
				errhint("Choose another range, or other tables or xids."));
}

/* Once all is read: warn of arguments that chose nothing, and refuse obstacles. */
void
undo_read_finish(const Undo *undo)
{
	const ChangeQuery *query = &undo->request.query;
	bool		any_chosen = false;
	ListCell   *cell;

	/*
	 * A mistyped ID, or a subtransaction's, must not pass for an undo that
	 * worked.
	 */
	for (int i = 0; i < query->nxids; i++)
	{
		if (!undo->seen_xids[change_query_find_xid(query, query->xids[i])])
			ereport(WARNING,
					errcode(ERRCODE_WARNING),
					errmsg("transaction %u changed none of the chosen tables in the range",
						   query->xids[i]),
					errhint("Take the ID from the column xid of slotctl.changes()."));
	}

	refuse_obstacles(undo);

	foreach(cell, undo->seen_tables)
		any_chosen |= undo_writes_table(lfirst(cell));
	if (undo->request.matching != NULL && !any_chosen)
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("no chosen change has a row that contains the argument \"matching\""),
				errhint("Write keys and values as in the columns old_row and new_row of slotctl.changes()."));
}
