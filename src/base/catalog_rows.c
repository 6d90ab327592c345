/*
 * catalog_rows.c
 *	  Reading rows of a system catalog, past the server's caches.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "utils/fmgroids.h"

#include "base/catalog_rows.h"

/*
 * Returns copies of the HeapTuples that match the keys of the index, in the
 * current memory context.  A NULL snapshot means the catalog snapshot, which is
 * the historic one while decoding.  Needs a transaction.
 */
List *
catalog_rows(Oid catalog, Oid index, int nkeys, ScanKey keys, Snapshot snapshot)
{
	Relation	relation = table_open(catalog, AccessShareLock);
	SysScanDesc scan = systable_beginscan(relation, index, true, snapshot, nkeys, keys);
	List	   *rows = NIL;
	HeapTuple	tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return rows;
}

/* The same for the rows that have an OID in the index's first column. */
List *
catalog_rows_of(Oid catalog, Oid index, AttrNumber column, Oid value, Snapshot snapshot)
{
	ScanKeyData key;

	catalog_key_init(&key, column, value);
	return catalog_rows(catalog, index, 1, &key, snapshot);
}

/* Makes the key "column = value". */
void
catalog_key_init(ScanKey key, AttrNumber column, Oid value)
{
	ScanKeyInit(key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
}
