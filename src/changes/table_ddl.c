/*
 * table_ddl.c
 *	  Finding the tables that a transaction created, altered, rewrote or dropped.
 *
 * Logical decoding reports no DDL, but each command that changes the catalogs
 * logs which relations must leave the caches.  We queue their OIDs as a
 * callback of the transaction, so that they come back in order with its rows,
 * and not at all from a subtransaction that was rolled back.
 *
 * Those relations are only suspects: ANALYZE and GRANT name them too.  Before
 * the transaction's next row, and at its end, each is looked at twice: with the
 * historic snapshot, and with the same snapshot set back to the command at
 * which we last looked.  Any difference is this transaction's doing.  A run of
 * commands with no rows between them thus gives one event for each table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/sinval.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "changes/table_ddl.h"
#include "range/range_callback.h"
#include "range/range_worker.h"
#include "wal/wal_record.h"

typedef struct Suspect
{
	Oid			relid;
	XLogRecPtr	lsn;			/* of the first record to name it */
} Suspect;

static HTAB *suspects = NULL;	/* since the last report, or NULL */
static CommandId reported_command;	/* the first that it did not cover */

static void
add_suspects(ReorderBufferTXN *transaction, XLogRecPtr lsn, const void *data, Size size)
{
	const Oid  *relids = data;

	if (suspects == NULL)
		suspects = hash_table_create("pg_slotctl suspects", sizeof(Oid), sizeof(Suspect),
									 TopMemoryContext);

	for (Size i = 0; i < size / sizeof(Oid); i++)
	{
		bool		found;
		Suspect    *suspect = hash_search(suspects, &relids[i], HASH_ENTER, &found);

		if (!found)
			suspect->lsn = lsn;
	}
}

/* To be shown every record before it is decoded. */
void
table_ddl_see_record(XLogReaderState *record)
{
	xl_xact_invals *invalidations = (xl_xact_invals *) XLogRecGetData(record);
	Oid		   *relids;
	int			count = 0;

	if (!wal_is_xact(record, XLOG_XACT_INVALIDATIONS) || !TransactionIdIsValid(XLogRecGetXid(record)))
		return;

	relids = palloc(invalidations->nmsgs * sizeof(Oid));
	for (int i = 0; i < invalidations->nmsgs; i++)
	{
		SharedInvalRelcacheMsg *message = &invalidations->msgs[i].rc;

		if (message->id == SHAREDINVALRELCACHE_ID && message->dbId == MyDatabaseId &&
			proven_set_has_table(range_proven(), message->relId))
			relids[count++] = message->relId;
	}

	if (count > 0)
		range_callback_queue(XLogRecGetXid(record), record->ReadRecPtr, add_suspects,
							 relids, count * sizeof(Oid));
	pfree(relids);
}

/* To be called as the replay of each transaction begins. */
void
table_ddl_begin(void)
{
	Assert(suspects == NULL);
	reported_command = FirstCommandId;
}

static bool
truncates(const ReorderBufferChange *change, Oid relid)
{
	if (change == NULL || change->action != REORDER_BUFFER_CHANGE_TRUNCATE)
		return false;

	for (Size i = 0; i < change->data.truncate.nrelids; i++)
	{
		if (change->data.truncate.relids[i] == relid)
			return true;
	}
	return false;
}

/* Fill in the event for a table that exists before and after; false if none. */
static bool
compare_versions(DdlEvent *event, const TableVersion *old, const ReorderBufferChange *next)
{
	const TableVersion *new = &event->table;
	bool		renamed = strcmp(NameStr(old->name), NameStr(new->name)) != 0 ||
	strcmp(NameStr(old->schema), NameStr(new->schema)) != 0;

	/* TRUNCATE gives a new file too, and logs no record if it is unlogged. */
	if (old->file_number != new->file_number && (old->is_logged || new->is_logged) &&
		!truncates(next, event->relid))
	{
		event->kind = DDL_REWRITTEN;
		event->description = "rewritten";
	}
	else if (renamed || old->properties != new->properties ||
			 historic_catalog_parts(event->relid, event->before) !=
			 historic_catalog_parts(event->relid, NULL))
	{
		event->kind = DDL_ALTERED;
		event->description = "altered";
	}
	else
		return false;

	if (renamed)
		event->description = psprintf("%s; was %s", event->description,
									  quote_qualified_identifier(NameStr(old->schema),
																 NameStr(old->name)));
	return true;
}

/* Fill in what happened to event->relid; false if nothing did. */
static bool
examine(DdlEvent *event, const ReorderBufferChange *next)
{
	TableVersion old;
	bool		existed = historic_catalog_read(&old, event->relid, event->before);
	bool		exists = historic_catalog_read(&event->table, event->relid, NULL);

	if (existed && exists)
		return compare_versions(event, &old, next);

	if (existed)
		event->table = old;
	event->kind = existed ? DDL_DROPPED : DDL_CREATED;
	event->description = existed ? "dropped" : "created";
	return existed || exists;
}

static int
compare_suspects(const ListCell *a, const ListCell *b)
{
	const Suspect *left = lfirst(a);
	const Suspect *right = lfirst(b);

	if (left->lsn != right->lsn)
		return left->lsn < right->lsn ? -1 : 1;
	return (left->relid > right->relid) - (left->relid < right->relid);
}

/*
 * Report the events since the last call, in the order of their records.  "next"
 * is the change that is about to be reported, or NULL at the commit.
 */
void
table_ddl_report(DdlReceiver receive, const ReorderBufferChange *next)
{
	MemoryContext event_context;
	SnapshotData before;
	HASH_SEQ_STATUS scan;
	List	   *ordered = NIL;
	Suspect    *suspect;
	ListCell   *cell;

	if (suspects == NULL)
		return;

	Assert(HistoricSnapshotActive());
	before = *GetCatalogSnapshot(RelationRelationId);
	before.curcid = reported_command;
	reported_command = GetCatalogSnapshot(RelationRelationId)->curcid;

	hash_seq_init(&scan, suspects);
	while ((suspect = hash_seq_search(&scan)) != NULL)
		ordered = lappend(ordered, suspect);
	list_sort(ordered, compare_suspects);

	event_context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl DDL", ALLOCSET_DEFAULT_SIZES);
	foreach(cell, ordered)
	{
		MemoryContext previous = MemoryContextSwitchTo(event_context);
		DdlEvent	event = {.before = &before};

		CHECK_FOR_INTERRUPTS();
		suspect = lfirst(cell);
		event.relid = suspect->relid;
		event.lsn = suspect->lsn;
		if (examine(&event, next))
			receive(&event);

		MemoryContextSwitchTo(previous);
		MemoryContextReset(event_context);
	}

	MemoryContextDelete(event_context);
	list_free(ordered);
	hash_destroy(suspects);
	suspects = NULL;
}
