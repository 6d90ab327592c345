/*
 * store_cleanup.c
 *	  Reclaiming space in the storage relations without a recovery conflict.
 *
 * When the server removes a dead row or marks a page all-visible, its WAL
 * record names the newest transaction involved, and a standby cancels every
 * query in the database whose snapshot is older.  We delete rows with every
 * mark, so this would cancel queries where the users' own work never would.
 *
 * Therefore the server must find no transaction ID in our rows when it cleans
 * up.  store.c keeps autovacuum and pruning away from these relations.  Here we
 * freeze the live rows and make the deleted ones look like aborted inserts, with
 * generic WAL records, which cause no conflict.  Then we run VACUUM ourselves.
 *
 * Only the work of transactions that have ended is treated so, and all writers
 * hold history_lock().  An older snapshot then sees that work too early.  This
 * does no harm to a scan of the marks, each of which is true by itself, and
 * store_rows() repeats a scan during which a page has changed.
 *
 * An index page that VACUUM has deleted names a transaction too, and using the
 * page again conflicts with older snapshots.  We erase that name once no scan on
 * the primary can reach the page, which takes in the standbys that send feedback.
 * On other standbys, a scan would have to pause at that very page from one cycle
 * to a later one, and ours never pause.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/generic_xlog.h"
#include "access/nbtree.h"
#include "access/relation.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "commands/vacuum.h"
#include "nodes/makefuncs.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "history/history.h"
#include "history/store.h"
#include "history/store_cleanup.h"

/* A few pages' worth of rows. */
#define VACUUM_THRESHOLD 200

/* VacuumRelations, in TopMemoryContext, that the last store_freeze() found due. */
static List *due_relations = NIL;

static bool
is_dead(HeapTupleHeader row)
{
	return !TransactionIdIsValid(HeapTupleHeaderGetRawXmin(row));
}

/* Does the row name transactions, none of which is our own? */
static bool
can_freeze(HeapTupleHeader row)
{
	TransactionId xmax = HeapTupleHeaderGetRawXmax(row);

	return !is_dead(row) && (!HeapTupleHeaderXminFrozen(row) || TransactionIdIsValid(xmax)) &&
		!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row)) &&
		!TransactionIdIsCurrentTransactionId(xmax);
}

/*
 * The hint bits always change, so the WAL record carries them, and a standby's
 * own hints are overwritten.
 */
static void
freeze_row(HeapTupleHeader row)
{
	TransactionId xmax = HeapTupleHeaderGetRawXmax(row);
	bool		is_live = TransactionIdDidCommit(HeapTupleHeaderGetXmin(row)) &&
	!(TransactionIdIsValid(xmax) && TransactionIdDidCommit(xmax));

	row->t_infomask &= ~HEAP_XACT_MASK;
	row->t_infomask |= HEAP_XMAX_INVALID | (is_live ? HEAP_XMIN_FROZEN : HEAP_XMIN_INVALID);
	row->t_infomask2 &= ~HEAP_KEYS_UPDATED;
	HeapTupleHeaderSetXmax(row, InvalidTransactionId);
	if (!is_live)
		HeapTupleHeaderSetXmin(row, InvalidTransactionId);
}

/* Freezes a locked page's rows, and returns how many are dead. */
static int
freeze_page(Relation relation, Buffer buffer)
{
	GenericXLogState *change = GenericXLogStart(relation);
	Page		page = GenericXLogRegisterBuffer(change, buffer, 0);
	OffsetNumber last = PageGetMaxOffsetNumber(page);
	bool		changed = false;
	int			dead = 0;

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId		item = PageGetItemId(page, offset);
		HeapTupleHeader row = ItemIdIsNormal(item) ? (HeapTupleHeader) PageGetItem(page, item) : NULL;

		if (row != NULL && can_freeze(row))
		{
			freeze_row(row);
			changed = true;
		}
		dead += ItemIdIsDead(item) || (row != NULL && is_dead(row));
	}
	if (changed)
		(void) GenericXLogFinish(change);
	else
		GenericXLogAbort(change);
	return dead;
}

static int
freeze_relation(Relation relation)
{
	BlockNumber blocks = RelationGetNumberOfBlocks(relation);
	Buffer		map = InvalidBuffer;
	int			dead = 0;

	for (BlockNumber block = 0; block < blocks; block++)
	{
		Buffer		buffer;

		CHECK_FOR_INTERRUPTS();
		if (VM_ALL_VISIBLE(relation, block, &map))
			continue;
		buffer = ReadBuffer(relation, block);
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		dead += freeze_page(relation, buffer);
		UnlockReleaseBuffer(buffer);
	}
	if (BufferIsValid(map))
		ReleaseBuffer(map);
	return dead;
}

/*
 * Removes the IDs of earlier transactions from the rows of all storage
 * relations.  The caller holds history_lock() on a primary, and calls this before
 * it inserts rows, since an index may clean up when it needs room.
 */
void
store_freeze(void)
{
	ListCell   *cell;

	due_relations = NIL;
	foreach(cell, store_names())
	{
		Relation	relation = store_open(lfirst(cell), RowExclusiveLock);

		if (relation == NULL)
			continue;
		if (freeze_relation(relation) >= VACUUM_THRESHOLD)
		{
			MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

			due_relations = lappend(due_relations,
									makeVacuumRelation(NULL, RelationGetRelid(relation), NIL));
			MemoryContextSwitchTo(caller);
		}
		relation_close(relation, NoLock);
	}
}

/* Is it a deleted B-tree page that names a transaction, and that may be used again? */
static bool
can_freeze_index_page(Relation heap, Page page)
{
	return !PageIsNew(page) && P_ISDELETED((BTPageOpaque) PageGetSpecialPointer(page)) &&
		FullTransactionIdFollows(BTPageGetDeleteXid(page), FirstNormalFullTransactionId) &&
		GlobalVisCheckRemovableFullXid(heap, BTPageGetDeleteXid(page));
}

static void
freeze_deleted_pages(Relation heap, Relation index)
{
	BlockNumber blocks = RelationGetNumberOfBlocks(index);

	for (BlockNumber block = BTREE_METAPAGE + 1; block < blocks; block++)
	{
		Buffer		buffer;

		CHECK_FOR_INTERRUPTS();
		buffer = ReadBuffer(index, block);
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		if (can_freeze_index_page(heap, BufferGetPage(buffer)))
		{
			GenericXLogState *change = GenericXLogStart(index);

			/*
			 * A standby's copy of a deleted page need not have the same
			 * bytes.
			 */
			BTPageSetDeleted(GenericXLogRegisterBuffer(change, buffer, GENERIC_XLOG_FULL_IMAGE),
							 FirstNormalFullTransactionId);
			(void) GenericXLogFinish(change);
		}
		UnlockReleaseBuffer(buffer);
	}
}

/* Covers the index pages that VACUUM has just offered for use. */
static void
freeze_indexes(Oid relid)
{
	Relation	heap = try_relation_open(relid, RowExclusiveLock);
	ListCell   *cell;

	if (heap == NULL)
		return;
	foreach(cell, RelationGetIndexList(heap))
	{
		Relation	index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisready)
			freeze_deleted_pages(heap, index);
		index_close(index, RowExclusiveLock);
	}
	relation_close(heap, RowExclusiveLock);
}

/*
 * Vacuums the relations in which store_freeze() has found many dead rows.  For a
 * worker, outside a transaction, once it has committed its own writes.
 */
void
store_vacuum_if_due(void)
{
	static DefElem skip_locked = {.type = T_DefElem, .defname = "skip_locked"};
	VacuumStmt	statement = {.type = T_VacuumStmt, .is_vacuumcmd = true};
	MemoryContext caller;
	ListCell   *cell;

	if (due_relations == NIL)
		return;

	StartTransactionCommand();
	due_relations = NIL;
	if (history_lock())
		store_freeze();
	if (due_relations != NIL)
	{
		/* VACUUM commits between relations. */
		caller = MemoryContextSwitchTo(TopMemoryContext);
		statement.options = list_make1(&skip_locked);
		statement.rels = due_relations;
		MemoryContextSwitchTo(caller);
		ExecVacuum(make_parsestate(NULL), &statement, true);
		foreach(cell, due_relations)
			freeze_indexes(lfirst_node(VacuumRelation, cell)->oid);
	}
	CommitTransactionCommand();
}
