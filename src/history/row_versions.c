/*
 * row_versions.c
 *	  Reading a catalog's row versions, whether live or dead.
 *
 * While a slot holds a catalog_xmin, every catalog row that this or a later
 * committed transaction inserted or deleted stays in place, unfrozen.  The
 * catalogs are then a complete record of what those transactions did, and it
 * can be read without any WAL.
 *
 * VACUUM marks no page that has such a row as all-visible.  Skipping the
 * all-visible pages therefore loses none of them, and makes the cost of a scan
 * depend on how much has changed rather than on the catalog's size.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/visibilitymap.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "history/row_versions.h"

static void
visit_page(Relation relation, Page page, RowVisitor visit, void *arg)
{
	OffsetNumber last = PageGetMaxOffsetNumber(page);

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId		item = PageGetItemId(page, offset);
		HeapTupleData row = {.t_len = ItemIdGetLength(item), .t_tableOid = RelationGetRelid(relation)};

		if (!ItemIdIsNormal(item))
			continue;
		row.t_data = (HeapTupleHeader) PageGetItem(page, item);
		visit(&row, RelationGetDescr(relation), arg);
	}
}

/*
 * Calls "visit" for each row version of a catalog.  Unless all_pages is set,
 * it may leave out those that no transaction from the oldest catalog_xmin on
 * has touched.  Needs a transaction.
 */
void
row_versions_scan(Oid catalog, bool all_pages, RowVisitor visit, void *arg)
{
	Relation	relation = table_open(catalog, AccessShareLock);
	BlockNumber blocks = RelationGetNumberOfBlocks(relation);
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_BULKREAD);
	Buffer		map = InvalidBuffer;
	PGAlignedBlock page;

	for (BlockNumber block = 0; block < blocks; block++)
	{
		Buffer		buffer;

		CHECK_FOR_INTERRUPTS();
		if (!all_pages && VM_ALL_VISIBLE(relation, block, &map))
			continue;
		buffer = ReadBufferExtended(relation, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		memcpy(page.data, BufferGetPage(buffer), BLCKSZ);
		UnlockReleaseBuffer(buffer);
		visit_page(relation, page.data, visit, arg);
	}
	if (BufferIsValid(map))
		ReleaseBuffer(map);
	FreeAccessStrategy(strategy);
	table_close(relation, AccessShareLock);
}

/* The transaction that inserted the row, committed or not; FrozenTransactionId if long ago. */
TransactionId
row_inserter(HeapTuple row)
{
	return HeapTupleHeaderGetXmin(row->t_data);
}

/* The transaction that deleted or replaced the row, committed or not; or InvalidTransactionId. */
TransactionId
row_deleter(HeapTuple row)
{
	uint16		flags = row->t_data->t_infomask;

	if ((flags & HEAP_XMAX_INVALID) != 0 || HEAP_XMAX_IS_LOCKED_ONLY(flags))
		return InvalidTransactionId;
	return HeapTupleHeaderGetUpdateXid(row->t_data);
}

/* The oldest transaction of which pg_xact still tells whether it committed. */
TransactionId
oldest_xid_with_status(void)
{
	TransactionId xid;

	LWLockAcquire(XactTruncationLock, LW_SHARED);
	xid = TransamVariables->oldestClogXid;
	LWLockRelease(XactTruncationLock);
	return xid;
}

/* Does this row of pg_class describe a table with the option user_catalog_table? */
bool
row_is_user_catalog(HeapTuple row, TupleDesc columns)
{
	Form_pg_class class = (Form_pg_class) GETSTRUCT(row);
	StdRdOptions *options;
	bool		result;

	if ((class->relkind != RELKIND_RELATION && class->relkind != RELKIND_MATVIEW) ||
		class->relpersistence != RELPERSISTENCE_PERMANENT)
		return false;
	options = (StdRdOptions *) extractRelOptions(row, columns, NULL);
	if (options == NULL)
		return false;
	result = options->user_catalog_table;
	pfree(options);
	return result;
}
