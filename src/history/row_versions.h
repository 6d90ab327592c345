/*
 * row_versions.h
 *	  Reading a catalog's row versions, whether live or dead.
 */
#ifndef SLOTCTL_ROW_VERSIONS_H
#define SLOTCTL_ROW_VERSIONS_H

#include "access/htup.h"
#include "access/tupdesc.h"

/* The row is valid only during the call.  No buffer is locked meanwhile. */
typedef void (*RowVisitor) (HeapTuple row, TupleDesc columns, void *arg);

extern void row_versions_scan(Oid catalog, bool all_pages, RowVisitor visit, void *arg);
extern TransactionId row_inserter(HeapTuple row);
extern TransactionId row_deleter(HeapTuple row);
extern TransactionId oldest_xid_with_status(void);
extern bool row_is_user_catalog(HeapTuple row, TupleDesc columns);

#endif							/* SLOTCTL_ROW_VERSIONS_H */
