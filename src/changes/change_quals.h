/*
 * change_quals.h
 *	  Using a query's WHERE clause and select list to decode less.
 */
#ifndef SLOTCTL_CHANGE_QUALS_H
#define SLOTCTL_CHANGE_QUALS_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "changes/change_query.h"

/* Among the columns needed: the query uses the row as a value. */
#define WHOLE_ROW COLUMN_BIT(CHANGE_COLUMNS)

/* When planning. */
extern uint32 change_columns_needed(RelOptInfo *rel);
extern List *change_quals_find(RelOptInfo *rel, List **operands);

/* When running. */
extern List *change_quals_apply(ChangeQuery *query, List *conditions, List *states,
								ExprContext *context);
extern void change_quals_narrow(ChangeQuery *query);
extern void change_quals_narrow_to_commits(ChangeQuery *query);

#endif							/* SLOTCTL_CHANGE_QUALS_H */
