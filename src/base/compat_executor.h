/*
 * compat_executor.h
 *	  The part of compat.h that only code which writes to tables needs.
 */
#ifndef SLOTCTL_COMPAT_EXECUTOR_H
#define SLOTCTL_COMPAT_EXECUTOR_H

#include "access/genam.h"
#include "executor/executor.h"
#include "parser/parse_relation.h"
#include "utils/acl.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 160000
#define ExecInsertIndexTuples(target, slot, estate, update, no_error, conflict, arbiters, summarizing) \
	ExecInsertIndexTuples(target, slot, estate, update, no_error, conflict, arbiters)
#define schema_aclcheck(schema, role, mode) pg_namespace_aclcheck(schema, role, mode)
#else
#define schema_aclcheck(schema, role, mode) object_aclcheck(NamespaceRelationId, schema, role, mode)
#endif

#if PG_VERSION_NUM < 180000
#define index_beginscan(heap, index, snapshot, instrument, nkeys, norderbys) \
	index_beginscan(heap, index, snapshot, nkeys, norderbys)
#endif

/*
 * Gives an executor state a range table of just this relation, which is locked.
 * "updated" is as a range table entry has it.
 */
static inline void
executor_set_target(EState *estate, Relation relation, Bitmapset *updated)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);
#if PG_VERSION_NUM >= 160000
	List	   *permissions = NIL;
#endif

	entry->rtekind = RTE_RELATION;
	entry->relid = RelationGetRelid(relation);
	entry->relkind = relation->rd_rel->relkind;
	entry->rellockmode = AccessShareLock;
#if PG_VERSION_NUM >= 180000
	addRTEPermissionInfo(&permissions, entry)->updatedCols = updated;
	ExecInitRangeTable(estate, list_make1(entry), permissions, bms_make_singleton(1));
#elif PG_VERSION_NUM >= 160000
	addRTEPermissionInfo(&permissions, entry)->updatedCols = updated;
	ExecInitRangeTable(estate, list_make1(entry), permissions);
#else
	entry->updatedCols = entry->extraUpdatedCols = updated;
	ExecInitRangeTable(estate, list_make1(entry));
#endif
}

#endif							/* SLOTCTL_COMPAT_EXECUTOR_H */
