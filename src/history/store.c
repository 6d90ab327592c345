/*
 * store.c
 *	  The extension's own relations, written so that logical decoding sees nothing.
 *
 * They are materialized views: WAL-logged and indexed like tables, but no
 * publication can include one and pg_dump leaves their rows out.  The heap's
 * own WAL records would still show in users' streams, a delete as a change
 * and an insert as an empty transaction.  So rows are added and deleted here
 * with generic WAL records, which decoding passes over.  What ends up on the
 * page is what the heap would have put there, and no step needs a lock that
 * would stall a standby.
 *
 * Unlike the heap, we count no row for autovacuum and mark no page as prunable.
 * store_cleanup.c reclaims the space instead, and says why.
 *
 * There is no row locking.  Writers exclude each other with history_lock().
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/generic_xlog.h"
#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "access/xloginsert.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "history/store.h"

#define MAX_STORE_COLUMNS 16

/* A storage relation as the extension's scripts make it. */
typedef struct StoreShape
{
	const char *name;
	int			since;			/* the first version that has it */
	Oid			types[MAX_STORE_COLUMNS];	/* of its columns; then zeroes */
} StoreShape;

static const StoreShape shapes[] = {
	{MARKS_RELATION, EXTENSION_1_0,
	{TIMESTAMPTZOID, LSNOID, XID8OID, XID8OID, LSNOID, LSNOID, XID8OID, INT8OID, INT8OID, OIDOID}},
	{PUBLISHED_RELATION, EXTENSION_1_0,
	{NAMEOID, OIDOID, NAMEOID, LSNOID, BOOLOID, LSNOID, BOOLOID, INT8OID, BOOLOID, LSNOID, XIDOID}},
	{DISABLED_RELATION, EXTENSION_1_0, {BOOLOID}},
	{EVENTS_RELATION, EXTENSION_1_1,
	{LSNOID, TIMESTAMPTZOID, CHAROID, NAMEOID, OIDOID, NAMEOID, BOOLOID, LSNOID, BOOLOID, INT8OID, LSNOID, LSNOID, NAMEOID, INT8OID, OIDOID}},
};

static const StoreShape *
find_shape(const char *name)
{
	for (size_t i = 0; i < lengthof(shapes); i++)
	{
		if (strcmp(shapes[i].name, name) == 0)
			return &shapes[i];
	}
	elog(ERROR, "\"%s\" is not a storage relation", name);
}

static bool
has_shape(TupleDesc descriptor, const StoreShape *shape)
{
	if (descriptor->natts >= MAX_STORE_COLUMNS || OidIsValid(shape->types[descriptor->natts]))
		return false;
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(descriptor, i);

		if (column->attisdropped || column->atttypid != shape->types[i])
			return false;
	}
	return true;
}

/* Raises an error unless we can read and write the relation's pages. */
static void
check_relation(Relation relation, const StoreShape *shape)
{
	if (relation->rd_rel->relkind != RELKIND_MATVIEW ||
		!OidIsValid(getExtensionOfObject(RelationRelationId, RelationGetRelid(relation))))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("relation \"%s\" is not the one that pg_slotctl made", shape->name),
				errhint("Drop the extension and create it again."));
	if (relation->rd_tableam != GetHeapamTableAmRoutine())
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("relation \"%s\" of pg_slotctl does not use the heap access method", shape->name),
				errhint("Create the extension with default_table_access_method set to heap."));
	if (!has_shape(RelationGetDescr(relation), shape))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("relation \"%s\" has columns that this library of pg_slotctl does not know",
					   shape->name),
				errhint("Install the library that matches the extension's version in this database, and restart the server."));
}

/* Returns the names of all storage relations, whether or not they are installed. */
List *
store_names(void)
{
	List	   *names = NIL;

	for (size_t i = 0; i < lengthof(shapes); i++)
		names = lappend(names, unconstify(char *, shapes[i].name));
	return names;
}

/*
 * Returns the OID of one of the extension's relations or indexes, or
 * InvalidOid if this database has no such object.
 */
Oid
store_find(const char *name)
{
	InstalledExtension extension;

	return extension_find(&extension) ? get_relname_relid(name, extension.schema) : InvalidOid;
}

/*
 * Opens a storage relation, and checks that it has the columns that its
 * readers and writers expect.  Returns NULL if this database lacks the
 * extension, or has a version of it from before that relation.
 */
Relation
store_open(const char *name, LOCKMODE mode)
{
	const StoreShape *shape = find_shape(name);
	InstalledExtension extension;
	Relation	relation;
	Oid			relid;

	if (!extension_find(&extension) || extension.version < shape->since)
		return NULL;
	relid = get_relname_relid(name, extension.schema);
	relation = OidIsValid(relid) ? try_relation_open(relid, mode) : NULL;
	if (relation != NULL)
		check_relation(relation, shape);
	return relation;
}

/*
 * A registered snapshot of this moment, whatever the isolation level.  Unlike
 * GetLatestSnapshot(), it can be had during a parallel query.
 */
Snapshot
store_snapshot(Relation relation)
{
	return RegisterSnapshot(GetNonHistoricCatalogSnapshot(RelationGetRelid(relation)));
}

static bool
has_changed_since(Relation relation, XLogRecPtr lsn)
{
	BlockNumber blocks = RelationGetNumberOfBlocks(relation);
	bool		changed = false;

	for (BlockNumber block = 0; block < blocks && !changed; block++)
	{
		Buffer		buffer = ReadBuffer(relation, block);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		changed = BufferGetLSNAtomic(buffer) > lsn;
		UnlockReleaseBuffer(buffer);
	}
	return changed;
}

static List *
scan_rows(Relation relation)
{
	Snapshot	snapshot = store_snapshot(relation);
	SysScanDesc scan = systable_beginscan(relation, InvalidOid, false, snapshot, 0, NULL);
	List	   *rows = NIL;
	HeapTuple	tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	return rows;
}

/*
 * Returns copies of all rows as of one moment.  A snapshot alone does not ensure
 * that, because store_freeze() does not wait for it.
 */
List *
store_rows(Relation relation)
{
	for (;;)
	{
		XLogRecPtr	start = RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : GetXLogInsertRecPtr();
		List	   *rows = scan_rows(relation);

		if (!has_changed_since(relation, start))
			return rows;
		list_free_deep(rows);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * Begins to change a locked page, and returns the copy to work on.  "map" is
 * the pinned page of the visibility map, if the page is all-visible.
 *
 * A generic record holds the bytes that changed.  That will not do where a
 * standby's page can differ in just those bytes, or not exist: then the
 * caller asks for the whole page.
 */
static Page
begin_change(GenericXLogState *change, Relation relation, Buffer buffer, Buffer map,
			 bool whole_page)
{
	Page		page;

	if (PageIsAllVisible(BufferGetPage(buffer)))
	{
		(void) visibilitymap_clear(relation, BufferGetBlockNumber(buffer), map,
								   VISIBILITYMAP_VALID_BITS);
		LockBuffer(map, BUFFER_LOCK_EXCLUSIVE);
		START_CRIT_SECTION();
		MarkBufferDirty(map);
		(void) log_newpage_buffer(map, false);
		END_CRIT_SECTION();
		LockBuffer(map, BUFFER_LOCK_UNLOCK);
		whole_page = true;
	}
	page = GenericXLogRegisterBuffer(change, buffer, whole_page ? GENERIC_XLOG_FULL_IMAGE : 0);
	PageClearAllVisible(page);
	return page;
}

static void
finish_change(GenericXLogState *change, Buffer buffer, Buffer map)
{
	(void) GenericXLogFinish(change);
	UnlockReleaseBuffer(buffer);
	if (BufferIsValid(map))
		ReleaseBuffer(map);
}

/* Evaluates no expression, so that a worker runs nobody's code. */
static void
insert_index_entries(Relation relation, ItemPointer tid, const Datum *values, const bool *nulls)
{
	ListCell   *cell;

	foreach(cell, RelationGetIndexList(relation))
	{
		Relation	index = index_open(lfirst_oid(cell), RowExclusiveLock);
		IndexInfo  *info = BuildIndexInfo(index);
		Datum		keys[INDEX_MAX_KEYS];
		bool		null_keys[INDEX_MAX_KEYS];

		if (info->ii_Expressions != NIL || info->ii_Predicate != NIL)
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot maintain index \"%s\", which has an expression",
						   RelationGetRelationName(index)),
					errhint("Drop the index."));
		for (int i = 0; i < info->ii_NumIndexAttrs; i++)
		{
			keys[i] = values[info->ii_IndexAttrNumbers[i] - 1];
			null_keys[i] = nulls[info->ii_IndexAttrNumbers[i] - 1];
		}
		if (info->ii_ReadyForInserts)
			(void) index_insert(index, keys, null_keys, tid, relation, UNIQUE_CHECK_NO,
								false, info);
		index_close(index, RowExclusiveLock);
	}
}

/*
 * Inserts a row, which must be small enough to need no TOAST.  The caller holds
 * history_lock().
 */
void
store_insert(Relation relation, Datum *values, bool *nulls)
{
	HeapTuple	tuple = heap_form_tuple(RelationGetDescr(relation), values, nulls);
	Buffer		map = InvalidBuffer;
	Buffer		buffer;
	GenericXLogState *change;
	Page		page;
	OffsetNumber offset;

	tuple->t_data->t_infomask |= HEAP_XMAX_INVALID;
	HeapTupleHeaderSetXmin(tuple->t_data, GetCurrentTransactionId());
	HeapTupleHeaderSetCmin(tuple->t_data, GetCurrentCommandId(true));
	HeapTupleHeaderSetXmax(tuple->t_data, InvalidTransactionId);

	buffer = RelationGetBufferForTuple(relation, tuple->t_len, InvalidBuffer, 0, NULL,
									   &map, NULL, 0);
	change = GenericXLogStart(relation);
	page = begin_change(change, relation, buffer, map, PageIsEmpty(BufferGetPage(buffer)));
	offset = PageAddItem(page, (Item) tuple->t_data, tuple->t_len, InvalidOffsetNumber,
						 false, true);
	if (offset == InvalidOffsetNumber)
		elog(ERROR, "no room for a row in \"%s\"", RelationGetRelationName(relation));
	ItemPointerSet(&tuple->t_self, BufferGetBlockNumber(buffer), offset);
	((HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset)))->t_ctid = tuple->t_self;
	finish_change(change, buffer, map);

	insert_index_entries(relation, &tuple->t_self, values, nulls);
	heap_freetuple(tuple);
}

/* Deletes a row that the latest snapshot sees.  The caller holds history_lock(). */
void
store_delete(Relation relation, ItemPointer tid)
{
	TransactionId xid = GetCurrentTransactionId();
	CommandId	command = GetCurrentCommandId(true);
	Buffer		buffer = ReadBuffer(relation, ItemPointerGetBlockNumber(tid));
	OffsetNumber offset = ItemPointerGetOffsetNumber(tid);
	Buffer		map = InvalidBuffer;
	GenericXLogState *change;
	HeapTupleHeader row;
	Page		page;
	bool		is_combo;

	visibilitymap_pin(relation, ItemPointerGetBlockNumber(tid), &map);
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	page = BufferGetPage(buffer);
	row = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset));
	HeapTupleHeaderAdjustCmax(row, &command, &is_combo);

	/* After a delete that aborted, a standby may have set its own hint bit. */
	change = GenericXLogStart(relation);
	page = begin_change(change, relation, buffer, map,
						TransactionIdIsValid(HeapTupleHeaderGetRawXmax(row)));
	row = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset));
	row->t_infomask &= ~HEAP_XMAX_BITS;
	row->t_infomask2 |= HEAP_KEYS_UPDATED;
	HeapTupleHeaderSetXmax(row, xid);
	HeapTupleHeaderSetCmax(row, command, is_combo);
	finish_change(change, buffer, map);
}

/* Deletes all rows, if the relation is installed.  The caller holds history_lock(). */
void
store_clear(const char *name)
{
	Relation	relation = store_open(name, RowExclusiveLock);
	ListCell   *cell;

	if (relation == NULL)
		return;
	foreach(cell, store_rows(relation))
	{
		CHECK_FOR_INTERRUPTS();
		store_delete(relation, &((HeapTuple) lfirst(cell))->t_self);
	}
	relation_close(relation, NoLock);
	CommandCounterIncrement();
}
