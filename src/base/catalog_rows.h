/*
 * catalog_rows.h
 *	  Reading rows of a system catalog, past the server's caches.
 */
#ifndef SLOTCTL_CATALOG_ROWS_H
#define SLOTCTL_CATALOG_ROWS_H

#include "access/htup_details.h"
#include "access/skey.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* The Form_pg_* of the row in a list's cell. */
#define lfirst_form(cell) ((void *) GETSTRUCT((HeapTuple) lfirst(cell)))

extern List *catalog_rows(Oid catalog, Oid index, int nkeys, ScanKey keys, Snapshot snapshot);
extern List *catalog_rows_of(Oid catalog, Oid index, AttrNumber column, Oid value, Snapshot snapshot);
extern void catalog_key_init(ScanKey key, AttrNumber column, Oid value);

#endif							/* SLOTCTL_CATALOG_ROWS_H */
