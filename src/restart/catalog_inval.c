/*
 * catalog_inval.c
 *	  What the WAL says has changed in the catalogs.
 *
 * With wal_level = logical, each catalog row that is written leaves a NEW_CID
 * record, and each command ends with its invalidation messages, which name
 * the entries concerned.  Messages count only if their command wrote a row
 * other than statistics: ANALYZE sends the same ones, but updates in place.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_statistic_ext_data.h"
#include "storage/sinval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "restart/catalog_inval.h"
#include "wal/wal_record.h"

/* A transaction or subtransaction that has written to the catalogs. */
typedef struct Writer
{
	TransactionId xid;
	XLogRecPtr	written_lsn;	/* last write of the current command, if any */
	List	   *changes;		/* of CatalogChange, with key and lsn */
} Writer;

struct CatalogInvalLog
{
	HTAB	   *writers;
	HTAB	   *changes;
};

/* An empty log in the current memory context. */
CatalogInvalLog *
catalog_inval_create(void)
{
	CatalogInvalLog *log = palloc(sizeof(CatalogInvalLog));

	log->writers = hash_table_create("catalog writers", sizeof(TransactionId), sizeof(Writer),
									 CurrentMemoryContext);
	log->changes = hash_table_create("catalog changes", sizeof(CatalogKey), sizeof(CatalogChange),
									 CurrentMemoryContext);
	return log;
}

static bool
concerns_us(Oid database)
{
	return database == MyDatabaseId || !OidIsValid(database);
}

static CatalogChange *
note_change(Writer *writer, int32 kind, uint32 value)
{
	CatalogChange *change = writer->changes ? llast(writer->changes) : NULL;

	if (change == NULL || change->key.kind != kind || change->key.value != value)
	{
		change = palloc0(sizeof(CatalogChange));
		change->key = (CatalogKey) {kind, value};
		writer->changes = lappend(writer->changes, change);
	}
	change->lsn = writer->written_lsn;
	return change;
}

static void
add_written_row(CatalogInvalLog *log, XLogReaderState *record)
{
	RelFileLocator file = new_cid_locator((xl_heap_new_cid *) XLogRecGetData(record));
	TransactionId xid = XLogRecGetXid(record);
	Writer	   *writer;
	Oid			relid;
	bool		found;

	if (!concerns_us(locator_database(file)))
		return;
	relid = RelidByRelfilenumber(locator_tablespace(file), locator_number(file));
	if (relid == StatisticRelationId || relid == StatisticExtDataRelationId ||
		get_rel_relkind(relid) == RELKIND_TOASTVALUE)
		return;

	writer = hash_search(log->writers, &xid, HASH_ENTER, &found);
	if (!found)
		writer->changes = NIL;
	writer->written_lsn = record->ReadRecPtr;
	if (OidIsValid(relid) && !IsCatalogRelationOid(relid))
		note_change(writer, KEY_USER_CATALOGS, 0);
}

static void
add_message(Writer *writer, const SharedInvalidationMessage *message)
{
	if (message->id == SHAREDINVALCATALOG_ID && concerns_us(message->cat.dbId))
		note_change(writer, KEY_CATALOG_FILES, 0)->rewritten = message->cat.catId;
	else if (message->id == SHAREDINVALRELCACHE_ID && concerns_us(message->rc.dbId))
	{
		/* Only a publication FOR ALL TABLES invalidates every relation. */
		if (!OidIsValid(message->rc.relId))
			note_change(writer, KEY_PUBLICATIONS, 0);
		else if (IsCatalogRelationOid(message->rc.relId))
			note_change(writer, KEY_CATALOGS, 0);
		else
			note_change(writer, KEY_RELATION, message->rc.relId);
	}
	else if (message->id >= 0 && concerns_us(message->cc.dbId))
	{
		if (message->id == PUBLICATIONOID)
			note_change(writer, KEY_PUBLICATIONS, 0);
		else if (message->id == RELOID || message->id == TYPEOID || message->id == ENUMOID ||
				 message->id == NAMESPACEOID || message->id == PROCOID)
			note_change(writer, message->id, message->cc.hashValue);
	}
}

static void
end_command(CatalogInvalLog *log, XLogReaderState *record)
{
	const xl_xact_invals *invalidations = (xl_xact_invals *) XLogRecGetData(record);
	TransactionId xid = XLogRecGetXid(record);
	Writer	   *writer = hash_search(log->writers, &xid, HASH_FIND, NULL);

	if (writer == NULL || XLogRecPtrIsInvalid(writer->written_lsn))
		return;
	note_change(writer, KEY_ANY_OBJECT, 0);
	for (int i = 0; i < invalidations->nmsgs; i++)
		add_message(writer, &invalidations->msgs[i]);
	writer->written_lsn = InvalidXLogRecPtr;
}

static void
commit_change(CatalogInvalLog *log, const CatalogChange *made, TransactionId top, XLogRecPtr commit_lsn)
{
	bool		found;
	CatalogChange *change = hash_search(log->changes, &made->key, HASH_ENTER, &found);

	if (!found)
		*change = *made;
	else if (change->xid != top)
		change->earlier_commit_lsn = change->commit_lsn;
	change->xid = top;
	change->rewritten = made->rewritten;
	change->lsn = Max(change->lsn, made->lsn);
	change->commit_lsn = commit_lsn;
}

static void
end_writer(CatalogInvalLog *log, TransactionId xid, TransactionId top, XLogReaderState *record)
{
	Writer	   *writer = hash_search(log->writers, &xid, HASH_FIND, NULL);
	ListCell   *cell;

	if (writer == NULL)
		return;
	if (wal_is_commit(record))
	{
		foreach(cell, writer->changes)
			commit_change(log, lfirst(cell), top, record->ReadRecPtr);
	}
	list_free_deep(writer->changes);
	(void) hash_search(log->writers, &xid, HASH_REMOVE, NULL);
}

/* Takes the records in WAL order; those of indexes may be left out. */
void
catalog_inval_add(CatalogInvalLog *log, XLogReaderState *record)
{
	TransactionId top = wal_ended_xid(record);

	if (wal_is_heap2(record, XLOG_HEAP2_NEW_CID))
		add_written_row(log, record);
	else if (wal_is_xact(record, XLOG_XACT_INVALIDATIONS))
		end_command(log, record);
	else if (TransactionIdIsValid(top) && hash_get_num_entries(log->writers) > 0)
	{
		TransactionId *subxids;
		int			count = wal_ended_subxids(record, &subxids);

		for (int i = 0; i < count; i++)
			end_writer(log, subxids[i], top, record);
		end_writer(log, top, top, record);
	}
}

/* NULL if no transaction that has committed changed the entry. */
const CatalogChange *
catalog_inval_find(CatalogInvalLog *log, CatalogKey key)
{
	return hash_search(log->changes, &key, HASH_FIND, NULL);
}
