/*
 * compat_rows.h
 *	  Differences between servers that matter to reading and undoing changes.
 */
#ifndef SLOTCTL_COMPAT_ROWS_H
#define SLOTCTL_COMPAT_ROWS_H

#include "catalog/pg_index.h"
#include "commands/explain.h"
#include "optimizer/pathnode.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#if PG_VERSION_NUM < 150000
#include "catalog/indexing.h"
#define index_nulls_not_distinct(index) false
#else
#define index_nulls_not_distinct(index) ((index)->indnullsnotdistinct)
#endif

#if PG_VERSION_NUM < 160000
#include "replication/snapbuild.h"
#define SnapBuildGetOrBuildSnapshot(builder) \
	SnapBuildGetOrBuildSnapshot(builder, InvalidTransactionId)
#endif

#if PG_VERSION_NUM < 170000
#define create_foreignscan_path(root, rel, target, rows, disabled, startup, total, keys, outer, path, clauses, private) \
	create_foreignscan_path(root, rel, target, rows, startup, total, keys, outer, path, private)
#elif PG_VERSION_NUM < 180000
#define create_foreignscan_path(root, rel, target, rows, disabled, startup, total, keys, outer, path, clauses, private) \
	create_foreignscan_path(root, rel, target, rows, startup, total, keys, outer, path, clauses, private)
#endif

#endif							/* SLOTCTL_COMPAT_ROWS_H */
