/*
 * undo.c
 *	  The statements that take back the changes of a range, newest first.
 *
 * The whole range is read before the first statement is given.  Statements are
 * written for the tables as they are today, found by OID and attribute number:
 * a name from the past may be gone, or may have passed to another table.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "lib/bloomfilter.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "changes/table_ddl.h"
#include "deparse/dml_serialize.h"
#include "undo/undo.h"
#include "undo/undo_spool.h"
#include "wal/wal_segments.h"

/* How many obstacles a refusal names. */
#define MAX_NAMED 10

/* Sizes a Bloom filter; more only make it less selective. */
#define EXPECTED_UPDATES 1000000

/* A table that turned up in the range. */
typedef struct TableEntry
{
	Oid			relid;			/* hash key */
	const char *name;			/* at its first change */
	bool		was_created;
	bool		was_dropped;
	Oid			file_number;	/* at its last chosen change */
	XLogRecPtr	first_commit;	/* of a chosen change */
	int64		nchosen;
	int64		nsince;			/* all changes from then to now, once counted */
	int64		nobstacles;		/* changes that cannot be undone */
	List	   *obstacles;		/* descriptions of the first few */
	UndoTable	table;			/* has a shape only if the undo writes to it */
} TableEntry;

struct Undo
{
	MemoryContext context;
	MemoryContext row_context;
	ChangeQuery query;
	bool		has_counted;
	HTAB	   *taken_keys;		/* later than the change in hand */
	HTAB	   *entries;
	List	   *seen;			/* the entries in the order of the range */
	List	   *tables;
	UndoSpool  *stack;
};

static char *
table_name(const ChangeRow *row)
{
	return quote_qualified_identifier(text_to_cstring(change_row_field(row, CHANGE_SCHEMA_NAME)),
									  text_to_cstring(change_row_field(row, CHANGE_TABLE_NAME)));
}

static TableEntry *
find_entry(Undo *undo, const ChangeRow *row)
{
	bool		found;
	TableEntry *entry = hash_search(undo->entries, &row->relid, HASH_ENTER, &found);

	if (!found)
	{
		*entry = (TableEntry) {.relid = row->relid, .name = table_name(row)};
		undo->seen = lappend(undo->seen, entry);
	}
	return entry;
}

static bool
has_changes(const TableEntry *entry)
{
	return entry->table.inserts || entry->table.updates || entry->table.deletes;
}

static void
add_obstacle(TableEntry *entry, const ChangeRow *row)
{
	const char *note;
	const char *what;

	if (entry->nobstacles++ >= MAX_NAMED)
		return;

	note = text_to_cstring(change_row_field(row, CHANGE_NOTE));
	if (row->op == OP_TRUNCATE)
		what = psprintf("table %s was truncated", table_name(row));
	else if (row->op == OP_DDL)
		what = psprintf("table %s was %s", table_name(row), note);
	else
		what = psprintf("%s on table %s has %s", change_op_names[row->op], table_name(row), note);

	entry->obstacles = lappend(entry->obstacles,
							   psprintf("At %X/%X in transaction %u (commit at %X/%X, %s), %s.",
										LSN_FORMAT_ARGS(row->lsn), row->xid,
										LSN_FORMAT_ARGS(row->commit_lsn),
										timestamptz_to_str(row->commit_time), what));
}

/*
 * Losing or rewriting a table's rows is in the way if it is itself to be
 * undone, or comes after a change that is.
 */
static void
take_event(TableEntry *entry, const ChangeRow *row, bool is_chosen)
{
	if (row->op == OP_DDL)
	{
		entry->was_created |= row->ddl_kind == DDL_CREATED;
		entry->was_dropped |= row->ddl_kind == DDL_DROPPED;
		if (row->ddl_kind == DDL_CREATED || row->ddl_kind == DDL_ALTERED)
			return;
	}
	if (is_chosen || has_changes(entry))
		add_obstacle(entry, row);
}

/* A mistyped ID, or a subtransaction's, must not pass for an undo that worked. */
static void
report_unseen_xids(const ChangeQuery *query, const bool *seen)
{
	for (int i = 0; i < query->nxids; i++)
	{
		if (!seen[change_query_find_xid(query, query->xids[i])])
			ereport(WARNING,
					errcode(ERRCODE_WARNING),
					errmsg("transaction %u changed none of the chosen tables in the range",
						   query->xids[i]),
					errhint("Take the ID from the column xid of slotctl.changes()."));
	}
}

/* Does the row only say that a transaction which stays gave a row a key? */
static bool
is_taken_key(const ChangeRow *row)
{
	return change_row_field(row, CHANGE_TABLE_NAME) == NULL;
}

static void
take_row_change(Undo *undo, TableEntry *entry, const ChangeRow *row, int length)
{
	entry->table.inserts |= row->op == OP_DELETE;
	entry->table.updates |= row->op == OP_UPDATE;
	entry->table.deletes |= row->op == OP_INSERT;
	entry->file_number = row->file_number;
	if (entry->nchosen++ == 0)
		entry->first_commit = row->commit_lsn;
	undo_spool_push(undo->stack, (const char *) row, length);
}

/*
 * If a key passes to another row after an update, undoing the update would hit
 * that row.  Keys that may be such go on the stack among the changes.
 */
static void
read_range(Undo *undo, const ChangeQuery *query)
{
	RangeReader *reader = change_query_open(query);
	bool	   *seen = palloc0(Max(query->nxids, 0) * sizeof(bool));
	bloom_filter *updated_keys = bloom_create(EXPECTED_UPDATES, work_mem, 0);
	StringInfoData bytes;

	while (range_next(reader, &bytes))
	{
		const ChangeRow *row = (ChangeRow *) bytes.data;
		unsigned char *key = (unsigned char *) &row->new_key;
		int			listed = change_query_find_xid(query, row->xid);

		if (listed >= 0)
			seen[listed] = true;

		if (is_taken_key(row))
		{
			if (!bloom_lacks_element(updated_keys, key, sizeof(uint64)))
				undo_spool_push(undo->stack, bytes.data, bytes.len);
		}
		else if (row->op == OP_TRUNCATE || row->op == OP_DDL)
			take_event(find_entry(undo, row), row, change_query_has_xid(query, row->xid));
		else if (change_row_field(row, CHANGE_UNDO_SQL) == NULL)
			add_obstacle(find_entry(undo, row), row);
		else
		{
			if (row->new_key != 0)
				bloom_add_element(updated_keys, key, sizeof(uint64));
			take_row_change(undo, find_entry(undo, row), row, bytes.len);
		}
	}
	range_close(reader);
	bloom_free(updated_keys);
	report_unseen_xids(query, seen);
}

/* A table that came and went within the range leaves nothing to undo. */
static bool
is_transient(const TableEntry *entry)
{
	return entry->was_created && entry->was_dropped;
}

static void
refuse_obstacles(const Undo *undo)
{
	StringInfoData detail;
	int64		total = 0;
	int			named = 0;
	ListCell   *cell;

	initStringInfo(&detail);
	foreach(cell, undo->seen)
	{
		TableEntry *entry = lfirst(cell);

		if (is_transient(entry))
			continue;
		total += entry->nobstacles;
		for (int i = 0; i < list_length(entry->obstacles) && named < MAX_NAMED; i++)
			appendStringInfo(&detail, "%s%s", named++ > 0 ? "\n" : "",
							 (char *) list_nth(entry->obstacles, i));
	}

	if (total > named)
		appendStringInfo(&detail, "\nThere are %lld more.", (long long) (total - named));
	if (total > 0)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot undo all of the chosen changes"),
				errdetail_internal("%s", detail.data),
				errhint("Leave these out with a shorter range, or with the arguments tables and xids."));
}

/* Can a row leave this table for a partition whose changes are not in WAL? */
static bool
has_unlogged_sibling(Relation relation)
{
	List	   *ancestors;
	ListCell   *cell;

	ancestors = relation->rd_rel->relispartition ?
		get_partition_ancestors(RelationGetRelid(relation)) : NIL;
	if (ancestors == NIL)
		return false;

	foreach(cell, find_all_inheritors(llast_oid(ancestors), NoLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE ||
			(get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION &&
			 get_rel_persistence(lfirst_oid(cell)) == RELPERSISTENCE_UNLOGGED))
			return true;
	}
	return false;
}

/* Warn of what may make the result wrong, but as often does not. */
static void
warn_of_doubts(const TableEntry *entry, Relation relation)
{
	const TableDesc *desc = entry->table.desc;

	if (desc->file_number != entry->file_number)
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("table %s has been rewritten or truncated since the range", desc->sql_name),
				errdetail("Old values are restored as they were, without any conversion made since."));

	if (entry->table.inserts && has_unlogged_sibling(relation))
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("partition %s belongs to a table with unlogged or foreign partitions",
					   desc->sql_name),
				errdetail("A row that an update moved to one of those is restored, and also stays there."));
}

static void
describe_tables(Undo *undo, LOCKMODE lock)
{
	int			level = push_writing_settings();
	ListCell   *cell;

	foreach(cell, undo->seen)
	{
		TableEntry *entry = lfirst(cell);
		Relation	relation;

		if (!has_changes(entry) || is_transient(entry))
			continue;

		relation = try_table_open(entry->relid, lock);
		if (relation == NULL)
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot undo changes to table %s", entry->name),
					errdetail("The table has been dropped since."),
					errhint("slotctl.changes() shows the old values."));
		entry->table.desc = table_desc_build(relation);
		warn_of_doubts(entry, relation);
		table_close(relation, NoLock);
		undo->tables = lappend(undo->tables, &entry->table);
	}
	AtEOXact_GUC(true, level);
}

/*
 * Read the changes that a query chooses by range, tables and transactions, and
 * lock their tables; or refuse.
 */
Undo *
undo_open(const ChangeQuery *chosen, LOCKMODE lock)
{
	Undo	   *undo = palloc0(sizeof(Undo));
	ChangeQuery query = *chosen;

	query.mode = CHANGE_MODE_UNDO;
	query.columns = COLUMN_BIT(CHANGE_SCHEMA_NAME) | COLUMN_BIT(CHANGE_TABLE_NAME) |
		COLUMN_BIT(CHANGE_UNDO_SQL) | COLUMN_BIT(CHANGE_NOTE);

	undo->context = CurrentMemoryContext;
	undo->row_context = AllocSetContextCreate(undo->context, "pg_slotctl undo row",
											  ALLOCSET_DEFAULT_SIZES);
	undo->entries = hash_table_create("pg_slotctl undo tables", sizeof(Oid), sizeof(TableEntry),
									  undo->context);
	undo->taken_keys = hash_table_create("pg_slotctl undo keys", sizeof(uint64), sizeof(uint64),
										 undo->context);
	undo->stack = undo_spool_create();

	read_range(undo, &query);
	refuse_obstacles(undo);
	describe_tables(undo, lock);
	undo->query = query;
	return undo;
}

/* The UndoTables. */
List *
undo_tables(const Undo *undo)
{
	return undo->tables;
}

static void
note_updated_columns(Undo *undo, UndoTable *table, const DmlStatement *statement)
{
	MemoryContext caller = MemoryContextSwitchTo(undo->context);

	for (int i = 0; i < table->desc->ncolumns; i++)
	{
		if (statement->assign[i] != NULL)
			table->updated = bms_add_member(table->updated, i + 1);
	}
	MemoryContextSwitchTo(caller);
}

/* Count all changes to each table from its first chosen one until now. */
static void
count_changes_since(Undo *undo)
{
	ChangeQuery query;
	RangeReader *reader;
	StringInfoData bytes;

	change_query_init(&query);
	query.start = undo->query.start;
	query.end = wal_now();
	query.tables = undo->query.tables;
	query.columns = 0;
	query.ops &= ~OP_BIT(OP_DDL);

	reader = change_query_open(&query);
	while (range_next(reader, &bytes))
	{
		const ChangeRow *row = (ChangeRow *) bytes.data;
		TableEntry *entry = hash_search(undo->entries, &row->relid, HASH_FIND, NULL);

		if (entry != NULL && row->commit_lsn >= entry->first_commit)
			entry->nsince++;
	}
	range_close(reader);
	undo->has_counted = true;
}

/* If so, a row can have moved only because this undo has moved it. */
static bool
undoes_all_since(Undo *undo, const TableEntry *entry)
{
	if (!undo->has_counted)
		count_changes_since(undo);
	return entry->nsince == entry->nchosen;
}

/*
 * The next statement, and the change that it takes back.  They are in a memory
 * context that is left current, and that the next call resets.  At the end,
 * returns NULL in the context that undo_open() was called in.
 */
DmlStatement *
undo_next(Undo *undo, const ChangeRow **change)
{
	StringInfoData bytes;

	MemoryContextSwitchTo(undo->context);
	MemoryContextReset(undo->row_context);

	while (undo_spool_pop(undo->stack, &bytes))
	{
		const ChangeRow *row = (ChangeRow *) bytes.data;
		TableEntry *entry = hash_search(undo->entries, &row->relid, HASH_FIND, NULL);
		text	   *field = change_row_field(row, CHANGE_UNDO_SQL);
		StringInfoData packed = {0};
		DmlStatement *statement;

		CHECK_FOR_INTERRUPTS();
		if (is_taken_key(row))
			(void) hash_search(undo->taken_keys, &row->new_key, HASH_ENTER, NULL);
		if (is_taken_key(row) || is_transient(entry))
			continue;

		if (row->new_key != 0 && hash_search(undo->taken_keys, &row->new_key, HASH_FIND, NULL))
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg(UNDO_CONFLICT_MESSAGE, entry->table.desc->sql_name),
					errdetail("The key of the row that transaction %u updated at %X/%X has since passed to another row.",
							  row->xid, LSN_FORMAT_ARGS(row->lsn)),
					errhint(UNDO_CONFLICT_HINT));

		MemoryContextSwitchTo(undo->row_context);
		packed.data = VARDATA(field);
		packed.len = VARSIZE(field) - VARHDRSZ;
		statement = dml_deserialize(&packed, entry->table.desc);
		statement->address_only = dml_is_vague(statement) && !undoes_all_since(undo, entry);
		if (statement->kind == DML_UPDATE)
			note_updated_columns(undo, &entry->table, statement);
		*change = row;
		return statement;
	}
	return NULL;
}

/* May be called before the last statement. */
void
undo_close(Undo *undo)
{
	undo_spool_free(undo->stack);
	hash_destroy(undo->taken_keys);
	hash_destroy(undo->entries);
	MemoryContextDelete(undo->row_context);
}
