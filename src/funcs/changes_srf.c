/*
 * changes_srf.c
 *	  The function changes(), and the scan that stands in for it.
 *
 * A function in FROM cannot know which of its columns are used, and all its
 * rows are stored before the first is seen.  So where it can, the planner is
 * given a custom scan in the call's place, which streams like change_log and
 * builds only what is used.  The rows are the same either way.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "changes/change_scan.h"
#include "funcs/change_args.h"

PG_FUNCTION_INFO_V1(slotctl_changes);
PG_FUNCTION_INFO_V1(slotctl_changes_support);

typedef struct CallScanState
{
	CustomScanState node;
	SetExprState *call;
	ChangeScan *scan;
	TupleDesc	row_type;		/* if the row as a value is an extra column */
} CallScanState;

static set_rel_pathlist_hook_type next_pathlist_hook = NULL;
static Oid	support_function = InvalidOid;

/* changes(start_at, end_at, tables), where no scan stands in for the call. */
Datum
slotctl_changes(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ChangeQuery query;
	RangeReader *reader;
	StringInfoData row;

	change_args_read(&query, fcinfo, WARNING);
	InitMaterializedSRF(fcinfo, 0);
	change_row_check_descriptor(result->setDesc, CHANGE_BASIC_COLUMNS);

	reader = change_query_open(&query);
	while (range_next(reader, &row))
	{
		Datum		values[CHANGE_BASIC_COLUMNS];
		bool		isnull[CHANGE_BASIC_COLUMNS];

		change_row_values((ChangeRow *) row.data, CHANGE_BASIC_COLUMNS, values, isnull);
		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	}
	range_close(reader);
	return (Datum) 0;
}

static void
query_from_call(ChangeQuery *query, void *argument)
{
	CallScanState *state = argument;
	FunctionCallInfo fcinfo = state->call->fcinfo;
	ListCell   *cell;

	foreach(cell, state->call->args)
	{
		NullableDatum *datum = &fcinfo->args[foreach_current_index(cell)];

		datum->value = ExecEvalExpr(lfirst(cell), state->node.ss.ps.ps_ExprContext, &datum->isnull);
	}
	change_args_read(query, fcinfo, WARNING);
}

/* The plan's expressions are the call, and then the operands of conditions. */
static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
	CallScanState *state = (CallScanState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	TupleDesc	row_type = ExecTypeFromTL(list_truncate(list_copy(plan->custom_scan_tlist),
														CHANGE_BASIC_COLUMNS));

	change_row_check_descriptor(row_type, CHANGE_BASIC_COLUMNS);
	if (list_length(plan->custom_scan_tlist) > CHANGE_BASIC_COLUMNS)
		state->row_type = BlessTupleDesc(row_type);

	/* This also checks the right to execute the function. */
	state->call = ExecInitTableFunctionResult(linitial(plan->custom_exprs),
											  node->ss.ps.ps_ExprContext, &node->ss.ps);
	state->scan = change_scan_begin(&node->ss, CHANGE_BASIC_COLUMNS, plan->custom_private,
									list_copy_tail(plan->custom_exprs, 1), query_from_call, state);
}

static void
add_whole_row(TupleTableSlot *slot, TupleDesc row_type, ExprContext *context)
{
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	slot->tts_values[CHANGE_BASIC_COLUMNS] =
		PointerGetDatum(heap_form_tuple(row_type, slot->tts_values, slot->tts_isnull)->t_data);
	slot->tts_isnull[CHANGE_BASIC_COLUMNS] = false;
	MemoryContextSwitchTo(caller);
}

/* Not ExecScan(): when rechecking an update, it would take this for a join. */
static TupleTableSlot *
next_row(CustomScanState *node)
{
	CallScanState *state = (CallScanState *) node;
	PlanState  *plan = &node->ss.ps;

	for (;;)
	{
		TupleTableSlot *slot;

		CHECK_FOR_INTERRUPTS();
		ResetExprContext(plan->ps_ExprContext);
		slot = change_scan_next(state->scan);
		if (TupIsNull(slot))
			return NULL;
		if (state->row_type != NULL)
			add_whole_row(slot, state->row_type, plan->ps_ExprContext);

		plan->ps_ExprContext->ecxt_scantuple = slot;
		if (ExecQual(plan->qual, plan->ps_ExprContext))
			return plan->ps_ProjInfo != NULL ? ExecProject(plan->ps_ProjInfo) : slot;
		InstrCountFiltered1(node, 1);
	}
}

static void
reset_scan(CustomScanState *node)
{
	change_scan_reset(((CallScanState *) node)->scan);
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	List	   *expressions = ((CustomScan *) node->ss.ps.plan)->custom_exprs;

	change_scan_explain(((CallScanState *) node)->scan,
						list_concat_copy(linitial_node(FuncExpr, expressions)->args,
										 list_copy_tail(expressions, 1)),
						explain);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = "changes",
		.BeginCustomScan = begin_scan,
		.ExecCustomScan = next_row,
		.EndCustomScan = reset_scan,
		.ReScanCustomScan = reset_scan,
		.ExplainCustomScan = explain_scan
	};
	CallScanState *state = (CallScanState *) newNode(sizeof(CallScanState), T_CustomScanState);

	state->node.methods = &methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {
	.CustomName = "slotctl.changes",
	.CreateCustomScanState = create_state
};

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
		  List *clauses, List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->methods = &scan_methods;
	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->custom_private = linitial(path->custom_private);
	plan->custom_exprs = copyObject(lsecond(path->custom_private));
	plan->custom_scan_tlist = lthird(path->custom_private);
	return &plan->scan.plan;
}

/* The call of changes() that a scan can stand in for, if this is one. */
static FuncExpr *
replaceable_call(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry)
{
	Node	   *call;

	if (entry->rtekind != RTE_FUNCTION || entry->funcordinality ||
		list_length(entry->functions) != 1 || IS_DUMMY_REL(rel))
		return NULL;

	call = linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	if (!IsA(call, FuncExpr) || get_func_support(((FuncExpr *) call)->funcid) != support_function)
		return NULL;

	/* Rechecking a concurrent update would have the scan repeat one row. */
	if (root->rowMarks != NIL)
		return NULL;

	/* A correlated subquery is better served by rows that are stored once. */
	for (PlannerInfo *outer = root->parent_root; outer != NULL; outer = outer->parent_root)
	{
		if (outer->plan_params != NIL)
			return NULL;
	}
	return (FuncExpr *) call;
}

/* What the scan gives, since there is no relation to take that from. */
static List *
scan_columns(PlannerInfo *root, RelOptInfo *rel, FuncExpr *call)
{
	RangeTblEntry *entry = root->simple_rte_array[rel->relid];
	TupleDesc	descriptor = get_expr_result_tupdesc((Node *) call, false);
	List	   *columns = NIL;

	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		Var		   *var = makeVar(rel->relid, i + 1, attribute->atttypid, attribute->atttypmod,
								  attribute->attcollation, 0);

		columns = lappend(columns, makeTargetEntry((Expr *) var, i + 1,
												   strVal(list_nth(entry->eref->colnames, i)), false));
	}

	if (change_columns_needed(rel) & WHOLE_ROW)
		columns = lappend(columns, makeTargetEntry((Expr *) makeWholeRowVar(entry, rel->relid, 0, false),
												   descriptor->natts + 1, NULL, false));
	return columns;
}

static void
replace_call(PlannerInfo *root, RelOptInfo *rel, FuncExpr *call)
{
	static const CustomPathMethods methods = {.CustomName = "changes", .PlanCustomPath = make_plan};
	CustomPath *custom = makeNode(CustomPath);
	Path	   *path = &custom->path;
	List	   *expressions = list_make1(call);
	List	   *plan = change_scan_plan(rel, &expressions);

	custom->methods = &methods;
	custom->custom_private = list_make3(plan, expressions, scan_columns(root, rel, call));
	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->param_info = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	path->rows = path->param_info != NULL ? path->param_info->ppi_rows : rel->rows;
	path->startup_cost = CHANGE_SCAN_STARTUP_COST;
	path->total_cost = CHANGE_SCAN_TOTAL_COST;

	/* Where there may be a second pass, it must not decode again. */
	if (root->parent_root != NULL || bms_membership(root->all_baserels) == BMS_MULTIPLE)
		path = (Path *) create_material_path(rel, path);

	rel->pathlist = NIL;
	add_path(rel, path);
}

static void
on_pathlist(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	FuncExpr   *call = replaceable_call(root, rel, entry);

	if (call != NULL)
		replace_call(root, rel, call);
	if (next_pathlist_hook != NULL)
		next_pathlist_hook(root, rel, index, entry);
}

/*
 * The planner asks this about every call of changes() before it makes paths.
 * Hooking in only then keeps us out of the planning of all other sessions.
 */
Datum
slotctl_changes_support(PG_FUNCTION_ARGS)
{
	if (!OidIsValid(support_function))
	{
		RegisterCustomScanMethods(&scan_methods);
		next_pathlist_hook = set_rel_pathlist_hook;
		set_rel_pathlist_hook = on_pathlist;
	}
	support_function = fcinfo->flinfo->fn_oid;
	PG_RETURN_POINTER(NULL);
}
