/*
 * table_filter.h
 *	  Which tables a user's list of names stands for.
 */
#ifndef SLOTCTL_TABLE_FILTER_H
#define SLOTCTL_TABLE_FILTER_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"
#include "utils/array.h"
#include "utils/snapshot.h"

#include "restart/proof_scope.h"

typedef struct TableFilter TableFilter;

/* In the caller. */
extern TableFilter *table_filter_parse(ArrayType *names, int elevel);
extern TableFilter *table_filter_for_relations(List *relids);
extern bool table_filter_is_settled(const TableFilter *filter);
extern ProofScope *table_filter_scope(const TableFilter *filter);
extern void table_filter_pack(StringInfo out, const TableFilter *filter);

/* In a worker. */
extern TableFilter *table_filter_unpack(StringInfo in);
extern bool table_filter_includes(TableFilter *filter, Oid relid);
extern bool table_filter_see_change(TableFilter *filter, Oid relid, Snapshot snapshot);
extern void table_filter_report(const TableFilter *filter);

#endif							/* SLOTCTL_TABLE_FILTER_H */
