/*
 * undo_write.c
 *	  Writing an undo's rows through the executor.
 *
 * This works like the apply worker of logical replication and, for inserts,
 * like COPY.  Generated columns, domains, NOT NULL, CHECK, partition bounds,
 * unique and exclusion constraints are all enforced.  Triggers and rules never
 * fire, and privileges are not checked: flashback.c sees to both.
 *
 * Inserts are buffered.  The caller must flush them before it looks for a row.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "undo/undo_access.h"
#include "undo/undo_write.h"

#define MAX_BUFFERED_ROWS 256
#define MAX_BUFFERED_BYTES 65536

/* TableAccess.writer */
typedef struct TableWriter
{
	EState	   *estate;
	ResultRelInfo *target;
	TupleTableSlot *row;		/* virtual; the row being built */
	TupleDesc	buffer_descriptor;	/* for the slots of buffered rows */
	ExprState **defaults;		/* by column; prepared when first needed */
	void	  **domain_caches;	/* by column */
} TableWriter;

/* Enough of a change to name it in an error. */
typedef struct ChangeLabel
{
	const UndoTable *table;		/* NULL between rows */
	DmlKind		kind;
	TransactionId xid;
	XLogRecPtr	lsn;
} ChangeLabel;

struct UndoWriter
{
	const Undo *undo;
	ErrorContextCallback callback;
	ChangeLabel current;

	const UndoTable *buffered_table;	/* the one that the slots fit */
	int			nslots;
	int			nbuffered;
	Size		buffered_bytes;
	TupleTableSlot *slots[MAX_BUFFERED_ROWS];
	ChangeLabel labels[MAX_BUFFERED_ROWS];
};

static void
describe_change(void *argument)
{
	static const char *const undone[] = {
		[DML_INSERT] = "delete",[DML_UPDATE] = "update",[DML_DELETE] = "insert"
	};
	const ChangeLabel *label = argument;

	if (label->table != NULL)
		errcontext("undoing the %s at %X/%X on table %s by transaction %u", undone[label->kind],
				   LSN_FORMAT_ARGS(label->lsn), label->table->desc->sql_name, label->xid);
}

/*
 * Prepare to write to the undo's tables, which must be open, and locked against
 * other writers.  The active snapshot must be the caller's own copy: it is
 * advanced to show each row that is written.
 */
UndoWriter *
undo_write_begin(const Undo *undo)
{
	UndoWriter *writer = MemoryContextAllocZero(undo->context, sizeof(UndoWriter));

	writer->undo = undo;
	writer->callback = (ErrorContextCallback)
	{
		error_context_stack, describe_change, &writer->current
	};
	error_context_stack = &writer->callback;
	return writer;
}

static TableWriter *
create_table_writer(Relation relation)
{
	TableWriter *result = palloc0(sizeof(TableWriter));
	int			ncolumns = RelationGetDescr(relation)->natts;
	EState	   *estate = result->estate = CreateExecutorState();

	/* Calling every column updated has all generated ones computed. */
	executor_set_target(estate, relation,
						bms_add_range(NULL, 1 - FirstLowInvalidHeapAttributeNumber,
									  ncolumns - FirstLowInvalidHeapAttributeNumber));
	estate->es_snapshot = GetActiveSnapshot();

	/* Some minor releases have a longer struct than their neighbors. */
	result->target = palloc0(2 * sizeof(ResultRelInfo));
	InitResultRelInfo(result->target, relation, 1, NULL, 0);
	result->target->ri_TrigDesc = NULL;
	ExecOpenIndices(result->target, false);

	result->row = ExecInitExtraTupleSlot(estate, RelationGetDescr(relation), &TTSOpsVirtual);

	/*
	 * A copy is not reference-counted.  Hundreds of references to the table's
	 * own would slow down the one that each check for uniqueness takes.
	 */
	result->buffer_descriptor = CreateTupleDescCopy(RelationGetDescr(relation));
	result->defaults = palloc0(ncolumns * sizeof(ExprState *));
	result->domain_caches = palloc0(ncolumns * sizeof(void *));
	return result;
}

/* Start on a step's row, and return the writer of its table. */
static TableWriter *
begin_row(UndoWriter *writer, const UndoStep *step)
{
	TableAccess *access = step->table->access;

	if (access->writer == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->undo->context);

		access->writer = create_table_writer(access->relation);
		MemoryContextSwitchTo(caller);
	}

	writer->current = (ChangeLabel)
	{
		step->table, step->kind, step->change->xid, step->change->lsn
	};
	ResetPerTupleExprContext(access->writer->estate);
	ExecClearTuple(access->writer->row);
	return access->writer;
}

/* Let later lookups see what has been written. */
static void
end_command(UndoWriter *writer)
{
	writer->current.table = NULL;
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}

static NullableDatum
default_value(TableWriter *table, int i)
{
	NullableDatum value = {.isnull = true};

	if (table->defaults[i] == NULL)
	{
		Node	   *expression = build_column_default(table->target->ri_RelationDesc, i + 1);
		MemoryContext caller = MemoryContextSwitchTo(table->estate->es_query_cxt);

		table->defaults[i] = ExecPrepareExpr(copyObject((Expr *) expression), table->estate);
		MemoryContextSwitchTo(caller);
	}
	if (table->defaults[i] != NULL)
		value.value = ExecEvalExprSwitchContext(table->defaults[i], GetPerTupleExprContext(table->estate),
												&value.isnull);
	return value;
}

static void
set_column(TableWriter *table, const Column *column, int i, NullableDatum value)
{
	if (column->is_domain)
		domain_check(value.value, value.isnull, TupleDescAttr(table->row->tts_tupleDescriptor, i)->atttypid,
					 &table->domain_caches[i], table->estate->es_query_cxt);
	table->row->tts_values[i] = value.value;
	table->row->tts_isnull[i] = value.isnull;
}

static void
drop_slots(UndoWriter *writer)
{
	while (writer->nslots > 0)
		ExecDropSingleTupleTableSlot(writer->slots[--writer->nslots]);
}

/* Write the buffered rows. */
void
undo_write_flush(UndoWriter *writer)
{
	TableWriter *table;

	if (writer->nbuffered == 0)
		return;

	table = writer->buffered_table->access->writer;
	table_multi_insert(table->target->ri_RelationDesc, writer->slots, writer->nbuffered,
					   GetCurrentCommandId(true), 0, NULL);
	for (int i = 0; i < writer->nbuffered; i++)
	{
		writer->current = writer->labels[i];
		ResetPerTupleExprContext(table->estate);

		/*
		 * The deferrable constraints that this returns are checked at the
		 * end.
		 */
		if (table->target->ri_NumIndices > 0)
			(void) ExecInsertIndexTuples(table->target, writer->slots[i], table->estate,
										 false, false, NULL, NIL, false);
	}
	writer->nbuffered = 0;
	writer->buffered_bytes = 0;
	end_command(writer);
}

/* Insert the step's "to" row.  Columns that it does not know get their defaults. */
void
undo_write_insert(UndoWriter *writer, const UndoStep *step)
{
	const TableDesc *desc = step->table->desc;
	Relation	relation = step->table->access->relation;
	const TupleConstr *constraints = RelationGetDescr(relation)->constr;
	TableWriter *table;

	if (writer->buffered_table != step->table)
	{
		undo_write_flush(writer);
		drop_slots(writer);
		writer->buffered_table = step->table;
	}

	table = begin_row(writer, step);
	for (int i = 0; i < desc->ncolumns; i++)
	{
		if (column_is_insertable(&desc->columns[i]))
			set_column(table, &desc->columns[i], i,
					   step->to.known[i] ? row_image_value(&step->to, i) : default_value(table, i));
		else
			table->row->tts_isnull[i] = true;
	}
	ExecStoreVirtualTuple(table->row);
	table->row->tts_tableOid = desc->relid;

	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(table->target, table->estate, table->row, CMD_INSERT);
	if (constraints != NULL)
		ExecConstraints(table->target, table->row, table->estate);
	if (relation->rd_rel->relispartition)
		(void) ExecPartitionCheck(table->target, table->row, table->estate, true);

	if (writer->nbuffered == writer->nslots)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->undo->context);

		writer->slots[writer->nslots++] = MakeSingleTupleTableSlot(table->buffer_descriptor,
																   table_slot_callbacks(relation));
		MemoryContextSwitchTo(caller);
	}
	ExecCopySlot(writer->slots[writer->nbuffered], table->row);
	writer->labels[writer->nbuffered++] = writer->current;
	writer->buffered_bytes += step->change->size;
	writer->current.table = NULL;

	if (step->new_tid != NULL)
	{
		TupleTableSlot *slot = writer->slots[writer->nbuffered - 1];

		undo_write_flush(writer);
		*step->new_tid = slot->tts_tid;
	}
	else if (writer->nbuffered == MAX_BUFFERED_ROWS || writer->buffered_bytes >= MAX_BUFFERED_BYTES)
		undo_write_flush(writer);
}

/*
 * Under a snapshot that lasts for the whole transaction, the row that we found
 * may have been replaced before we locked the table.
 */
static void
check_serialization(const TableAccess *access)
{
	if (IsolationUsesXactSnapshot() &&
		!table_tuple_satisfies_snapshot(access->relation, access->found, SnapshotSelf))
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent update"),
				errhint("Beside other writers, run flashback() at isolation level READ COMMITTED."));
}

/* Update or delete the row that undo_access_find() has just found for the step. */
void
undo_write_found(UndoWriter *writer, const UndoStep *step)
{
	const TableDesc *desc = step->table->desc;
	TupleTableSlot *found = step->table->access->found;
	TableWriter *table = begin_row(writer, step);

	Assert(writer->nbuffered == 0);
	check_serialization(step->table->access);
	if (step->kind == DML_DELETE)
	{
		ExecSimpleRelationDelete(table->target, table->estate, NULL, found);
		end_command(writer);
		return;
	}

	slot_getallattrs(found);
	for (int i = 0; i < desc->ncolumns; i++)
	{
		table->row->tts_values[i] = found->tts_values[i];
		table->row->tts_isnull[i] = found->tts_isnull[i] || desc->columns[i].is_dropped;
		if (step->assigned[i])
			set_column(table, &desc->columns[i], i, row_image_value(&step->to, i));
	}
	ExecStoreVirtualTuple(table->row);
	table->row->tts_tableOid = desc->relid;

	ExecSimpleRelationUpdate(table->target, table->estate, NULL, found, table->row);
	if (step->new_tid != NULL)
		*step->new_tid = table->row->tts_tid;
	end_command(writer);
}

/* Flush, and release what the writer holds.  Call this before the tables are closed. */
void
undo_write_end(UndoWriter *writer)
{
	ListCell   *cell;

	undo_write_flush(writer);
	drop_slots(writer);
	foreach(cell, writer->undo->tables)
	{
		TableWriter *table = ((UndoTable *) lfirst(cell))->access->writer;

		if (table == NULL)
			continue;
		ExecCloseIndices(table->target);
		ExecResetTupleTable(table->estate->es_tupleTable, false);
		FreeExecutorState(table->estate);
	}
	error_context_stack = writer->callback.previous;
}
