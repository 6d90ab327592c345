/*
 * changes_fdw.c
 *	  The foreign table change_log: all changes in the window.
 */
#include "postgres.h"

#include "foreign/fdwapi.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"

#include "base/compat.h"
#include "changes/change_scan.h"
#include "failover/promotion.h"
#include "history/window.h"
#include "restart/restart_point.h"
#include "wal/wal_segments.h"

PG_FUNCTION_INFO_V1(slotctl_change_log_handler);

/* What a scan's path tells its plan. */
typedef struct LogPlan
{
	List	   *scan;
	List	   *operands;
} LogPlan;

static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	rel->tuples = CHANGE_SCAN_ROWS;
	rel->rows = clamp_row_est(rel->tuples * clauselist_selectivity(root, rel->baserestrictinfo,
																   0, JOIN_INNER, NULL));
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	LogPlan    *plan = palloc0(sizeof(LogPlan));

	plan->scan = change_scan_plan(rel, &plan->operands);
	rel->fdw_private = plan;
	add_path(rel, (Path *) create_foreignscan_path(root, rel, NULL, rel->rows, 0,
												   CHANGE_SCAN_STARTUP_COST, CHANGE_SCAN_TOTAL_COST,
												   NIL, rel->lateral_relids, NULL, NIL, NIL));
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path,
		  List *targets, List *clauses, Plan *outer)
{
	LogPlan    *plan = rel->fdw_private;

	return make_foreignscan(targets, extract_actual_clauses(clauses, false), rel->relid,
							copyObject(plan->operands), plan->scan, NIL, NIL, outer);
}

/* Where the window starts; without one, the oldest position that works. */
static XLogRecPtr
oldest_position(void)
{
	XLogRecPtr	oldest;

	promotion_check_wait();
	oldest = window_read().oldest.lsn;
	if (XLogRecPtrIsInvalid(oldest))
		oldest = restart_point_first_position(InvalidXLogRecPtr, wal_now());
	if (XLogRecPtrIsInvalid(oldest))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("no position can be decoded exactly yet"),
				errhint("slotctl.history tells what history is waiting for."));
	return oldest;
}

/* Every pass of a scan ends where the first did. */
static void
whole_window(ChangeQuery *query, void *argument)
{
	XLogRecPtr *end = argument;

	change_query_init(query);
	query->is_window = true;
	query->start = oldest_position();
	if (XLogRecPtrIsInvalid(*end))
		*end = wal_now();
	query->end = *end;
}

static void
begin_scan(ForeignScanState *node, int flags)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	TupleDesc	descriptor = RelationGetDescr(node->ss.ss_currentRelation);
	int			ncolumns = descriptor->natts == CHANGE_BASIC_COLUMNS ? CHANGE_BASIC_COLUMNS : CHANGE_COLUMNS;

	change_row_check_descriptor(descriptor, ncolumns);
	node->fdw_state = change_scan_begin(&node->ss, ncolumns, plan->fdw_private, plan->fdw_exprs,
										whole_window, palloc0(sizeof(XLogRecPtr)));
}

static TupleTableSlot *
next_row(ForeignScanState *node)
{
	return change_scan_next(node->fdw_state);
}

static void
reset_scan(ForeignScanState *node)
{
	change_scan_reset(node->fdw_state);
}

static void
explain_scan(ForeignScanState *node, ExplainState *explain)
{
	change_scan_explain(node->fdw_state, ((ForeignScan *) node->ss.ps.plan)->fdw_exprs, explain);
}

/* The handler of the foreign data wrapper. */
Datum
slotctl_change_log_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = reset_scan;
	routine->EndForeignScan = reset_scan;
	routine->ExplainForeignScan = explain_scan;
	PG_RETURN_POINTER(routine);
}
