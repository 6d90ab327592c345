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
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/relation.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "commands/vacuum.h"
#include "nodes/makefuncs.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"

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
	bool		changed = false;
	int			dead = 0;

	for (OffsetNumber offset = FirstOffsetNumber; offset <= PageGetMaxOffsetNumber(page); offset++)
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
	}
	CommitTransactionCommand();
}
