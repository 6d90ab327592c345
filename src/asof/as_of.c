/*
 * as_of.c
 *	  A table's rows as they were at a position.
 *
 * Take a snapshot that sees every commit before the position, and a range from
 * the position to past every commit that the snapshot sees.  Call a tuple address
 * "changed" if a transaction of the range placed or replaced a tuple there.  The
 * rows at the position are then:
 *
 * 1. For each changed address whose first change, in commit order, replaced a
 *	  tuple: that tuple, as the WAL gives it.  No transaction of the range placed
 *	  it, so it was there at the position.  If instead the first change placed a
 *	  tuple, the address was free or held a dead one.
 *
 * 2. The tuples that the snapshot sees at all other addresses.  Every commit that
 *	  the snapshot sees after the position is in the range, so none touched them.
 *
 * It does not matter which transactions of the range the snapshot sees, and no key
 * is needed.  But addresses have to keep their meaning, so a truncate or rewrite
 * in the range is refused.  The tables are locked before the range ends, so none
 * can come later.
 *
 * A tuple of the first kind can point to a TOAST value that no transaction of the
 * range deleted.  The snapshot then sees that value, and keeps VACUUM from it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "asof/as_of.h"
#include "asof/as_of_snapshot.h"
#include "asof/as_of_table.h"
#include "base/compat.h"
#include "changes/output_as_of.h"
#include "changes/table_ddl.h"
#include "wal/wal_segments.h"

#define BITS_PER_WORD 64
#define WORDS_PER_PAGE (MaxHeapTuplesPerPage / BITS_PER_WORD + 1)

/* The word of AsOfTable.changed that has an address's bit. */
static inline uint64
word_of(const ItemPointerData *address)
{
	return (uint64) ItemPointerGetBlockNumberNoCheck(address) * WORDS_PER_PAGE +
		ItemPointerGetOffsetNumberNoCheck(address) / BITS_PER_WORD;
}

static inline uint64
bit_of(const ItemPointerData *address)
{
	return UINT64CONST(1) << ItemPointerGetOffsetNumberNoCheck(address) % BITS_PER_WORD;
}

/* Marks an address as changed.  Returns whether this is its first change. */
static bool
mark_changed(SpillArea *spill, AsOfTable *table, const ItemPointerData *address)
{
	uint64		word = spill_radix_get(spill, table->changed, word_of(address));

	spill_radix_set(spill, &table->changed, word_of(address), word | bit_of(address));
	return (word & bit_of(address)) == 0;
}

/* Refuses if the old row lacks a column that the table still has. */
static void
require_values(const AsOfTables *tables, const AsOfTable *table, const TupleChange *change, XLogRecPtr lsn)
{
	for (int i = 0; i < change->nunknown; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table->relation), change->unknown[i] - 1);

		if (!attribute->attisdropped)
			as_of_tables_refuse(tables,
								psprintf("The old value of column \"%s\" in the row changed at %X/%X is missing: %s.",
										 NameStr(attribute->attname), LSN_FORMAT_ARGS(lsn), change->why_unknown),
								"Choose a later position. slotctl.changes() shows the values that are known.");
	}
}

static void
take_change(AsOfTables *tables, AsOfTable *table, SpillArea *spill, const ChangeRow *row)
{
	TupleChange change;

	output_as_of_read(row, &change);
	if (change.replaced != NULL && mark_changed(spill, table, &change.replaced->t_self))
	{
		require_values(tables, table, &change, row->lsn);
		as_of_tables_emit(tables, table, change.replaced);
	}
	for (int i = 0; i < change.nplaced; i++)
		(void) mark_changed(spill, table, &change.placed[i]);
}

static void
refuse_event(const AsOfTables *tables, const ChangeRow *row, const char *what)
{
	char	   *name = quote_qualified_identifier(text_to_cstring(change_row_field(row, CHANGE_SCHEMA_NAME)),
												  text_to_cstring(change_row_field(row, CHANGE_TABLE_NAME)));

	as_of_tables_refuse(tables,
						psprintf("Table %s was %s by transaction %u, which committed at %X/%X.",
								 name, what, row->xid, LSN_FORMAT_ARGS(row->commit_lsn)),
						psprintf("Choose position %X/%X or a later one%s.", LSN_FORMAT_ARGS(row->commit_lsn + 1),
								 row->relid == RelationGetRelid(tables->root) ? "" : ", or read the partitions one by one"));
}

/*
 * A partition that was created after the position had no rows at it, whatever
 * happened to it later.  But if it has been away, it can have brought others back.
 */
static void
take_ddl(AsOfTables *tables, AsOfTable *table, const ChangeRow *row)
{
	switch ((DdlKind) row->ddl_kind)
	{
		case DDL_CREATED:
			if (table->relation == tables->root)
				refuse_event(tables, row, "created");
			table->is_new = true;
			break;
		case DDL_ALTERED:
			if (!table->is_new || table->has_children)
				refuse_event(tables, row, "attached or detached");
			break;
		case DDL_REWRITTEN:
			if (!table->is_new)
				refuse_event(tables, row, "rewritten");
			break;
		case DDL_DROPPED:
			if (!table->is_new)
				refuse_event(tables, row, "dropped");
			break;
	}
}

static inline bool
has_past_rows(const AsOfTable *table)
{
	return table->relation != NULL && !table->is_new && table->relation->rd_rel->relkind == RELKIND_RELATION;
}

/* Emits the rows of the first kind, and marks all changed addresses. */
static void
read_range(AsOfTables *tables, SpillArea *spill)
{
	MemoryContext row_context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl as_of row",
													  ALLOCSET_DEFAULT_SIZES);
	ChangeQuery query;
	RangeReader *reader;
	StringInfoData bytes;

	change_query_init(&query);
	output_as_of_choose(&query, RelationGetRelid(tables->root));
	query.start = tables->position;
	query.end = lsn_max(tables->position, as_of_snapshot_end());

	reader = change_query_open(&query);
	while (range_next(reader, &bytes))
	{
		const ChangeRow *row = (const ChangeRow *) bytes.data;
		AsOfTable  *table = as_of_tables_get(tables, row->relid);
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		if (row->op == OP_DDL)
			take_ddl(tables, table, row);
		else if (has_past_rows(table) && row->op == OP_TRUNCATE)
			refuse_event(tables, row, "truncated");
		else if (has_past_rows(table))
			take_change(tables, table, spill, row);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	range_close(reader);
	MemoryContextDelete(row_context);
}

/* Emits the rows of the second kind. */
static void
read_table(AsOfTables *tables, AsOfTable *table, SpillArea *spill, Snapshot snapshot)
{
	TableScanDesc scan = table_beginscan(table->relation, snapshot, 0, NULL);
	uint64		index = PG_UINT64_MAX;
	uint64		word = 0;
	HeapTuple	tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		if (word_of(&tuple->t_self) != index)
		{
			CHECK_FOR_INTERRUPTS();
			index = word_of(&tuple->t_self);
			word = spill_radix_get(spill, table->changed, index);
		}
		if ((word & bit_of(&tuple->t_self)) == 0)
			as_of_tables_emit(tables, table, tuple);
	}
	table_endscan(scan);
}

/*
 * Puts into "result" the rows that the table and its descendants had at the
 * position, in the table's present columns, or raises an error.  The rows can
 * point to TOAST storage, and are good while the statement's snapshot is held.
 *
 * The caller has locked the table and checked the right to read it.
 */
void
as_of_read(Relation root, XLogRecPtr position, Tuplestorestate *result)
{
	Snapshot	snapshot = as_of_snapshot_take();
	AsOfTables *tables = as_of_tables_open(root, position, snapshot, result);
	SpillArea  *spill = spill_area_create((Size) work_mem * 1024);

	/* The spill area's file would outlive the transaction. */
	PG_TRY();
	{
		ListCell   *cell;

		read_range(tables, spill);
		foreach(cell, tables->open)
		{
			if (has_past_rows(lfirst(cell)))
				read_table(tables, lfirst(cell), spill, snapshot);
		}
	}
	PG_FINALLY();
	{
		spill_area_destroy(spill);
	}
	PG_END_TRY();

	as_of_tables_close(tables);
	UnregisterSnapshot(snapshot);
}
