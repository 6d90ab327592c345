/*
 * as_of_table.c
 *	  The tables that as_of() reads, and their rows in the columns of its result.
 *
 * The descendants are listed with the snapshot that the rows are read with.  So
 * they are those of the position, unless the range reports DDL that says otherwise.
 * DDL of the current transaction is in no range, and shows as a difference between
 * that snapshot and the relation cache.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"

#include "asof/as_of_table.h"
#include "base/catalog_rows.h"
#include "base/compat.h"
#include "base/hash_table.h"
#include "changes/historic_catalog.h"

/* Raises the error for a position at which the table cannot be shown exactly. */
void
as_of_tables_refuse(const AsOfTables *tables, const char *detail, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot read table \"%s\" as of position %X/%X",
				   RelationGetRelationName(tables->root), LSN_FORMAT_ARGS(tables->position)),
			errdetail_internal("%s", detail),
			hint != NULL ? errhint("%s", hint) : 0);
}

static void
refuse_recent_ddl(const AsOfTables *tables)
{
	as_of_tables_refuse(tables,
						"The table or one of its partitions was created, truncated, rewritten, detached or dropped just now, or in this transaction.",
						NULL);
}

/* The entry for a table, made if there is none. */
AsOfTable *
as_of_tables_get(AsOfTables *tables, Oid relid)
{
	bool		found;
	AsOfTable  *table = hash_search(tables->by_oid, &relid, HASH_ENTER, &found);

	if (!found)
		*table = (AsOfTable) {.relid = relid};
	return table;
}

static void
require_logged_heap(Relation relation)
{
	char		kind = relation->rd_rel->relkind;

	if (RelationGetRelid(relation) >= FirstNormalObjectId && RelationIsPermanent(relation) &&
		(kind == RELKIND_PARTITIONED_TABLE ||
		 (kind == RELKIND_RELATION && relation->rd_tableam == GetHeapamTableAmRoutine())))
		return;
	ereport(ERROR,
			errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not a table whose past can be read", RelationGetRelationName(relation)),
			errdetail("Only users' heap tables that are neither temporary nor unlogged have their rows in WAL."));
}

static bool
is_virtual(Form_pg_attribute attribute)
{
	return attribute->attgenerated != '\0' && attribute->attgenerated != ATTRIBUTE_GENERATED_STORED;
}

/* Works out where the table has each column of the result. */
static void
map_columns(const AsOfTables *tables, AsOfTable *table)
{
	TupleDesc	wanted = RelationGetDescr(tables->root);
	TupleDesc	own = RelationGetDescr(table->relation);

	table->columns = palloc0(wanted->natts * sizeof(AttrNumber));
	table->expressions = palloc0(wanted->natts * sizeof(ExprState *));
	table->slot = MakeSingleTupleTableSlot(own, &TTSOpsHeapTuple);
	table->fits_result = own->natts == wanted->natts;

	for (int i = 0; i < wanted->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(wanted, i);
		AttrNumber	column = InvalidAttrNumber;

		if (!attribute->attisdropped)
		{
			column = get_attnum(table->relid, NameStr(attribute->attname));
			if (column <= 0 || TupleDescAttr(own, column - 1)->atttypid != attribute->atttypid)
				refuse_recent_ddl(tables);
			if (is_virtual(TupleDescAttr(own, column - 1)))
				table->expressions[i] =
					ExecInitExpr(expression_planner((Expr *) build_column_default(table->relation, column)), NULL);
		}
		table->columns[i] = column;
		table->fits_result &= column == i + 1 && table->expressions[i] == NULL;
	}
}

/* The OIDs of a table's partitions or inheritance children. */
static List *
find_children(const AsOfTables *tables, Oid relid, Snapshot snapshot)
{
	List	   *children = NIL;
	ListCell   *cell;

	foreach(cell, catalog_rows_of(InheritsRelationId, InheritsParentIndexId, Anum_pg_inherits_inhparent,
								  relid, snapshot))
	{
		Form_pg_inherits link = lfirst_form(cell);

		if (link->inhdetachpending)
			as_of_tables_refuse(tables, "One of its partitions is being detached.",
								"Read the partitions one by one.");
		children = lappend_oid(children, link->inhrelid);
	}

	/* The server locks them in this order too. */
	list_sort(children, list_oid_cmp);
	return children;
}

static void
open_with_descendants(AsOfTables *tables, Oid relid, Snapshot snapshot)
{
	AsOfTable  *table = as_of_tables_get(tables, relid);
	TableVersion version;
	Relation	relation;
	ListCell   *cell;

	check_stack_depth();
	if (table->relation != NULL)
		return;
	relation = try_relation_open(relid, AccessShareLock);
	if (relation == NULL)
		refuse_recent_ddl(tables);

	/* A query leaves out such a child too. */
	if (RELATION_IS_OTHER_TEMP(relation) && relation != tables->root)
	{
		relation_close(relation, AccessShareLock);
		return;
	}
	require_logged_heap(relation);
	if (!historic_catalog_read(&version, relid, snapshot) || version.file_number != relation->rd_rel->relfilenode)
		refuse_recent_ddl(tables);

	table->relation = relation;
	tables->open = lappend(tables->open, table);
	map_columns(tables, table);
	foreach(cell, find_children(tables, relid, snapshot))
	{
		table->has_children = true;
		open_with_descendants(tables, lfirst_oid(cell), snapshot);
	}
}

/*
 * Opens the table and the descendants that the snapshot shows, and locks them as
 * a query would.  Rows go to "result", in the root's columns.
 */
AsOfTables *
as_of_tables_open(Relation root, XLogRecPtr position, Snapshot snapshot, Tuplestorestate *result)
{
	AsOfTables *tables = palloc0(sizeof(AsOfTables));

	tables->root = root;
	tables->position = position;
	tables->by_oid = hash_table_create("pg_slotctl as_of tables", sizeof(Oid), sizeof(AsOfTable),
									   CurrentMemoryContext);
	tables->result = result;
	tables->expression_context = CreateStandaloneExprContext();
	tables->values = palloc(RelationGetDescr(root)->natts * sizeof(Datum));
	tables->isnull = palloc(RelationGetDescr(root)->natts * sizeof(bool));
	open_with_descendants(tables, RelationGetRelid(root), snapshot);
	return tables;
}

/*
 * Adds a tuple of the table to the result.  A column that is younger than the
 * tuple gets the value that the table's other old rows show.
 */
void
as_of_tables_emit(AsOfTables *tables, AsOfTable *table, HeapTuple tuple)
{
	TupleDesc	desc = RelationGetDescr(tables->root);
	TupleTableSlot *slot = table->slot;

	if (table->fits_result && HeapTupleHeaderGetNatts(tuple->t_data) == desc->natts)
	{
		tuplestore_puttuple(tables->result, tuple);
		return;
	}

	ExecStoreHeapTuple(tuple, slot, false);
	slot->tts_tableOid = table->relid;
	slot_getallattrs(slot);
	tables->expression_context->ecxt_scantuple = slot;
	for (int i = 0; i < desc->natts; i++)
	{
		AttrNumber	column = table->columns[i];

		tables->isnull[i] = column == InvalidAttrNumber || slot->tts_isnull[column - 1];
		tables->values[i] = tables->isnull[i] ? (Datum) 0 : slot->tts_values[column - 1];
		if (table->expressions[i] != NULL)
			tables->values[i] = ExecEvalExprSwitchContext(table->expressions[i], tables->expression_context,
														  &tables->isnull[i]);
	}
	tuplestore_putvalues(tables->result, desc, tables->values, tables->isnull);
	ExecClearTuple(slot);
	ResetExprContext(tables->expression_context);
}

/* The locks stay, since the result can point into the tables' TOAST storage. */
void
as_of_tables_close(AsOfTables *tables)
{
	ListCell   *cell;

	foreach(cell, tables->open)
	{
		AsOfTable  *table = lfirst(cell);

		ExecDropSingleTupleTableSlot(table->slot);
		relation_close(table->relation, NoLock);
	}
	FreeExprContext(tables->expression_context, true);
}
