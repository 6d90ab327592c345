/*
 * table_filter.h
 *	  Which tables a user's list of names stands for.
 */
#ifndef SLOTCTL_TABLE_FILTER_H
#define SLOTCTL_TABLE_FILTER_H

#include "lib/stringinfo.h"
#include "utils/array.h"
#include "utils/snapshot.h"

typedef struct TableChoice TableChoice;

/* In the caller. */
extern TableChoice *table_choice_parse(ArrayType *names, int elevel);
extern bool table_choice_is_settled(const TableChoice *choice);
extern void table_choice_pack(StringInfo out, const TableChoice *choice);

/* In a worker. */
extern TableChoice *table_choice_unpack(StringInfo in);
extern bool table_choice_includes(TableChoice *choice, Oid relid, Snapshot snapshot);
extern void table_choice_report(const TableChoice *choice);

#endif							/* SLOTCTL_TABLE_FILTER_H */
