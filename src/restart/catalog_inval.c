/*
 * catalog_inval.c
 *	  What the WAL says has changed in the catalogs.
 *
 * With wal_level = logical, the WAL has two kinds of evidence.  Each catalog row
 * that is added or removed leaves a NEW_CID record, which tells the catalog but
 * not the row's content.  Each command then logs its invalidation messages,
 * which name cache entries but do not tell whether a row really changed:
 * ANALYZE sends them too, for updates in place.
 *
 * We combine the two by the rules of catalog_rules.c.  The invariant is that
 * every committed change to a row that decoding can read is logged under a key
 * that catalog_deps.c lists for each relation whose decoding reads it, or else
 * under KEY_NO_RULE.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "storage/sinval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "restart/catalog_inval.h"
#include "restart/catalog_rules.h"
#include "wal/wal_record.h"

/* What a transaction has written that its invalidations have yet to name. */
#define WROTE_ROW			0x01	/* any row that decoding can read */
#define WROTE_RELATION		0x02	/* one under RULE_BY_RELATION */
#define WROTE_MEMBERSHIP	0x04	/* one under RULE_BY_MEMBERSHIP */
#define WROTE_PARENT		0x08	/* one of pg_inherits */
#define ADDED_COLUMN		0x10	/* in pg_attribute; an update sets both */
#define REMOVED_COLUMN		0x20
#define UPDATED_COLUMN		(ADDED_COLUMN | REMOVED_COLUMN)

/* A transaction or subtransaction that has written to the catalogs. */
typedef struct CatalogWriter
{
	TransactionId xid;			/* hash key */
	bits32		wrote;
	XLogRecPtr	written_lsn;	/* of its latest write */
	List	   *changes;		/* of CatalogChange, with no commit yet */
} CatalogWriter;

/* A file for which there are NEW_CID records. */
typedef struct CatalogFile
{
	RelFileLocator locator;		/* hash key */
	Oid			relid;			/* invalid if no relation has the file today */
	CatalogRule rule;
} CatalogFile;

struct CatalogInvalLog
{
	HTAB	   *files;
	HTAB	   *writers;
	HTAB	   *changes;
	XLogRecPtr	ddl_from;
	XLogRecPtr	ddl_to;
	List	   *ddl;			/* of RelationDdl, for commits in that range */
};

/* The key of the row with this OID in a system cache. */
CatalogKey
catalog_key_of_row(int cache, Oid oid)
{
	return (CatalogKey) {cache, GetSysCacheHashValue1(cache, ObjectIdGetDatum(oid))};
}

/*
 * Makes an empty log in the current memory context.  catalog_inval_ddl() will
 * cover the commits in [ddl_from, ddl_to), which may be empty.
 */
CatalogInvalLog *
catalog_inval_create(XLogRecPtr ddl_from, XLogRecPtr ddl_to)
{
	CatalogInvalLog *log = palloc0(sizeof(CatalogInvalLog));

	log->files = hash_table_create("catalog files", sizeof(RelFileLocator), sizeof(CatalogFile),
								   CurrentMemoryContext);
	log->writers = hash_table_create("catalog writers", sizeof(TransactionId),
									 sizeof(CatalogWriter), CurrentMemoryContext);
	log->changes = hash_table_create("catalog changes", sizeof(CatalogKey), sizeof(CatalogChange),
									 CurrentMemoryContext);
	log->ddl_from = ddl_from;
	log->ddl_to = ddl_to;
	return log;
}

static bool
concerns_us(Oid database)
{
	return database == MyDatabaseId || !OidIsValid(database);
}

static CatalogChange *
add_change(CatalogWriter *writer, int32 kind, uint32 value)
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

static const CatalogFile *
look_up_file(CatalogInvalLog *log, RelFileLocator locator)
{
	bool		found;
	CatalogFile *file = hash_search(log->files, &locator, HASH_ENTER, &found);

	if (found)
		return file;

	/* A value in TOAST changes only together with the row that it is of. */
	file->relid = RelidByRelfilenumber(locator_tablespace(locator), locator_number(locator));
	if (get_rel_relkind(file->relid) == RELKIND_TOASTVALUE)
		file->rule = RULE_UNREAD;
	else
		file->rule = catalog_rule(file->relid);
	return file;
}

static void
add_written_row(CatalogInvalLog *log, XLogReaderState *record)
{
	const xl_heap_new_cid *row = (xl_heap_new_cid *) XLogRecGetData(record);
	bool		removed = row->cmax != InvalidCommandId;
	TransactionId xid = XLogRecGetXid(record);
	const CatalogFile *file;
	CatalogWriter *writer;
	bool		is_system;
	bool		found;

	if (!concerns_us(locator_database(new_cid_locator(row))))
		return;
	file = look_up_file(log, new_cid_locator(row));
	is_system = OidIsValid(file->relid) && IsCatalogRelationOid(file->relid);
	if (is_system && file->rule == RULE_UNREAD)
		return;

	writer = hash_search(log->writers, &xid, HASH_ENTER, &found);
	if (!found)
		*writer = (CatalogWriter) {.xid = xid};
	writer->written_lsn = record->ReadRecPtr;

	/*
	 * A file that is gone may also have been a system catalog's.  Then the
	 * rewrite follows, and KEY_CATALOG_FILES refuses all that came before it.
	 */
	if (!is_system)
	{
		add_change(writer, KEY_USER_CATALOGS, 0);
		return;
	}

	writer->wrote |= WROTE_ROW;
	if (file->rule == RULE_NONE)
		add_change(writer, KEY_NO_RULE, 0)->catalog = file->relid;
	else if (file->rule == RULE_ANY_ROW)
		add_change(writer, KEY_ANY_ROW, file->relid);
	else if (file->rule == RULE_ANY_PUBLICATION)
		add_change(writer, KEY_ANY_ROW, PublicationRelationId);
	else if (file->rule == RULE_BY_RELATION)
		writer->wrote |= WROTE_RELATION;
	else if (file->rule == RULE_BY_MEMBERSHIP)
		writer->wrote |= WROTE_MEMBERSHIP;

	if (file->relid == AttributeRelationId)
		writer->wrote |= removed ? REMOVED_COLUMN : ADDED_COLUMN;
	if (file->relid == InheritsRelationId)
		writer->wrote |= WROTE_PARENT;
	if (file->relid == InheritsRelationId && removed)
		add_change(writer, KEY_PARENT_LOST, 0);
}

static void
add_relation_message(CatalogWriter *writer, Oid relid)
{
	/* Only a change to a publication invalidates every relation. */
	if (!OidIsValid(relid))
	{
		add_change(writer, KEY_ANY_ROW, PublicationRelationId);
		return;
	}

	if (writer->wrote & WROTE_MEMBERSHIP)
		add_change(writer, KEY_MEMBERSHIP, relid);
	if ((writer->wrote & WROTE_RELATION) && IsCatalogRelationOid(relid))
		add_change(writer, KEY_NO_RULE, 0)->catalog = relid;
	else if (writer->wrote & WROTE_RELATION)
		add_change(writer, KEY_RELATION, relid);
}

static void
add_row_message(CatalogWriter *writer, int cache, uint32 hash)
{
	if (!(writer->wrote & WROTE_ROW) || !catalog_rule_has_key(cache))
		return;

	/*
	 * Columns are added and removed only together with a change to their
	 * relation's own row.  Leaving those out saves most of the log's memory.
	 */
	if (cache == ATTNUM && (writer->wrote & UPDATED_COLUMN) != UPDATED_COLUMN)
		return;

	if (catalog_rule_is_built_in(cache, hash))
		add_change(writer, KEY_NO_RULE, 0);
	else
		add_change(writer, cache, hash);
}

static void
end_command(CatalogInvalLog *log, XLogReaderState *record)
{
	const xl_xact_invals *invalidations = (xl_xact_invals *) XLogRecGetData(record);
	TransactionId xid = XLogRecGetXid(record);
	CatalogWriter *writer = hash_search(log->writers, &xid, HASH_FIND, NULL);
	bool		named_relation = false;

	if (writer == NULL)
		return;
	if (writer->wrote & WROTE_ROW)
		add_change(writer, KEY_ANY_OBJECT, 0);

	for (int i = 0; i < invalidations->nmsgs; i++)
	{
		const SharedInvalidationMessage *message = &invalidations->msgs[i];

		if (message->id == SHAREDINVALCATALOG_ID && concerns_us(message->cat.dbId))
			add_change(writer, KEY_CATALOG_FILES, 0)->catalog = message->cat.catId;
		else if (message->id == SHAREDINVALRELCACHE_ID && concerns_us(message->rc.dbId))
		{
			add_relation_message(writer, message->rc.relId);
			named_relation = true;
		}
		else if (message->id >= 0 && concerns_us(message->cc.dbId))
			add_row_message(writer, message->id, message->cc.hashValue);
	}

	/* NO INHERIT names no relation at all if the parent has no columns. */
	if ((writer->wrote & WROTE_PARENT) && !named_relation)
		add_change(writer, KEY_NO_RULE, 0)->catalog = InheritsRelationId;

	/* Some commands invalidate the relation only in a later step. */
	writer->wrote &= named_relation ? 0 : WROTE_RELATION | WROTE_MEMBERSHIP;
}

static void
commit_change(CatalogInvalLog *log, const CatalogChange *made, TransactionId top,
			  XLogReaderState *record, bool dropped_files)
{
	XLogRecPtr	commit_lsn = record->ReadRecPtr;
	bool		found;
	CatalogChange *change = hash_search(log->changes, &made->key, HASH_ENTER, &found);

	if (!found)
		*change = *made;
	if (change->commit_lsn != commit_lsn)
	{
		change->earlier_commit_lsn = change->commit_lsn;
		if (made->key.kind == KEY_RELATION && commit_lsn >= log->ddl_from && commit_lsn < log->ddl_to)
		{
			RelationDdl *ddl = palloc(sizeof(RelationDdl));

			*ddl = (RelationDdl) {made->key.value, top, commit_lsn, record->EndRecPtr};
			log->ddl = lappend(log->ddl, ddl);
		}
	}
	if (change->commit_lsn != commit_lsn || OidIsValid(made->catalog))
		change->catalog = made->catalog;
	change->xid = top;
	change->dropped_files = dropped_files;
	change->lsn = Max(change->lsn, made->lsn);
	change->commit_lsn = commit_lsn;
	change->end_lsn = record->EndRecPtr;
}

static void
end_writer(CatalogInvalLog *log, TransactionId xid, TransactionId top, XLogReaderState *record)
{
	CatalogWriter *writer = hash_search(log->writers, &xid, HASH_FIND, NULL);
	ListCell   *cell;

	if (writer == NULL)
		return;
	if (wal_is_commit(record))
	{
		xl_xact_parsed_commit commit;

		ParseCommitRecord(XLogRecGetInfo(record), (xl_xact_commit *) XLogRecGetData(record), &commit);
		foreach(cell, writer->changes)
			commit_change(log, lfirst(cell), top, record, commit.nrels > 0);
	}
	list_free_deep(writer->changes);
	(void) hash_search(log->writers, &xid, HASH_REMOVE, NULL);
}

/*
 * Takes in the reader's current record.  Records must come in WAL order, and
 * those of indexes may be left out.  Must be called in a transaction.
 */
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

/* Returns the latest committed change under the key, or NULL if there is none. */
const CatalogChange *
catalog_inval_find(CatalogInvalLog *log, CatalogKey key)
{
	return hash_search(log->changes, &key, HASH_FIND, NULL);
}

/* Was a change under the key committed at or after lsn? */
bool
catalog_inval_since(CatalogInvalLog *log, CatalogKey key, XLogRecPtr lsn)
{
	const CatalogChange *change = catalog_inval_find(log, key);

	return change != NULL && change->commit_lsn >= lsn;
}

/* Returns the list of RelationDdl that was asked for, in commit order. */
List *
catalog_inval_ddl(CatalogInvalLog *log)
{
	return log->ddl;
}
