/*
 * verify_wal.c
 *	  Showing from the WAL alone that decoding needs no catalog row that may be gone.
 *
 * When no slot has held the catalogs, any row that was replaced may have been
 * removed, and any that was added may have been frozen and so be visible too
 * early.  Whether that happened cannot be found out: an index scan kills
 * entries without writing WAL, and a trial decode can succeed and be wrong.
 * What can be found out is whether it matters.  A change to a table is safe
 * if none of the catalog entries that it needs has changed since, for then
 * today's are the ones of its time.
 *
 * One pass collects the catalog changes and the files that rows were written
 * to.  Only if some file is suspect, a second pass finds the transactions
 * that are.  Transactions still running at the end are no concern as authors
 * of DDL: the caller's pin holds whatever they replace.
 *
 * A transaction that writes after its own DDL finds the catalog rows by their
 * place, so a later rewrite of a catalog must leave mappings for it.  On a
 * primary the slot sees to that.  A slot on a standby cannot, and is refused.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog_internal.h"
#include "catalog/pg_control.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "restart/catalog_inval.h"
#include "restart/verify_wal.h"
#include "wal/wal_reader.h"

/* A relation's file.  A TRUNCATE record names the relation: no tablespace then. */
typedef struct FileKey
{
	Oid			tablespace;
	Oid			number;
} FileKey;

typedef struct WrittenFile
{
	FileKey		key;
	XLogRecPtr	first_lsn;
	Oid			relid;			/* invalid if no relation has the file today */
	List	   *needs;			/* in the end, only those that have changed */
	bool		suspect;
} WrittenFile;

/* A transaction's first write to a suspect file. */
typedef struct SuspectWrite
{
	const WrittenFile *file;
	XLogRecPtr	lsn;
} SuspectWrite;

typedef struct SuspectWriter
{
	TransactionId xid;			/* may be a subtransaction */
	List	   *writes;
} SuspectWriter;

typedef struct Proof
{
	CatalogInvalLog *ddl;
	HTAB	   *files;
	HTAB	   *writers;
	bool		lacks_mappings; /* is it for a slot on a standby? */

	/* About the WAL since the last change of server parameters: */
	bool		level_is_logical;
	bool		level_matters;
	XLogRecPtr	started_at;		/* the latest shutdown checkpoint */
	XLogRecPtr	logical_since;	/* set if there was WAL of a lower level */

	/* The last write that cannot be decoded, and its transaction's end. */
	SuspectWrite spoiled;
	const CatalogDep *spoiled_by;
	bool		spoiled_by_own_ddl;
	XLogRecPtr	spoiled_until;
} Proof;

typedef void (*FileVisitor) (Proof *proof, FileKey key, XLogReaderState *record);

/* Calls the visitor for each file of this database whose rows the record changes. */
static void
visit_files(Proof *proof, XLogReaderState *record, FileVisitor visit)
{
	if (wal_changes_rows(record))
	{
		RelFileLocator file;

		(void) XLogRecGetBlockTag(record, 0, &file, NULL, NULL);
		if (locator_database(file) == MyDatabaseId)
			visit(proof, (FileKey) {locator_tablespace(file), locator_number(file)}, record);
	}
	else if (wal_is_truncate(record))
	{
		const xl_heap_truncate *truncate = (xl_heap_truncate *) XLogRecGetData(record);

		for (uint32 i = 0; i < truncate->nrelids && truncate->dbId == MyDatabaseId; i++)
			visit(proof, (FileKey) {InvalidOid, truncate->relids[i]}, record);
	}
}

static void
collect_file(Proof *proof, FileKey key, XLogReaderState *record)
{
	bool		found;
	WrittenFile *file = hash_search(proof->files, &key, HASH_ENTER, &found);

	if (!found)
		*file = (WrittenFile) {.key = key, .first_lsn = record->ReadRecPtr};
}

/*
 * A record of changed parameters gives the wal_level after it.  The level
 * before the first one shows only in what else was written.
 */
static void
check_wal_level(Proof *proof, XLogReaderState *record)
{
	if (wal_is_xlog(record, XLOG_PARAMETER_CHANGE))
	{
		if (proof->level_matters && !proof->level_is_logical)
			proof->logical_since = proof->started_at ? proof->started_at : record->EndRecPtr;
		proof->level_is_logical =
			((xl_parameter_change *) XLogRecGetData(record))->wal_level >= WAL_LEVEL_LOGICAL;
		proof->level_matters = true;
		proof->started_at = InvalidXLogRecPtr;
	}
	else if (proof->level_is_logical)
		return;
	else if (wal_is_xlog(record, XLOG_CHECKPOINT_SHUTDOWN))
		proof->started_at = record->ReadRecPtr;
	else if (wal_is_xact(record, XLOG_XACT_INVALIDATIONS))
		proof->level_is_logical = true;
	else if (wal_is_xact(record, XLOG_XACT_PREPARE))
		proof->level_matters = true;
	else if (wal_is_commit(record))
	{
		xl_xact_parsed_commit commit;

		ParseCommitRecord(XLogRecGetInfo(record), (xl_xact_commit *) XLogRecGetData(record), &commit);
		proof->level_is_logical = (commit.xinfo & XACT_XINFO_HAS_DBINFO) && commit.nmsgs == 0;
		proof->level_matters = true;
	}
}

/* The first pass, over [from, to).  Rows written before files_until count. */
static void
collect(Proof *proof, XLogRecPtr from, XLogRecPtr to, XLogRecPtr files_until)
{
	XLogReaderState *reader = wal_open(from, to);

	wal_skim(reader, SKIM_INDEXES);
	wal_report_progress(reader, "looking for catalog changes");
	while (wal_next(reader))
	{
		check_wal_level(proof, reader);
		catalog_inval_add(proof->ddl, reader);
		if (reader->ReadRecPtr < files_until)
			visit_files(proof, reader, collect_file);
	}
	wal_close(reader);
}

static void
look_up_files(Proof *proof)
{
	HASH_SEQ_STATUS scan;
	WrittenFile *file;

	AcceptInvalidationMessages();
	hash_seq_init(&scan, proof->files);
	while ((file = hash_seq_search(&scan)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (OidIsValid(file->key.tablespace))
			file->relid = RelidByRelfilenumber(file->key.tablespace, file->key.number);
		else if (get_rel_relkind(file->key.number) != '\0')
			file->relid = file->key.number;
		if (OidIsValid(file->relid))
			file->needs = catalog_deps_of_relation(file->relid);
	}
}

static bool
find_suspects(Proof *proof)
{
	HASH_SEQ_STATUS scan;
	WrittenFile *file;
	bool		any = false;

	hash_seq_init(&scan, proof->files);
	while ((file = hash_seq_search(&scan)) != NULL)
	{
		ListCell   *cell;

		foreach(cell, file->needs)
		{
			const CatalogChange *change = catalog_inval_find(proof->ddl, ((CatalogDep *) lfirst(cell))->key);

			if (change == NULL || change->commit_lsn < file->first_lsn)
				file->needs = foreach_delete_current(file->needs, cell);
		}
		file->suspect = !OidIsValid(file->relid) || file->needs != NIL;
		any |= file->suspect;
	}
	return any;
}

static void
note_suspect_write(Proof *proof, FileKey key, XLogReaderState *record)
{
	const WrittenFile *file = hash_search(proof->files, &key, HASH_FIND, NULL);
	TransactionId xid = XLogRecGetXid(record);
	SuspectWriter *writer;
	SuspectWrite *write;
	ListCell   *cell;
	bool		found;

	if (file == NULL || !file->suspect)
		return;
	writer = hash_search(proof->writers, &xid, HASH_ENTER, &found);
	if (!found)
		writer->writes = NIL;
	foreach(cell, writer->writes)
	{
		if (((SuspectWrite *) lfirst(cell))->file == file)
			return;
	}
	write = palloc(sizeof(SuspectWrite));
	*write = (SuspectWrite) {file, record->ReadRecPtr};
	writer->writes = lappend(writer->writes, write);
}

/* The first need of the write that changed after it, as its transaction sees it. */
static const CatalogDep *
changed_need(Proof *proof, const SuspectWrite *write, TransactionId top)
{
	ListCell   *cell;

	foreach(cell, write->file->needs)
	{
		const CatalogDep *need = lfirst(cell);
		const CatalogChange *change = catalog_inval_find(proof->ddl, need->key);

		if (write->lsn < (change->xid == top ? Max(change->lsn, change->earlier_commit_lsn) :
						  change->commit_lsn))
			return need;
	}
	return NULL;
}

/* The first need of the write that its own transaction has changed. */
static const CatalogDep *
own_need(Proof *proof, const SuspectWrite *write, TransactionId top)
{
	ListCell   *cell;

	foreach(cell, write->file->needs)
	{
		const CatalogDep *need = lfirst(cell);

		if (catalog_inval_find(proof->ddl, need->key)->xid == top)
			return need;
	}
	return NULL;
}

/*
 * Judges the writes of a transaction that ends at "until".  One that is still
 * running has no "top", and may write to a file that we cannot see yet.
 */
static void
judge_writes(Proof *proof, List *writes, TransactionId top, XLogRecPtr until)
{
	ListCell   *cell;

	foreach(cell, writes)
	{
		const SuspectWrite *write = lfirst(cell);
		const CatalogDep *need = changed_need(proof, write, top);
		const CatalogDep *own = need == NULL && proof->lacks_mappings ? own_need(proof, write, top) : NULL;

		if (need != NULL || own != NULL || (TransactionIdIsValid(top) && !OidIsValid(write->file->relid)))
		{
			proof->spoiled = *write;
			proof->spoiled_by = own != NULL ? own : need;
			proof->spoiled_by_own_ddl = own != NULL;
			proof->spoiled_until = until;
			return;
		}
	}
}

static void
end_writer(Proof *proof, TransactionId xid, TransactionId top, XLogReaderState *record,
		   XLogRecPtr position)
{
	SuspectWriter *writer = hash_search(proof->writers, &xid, HASH_FIND, NULL);

	if (writer == NULL)
		return;
	if (wal_is_commit(record) && record->ReadRecPtr >= position)
		judge_writes(proof, writer->writes, top, record->EndRecPtr);
	list_free_deep(writer->writes);
	(void) hash_search(proof->writers, &xid, HASH_REMOVE, NULL);
}

/* The second pass: which transactions in [position, to) cannot be decoded? */
static void
judge(Proof *proof, XLogRecPtr from, XLogRecPtr position, XLogRecPtr to, bool open_ended)
{
	XLogReaderState *reader = wal_open(from, to);
	HASH_SEQ_STATUS scan;
	SuspectWriter *writer;

	wal_skim(reader, SKIM_INDEXES);
	wal_report_progress(reader, "checking changes against the catalogs");
	while (wal_next(reader))
	{
		TransactionId top = wal_ended_xid(reader);
		TransactionId *subxids;

		visit_files(proof, reader, note_suspect_write);
		if (!TransactionIdIsValid(top))
			continue;
		for (int i = wal_ended_subxids(reader, &subxids) - 1; i >= 0; i--)
			end_writer(proof, subxids[i], top, reader, position);
		end_writer(proof, top, top, reader, position);
	}
	wal_close(reader);

	if (!open_ended)
		return;
	hash_seq_init(&scan, proof->writers);
	while ((writer = hash_seq_search(&scan)) != NULL)
	{
		/* One that a crash has aborted left no record of its end. */
		if (TransactionIdIsInProgress(writer->xid) || TransactionIdDidCommit(writer->xid))
			judge_writes(proof, writer->writes, InvalidTransactionId, InvalidXLogRecPtr);
	}
}

/* A dead row of pg_class may still tell whose file it was. */
static char *
former_owner(FileKey key)
{
	Relation	classes = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(classes, InvalidOid, false, SnapshotAny, 0, NULL);
	char	   *name = get_rel_name(key.number);
	HeapTuple	tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		if (!OidIsValid(class->relrewrite) &&
			(OidIsValid(key.tablespace) ? class->relfilenode : class->oid) == key.number)
			name = pstrdup(NameStr(class->relname));
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return name ? psprintf("table %s", quote_identifier(name)) :
		psprintf("the table in file %u", key.number);
}

static char *
describe_spoiled(const Proof *proof)
{
	const WrittenFile *file = proof->spoiled.file;
	CatalogDep	table = {.key.kind = KEY_RELATION, .catalog = RelationRelationId, .object = file->relid};

	if (proof->spoiled_by_own_ddl)
		return psprintf("The transaction that wrote to %s at %X/%X also ran DDL, and a slot on a standby cannot keep its catalog rows readable. It can on a primary.",
						catalog_dep_describe(&table), LSN_FORMAT_ARGS(proof->spoiled.lsn));
	if (proof->spoiled_by != NULL && proof->spoiled_by->key.kind == KEY_CATALOG_FILES)
		return psprintf("System catalog %s was rewritten after the change at %X/%X, and no slot held its rows or mappings.",
						get_rel_name(catalog_inval_find(proof->ddl, proof->spoiled_by->key)->rewritten),
						LSN_FORMAT_ARGS(proof->spoiled.lsn));
	if (proof->spoiled_by == NULL)
		return psprintf("No slot held the catalog rows for %s, which was written to at %X/%X and has since been dropped, truncated or rewritten.",
						former_owner(file->key), LSN_FORMAT_ARGS(proof->spoiled.lsn));
	return psprintf("No slot held the catalog rows for %s, which was written to at %X/%X, and %s has been changed since.",
					catalog_dep_describe(&table), LSN_FORMAT_ARGS(proof->spoiled.lsn),
					catalog_dep_describe(proof->spoiled_by));
}

/*
 * Looks for an obstacle to decoding the transactions in [position, end) by the
 * plan, which must not be borrowed.  For a slot, "end" is InvalidXLogRecPtr.
 */
Obstacle
verify_wal(const RestartPlan *plan, XLogRecPtr position, XLogRecPtr end)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl proof",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	XLogRecPtr	now = wal_now();
	XLogRecPtr	to = XLogRecPtrIsInvalid(end) ? now : Min(end, now);
	Obstacle	obstacle = {0};
	Proof		proof = {.lacks_mappings = XLogRecPtrIsInvalid(end) && RecoveryInProgress()};

	proof.ddl = catalog_inval_create();
	proof.files = hash_table_create("written files", sizeof(FileKey), sizeof(WrittenFile), context);
	proof.writers = hash_table_create("suspect writers", sizeof(TransactionId), sizeof(SuspectWriter), context);

	/* The log must cover all DDL that the look-up can have seen. */
	collect(&proof, plan->read_lsn, now, to);
	look_up_files(&proof);
	collect(&proof, now, wal_now(), to);
	if (XLogRecPtrIsInvalid(proof.logical_since) && find_suspects(&proof))
		judge(&proof, plan->restart_lsn, position, to, XLogRecPtrIsInvalid(end));

	MemoryContextSwitchTo(caller);
	if (!XLogRecPtrIsInvalid(proof.logical_since))
	{
		obstacle.cause = psprintf("The WAL before %X/%X was written with wal_level below logical.",
								  LSN_FORMAT_ARGS(proof.logical_since));
		obstacle.passed_at = restart_plan_first_position(proof.logical_since, InvalidTransactionId);
	}
	else if (proof.spoiled.file != NULL)
	{
		obstacle.cause = describe_spoiled(&proof);
		obstacle.passed_at = proof.spoiled_until;
	}
	MemoryContextDelete(context);
	return obstacle;
}
