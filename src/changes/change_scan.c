/*
 * change_scan.c
 *	  Streaming changes into the executor, for change_log and changes() alike.
 *
 * Workers start when the first row is wanted and stop after the last, or when
 * the scan is reset.  A row's values point into the reader's buffer.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/checks.h"
#include "base/compat.h"
#include "changes/change_hints.h"
#include "changes/change_scan.h"

struct ChangeScan
{
	ScanState  *node;
	int			ncolumns;		/* that the node has */
	uint32		columns;		/* that the query uses */
	List	   *conditions;
	List	   *operands;		/* their states */
	ChangeSource source;
	void	   *argument;

	MemoryContext context;		/* holds what lasts for one pass */
	bool		has_query;		/* has there been a pass? */
	bool		has_started;
	bool		awaits_first_row;	/* in the first pass? */
	ChangeQuery query;
	RangeReader *reader;		/* NULL unless workers are running */
};

/* What a plan must carry for change_scan_begin(), besides the operands. */
List *
change_scan_plan(RelOptInfo *rel, List **operands)
{
	return list_make2(makeInteger(change_columns_needed(rel)),
					  change_quals_find(rel, operands));
}

/*
 * Prepare a scan, and check the user's rights.  The node's scan slot must begin
 * with the first ncolumns columns of change_log.
 */
ChangeScan *
change_scan_begin(ScanState *node, int ncolumns, List *plan, List *operands,
				  ChangeSource source, void *argument)
{
	ChangeScan *scan = palloc0(sizeof(ChangeScan));

	require_replication();

	scan->node = node;
	scan->ncolumns = ncolumns;
	scan->columns = intVal(linitial(plan)) & (COLUMN_BIT(ncolumns) - 1);
	scan->conditions = lsecond(plan);
	scan->operands = ExecInitExprList(operands, &node->ps);
	scan->source = source;
	scan->argument = argument;
	scan->context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl scan",
										  ALLOCSET_DEFAULT_SIZES);
	return scan;
}

static void
make_query(ChangeScan *scan)
{
	ChangeQuery *query = &scan->query;
	MemoryContext caller;

	MemoryContextReset(scan->context);
	caller = MemoryContextSwitchTo(scan->context);

	scan->source(query, scan->argument);
	query->columns = scan->columns;
	query->has_root_table = scan->ncolumns > CHANGE_ROOT_TABLE;

	/* What a former name means depends on the whole range being read. */
	if (query->tables == NULL || table_filter_is_settled(query->tables))
	{
		XLogRecPtr	oldest = query->start;
		List	   *unknown_ops = change_quals_apply(query, scan->conditions, scan->operands,
													 scan->node->ps.ps_ExprContext);

		if (!scan->has_query && scan->conditions != NIL)
			change_hints_before_scan(query, oldest, unknown_ops);
		change_quals_narrow(query);
	}
	scan->has_query = true;
	MemoryContextSwitchTo(caller);
}

static void
start_workers(ChangeScan *scan)
{
	MemoryContext caller;

	scan->awaits_first_row = !scan->has_query;
	make_query(scan);
	scan->has_started = true;

	/* With no condition to blame, an empty range is checked like any other. */
	if (scan->query.start == scan->query.end && scan->conditions != NIL)
		return;

	caller = MemoryContextSwitchTo(scan->context);
	scan->reader = change_query_open(&scan->query);
	MemoryContextSwitchTo(caller);
}

static void
stop_workers(ChangeScan *scan)
{
	RangeReader *reader = scan->reader;

	scan->reader = NULL;
	if (reader != NULL)
		range_close(reader);
}

/* Put the next row in the node's scan slot, which is left empty at the end. */
TupleTableSlot *
change_scan_next(ChangeScan *scan)
{
	TupleTableSlot *slot = ExecClearTuple(scan->node->ss_ScanTupleSlot);
	StringInfoData row;

	if (!scan->has_started)
		start_workers(scan);

	if (scan->reader == NULL || !range_next(scan->reader, &row))
	{
		stop_workers(scan);
		if (scan->awaits_first_row)
			change_hints_after_empty_scan(&scan->query);
		scan->awaits_first_row = false;
		return slot;
	}

	scan->awaits_first_row = false;
	change_row_values((ChangeRow *) row.data, scan->ncolumns, slot->tts_values, slot->tts_isnull);
	return ExecStoreVirtualTuple(slot);
}

/* End a pass.  Another may follow, with new values for the operands. */
void
change_scan_reset(ChangeScan *scan)
{
	stop_workers(scan);
	scan->has_started = false;
}

/* Does an expression need a value that only running the plan gives? */
static bool
needs_execution(Node *node, void *parameters)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN || parameters == NULL;
	if (IsA(node, SubPlan))
		return true;
	return expression_tree_walker(node, needs_execution, parameters);
}

static void
explain_filters(const ChangeQuery *query, ExplainState *explain)
{
	List	   *xids = NIL;
	List	   *ops = NIL;

	for (int i = 0; i < query->nxids; i++)
		xids = lappend(xids, psprintf("%u", query->xids[i]));
	for (int op = 0; op < CHANGE_OPS && query->ops != ALL_OPS; op++)
	{
		if (query->ops & OP_BIT(op))
			ops = lappend(ops, pstrdup(change_op_names[op]));
	}

	if (xids != NIL)
		ExplainPropertyList("Transactions", xids, explain);
	if (query->schema_names != NIL)
		ExplainPropertyList("Schemas", query->schema_names, explain);
	if (query->table_names != NIL)
		ExplainPropertyList("Tables", query->table_names, explain);
	if (query->root_names != NIL)
		ExplainPropertyList("Root Tables", query->root_names, explain);
	if (ops != NIL)
		ExplainPropertyList("Operations", ops, explain);
}

/*
 * Show the range and the filters of the latest pass, or those that a pass
 * would have now.  "expressions" are all that these depend on.
 */
void
change_scan_explain(ChangeScan *scan, List *expressions, ExplainState *explain)
{
	if (!scan->has_query && !explain->analyze &&
		!contain_volatile_functions((Node *) expressions) &&
		!needs_execution((Node *) expressions, scan->node->ps.state->es_param_list_info))
		make_query(scan);

	if (!scan->has_query)
	{
		ExplainPropertyText("Range", "chosen when the scan starts", explain);
		return;
	}

	ExplainPropertyText("Range", psprintf("%X/%X to %X/%X", LSN_FORMAT_ARGS(scan->query.start),
										  LSN_FORMAT_ARGS(scan->query.end)), explain);
	ExplainPropertyInteger("Range Size", "bytes", scan->query.end - scan->query.start, explain);
	explain_filters(&scan->query, explain);
}
