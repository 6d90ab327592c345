/*
 * change_scan.h
 *	  Streaming changes into the executor, for change_log and changes() alike.
 */
#ifndef SLOTCTL_CHANGE_SCAN_H
#define SLOTCTL_CHANGE_SCAN_H

#include "commands/explain.h"

#include "changes/change_quals.h"

/* Starting workers is costly, and nothing is known of how much they will find. */
#define CHANGE_SCAN_ROWS 10000.0
#define CHANGE_SCAN_STARTUP_COST 1000.0
#define CHANGE_SCAN_TOTAL_COST 5000.0

typedef struct ChangeScan ChangeScan;

/* Fills in the query that a scan's conditions then restrict. */
typedef void (*ChangeSource) (ChangeQuery *query, void *argument);

extern List *change_scan_plan(RelOptInfo *rel, List **operands);

extern ChangeScan *change_scan_begin(ScanState *node, int ncolumns, List *plan, List *operands,
									 ChangeSource source, void *argument);
extern TupleTableSlot *change_scan_next(ChangeScan *scan);
extern void change_scan_reset(ChangeScan *scan);
extern void change_scan_explain(ChangeScan *scan, List *expressions, struct ExplainState *explain);

#endif							/* SLOTCTL_CHANGE_SCAN_H */
