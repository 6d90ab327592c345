/*
 * user_catalog.c
 *	  In a worker: decoding changes to a user catalog table that has been dropped.
 *
 * A plugin may read a table that has the option user_catalog_table.  So when
 * the reorder buffer opens one, the relation cache looks up which file it has
 * today, and fails if the table is gone.  An ordinary slot is then stuck.  But
 * the owner of one table must not be able to stop every range and undo.
 *
 * Decoding a change needs no file.  The cache looks for it only if wal_level is
 * logical, which is a variable of this process.  Just before each change to
 * such a table we open it ourselves, if need be with that variable lowered, and
 * the reorder buffer finds the entry in the cache.  Printing a value of the
 * table's row type opens it too, so we do the same before any change to a table
 * that can have such a value.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/compat.h"
#include "base/hash_table.h"
#include "base/type_parts.h"
#include "range/range_callback.h"
#include "range/user_catalog.h"
#include "wal/wal_record.h"

/* The files of user catalog tables, and of system catalogs that were rewritten. */
static HTAB *catalog_files = NULL;

static ReorderBufferApplyChangeCB pass_to_plugin;

static const char *
load_relation(void *relid)
{
	Relation	relation = RelationIdGetRelation(*(Oid *) relid);

	if (RelationIsValid(relation))
		RelationClose(relation);
	return NULL;
}

/*
 * The first attempt fails at its last step, if at all.  By then it has loaded
 * the entries of the system catalogs that it reads, which do need today's files.
 */
static void
load_even_if_dropped(Oid relid)
{
	int			level = wal_level;

	if (relid < FirstNormalObjectId || attempt_run(load_relation, &relid, NULL) == NULL)
		return;

	/* An error here ends the process. */
	wal_level = WAL_LEVEL_REPLICA;
	(void) load_relation(&relid);
	wal_level = level;
}

static void
before_row_change(ReorderBufferTXN *transaction, XLogRecPtr lsn, const void *data, Size size)
{
	const RelFileLocator *locator = data;

	load_even_if_dropped(RelidByRelfilenumber(locator_tablespace(*locator), locator_number(*locator)));
}

static void
before_truncate(ReorderBufferTXN *transaction, XLogRecPtr lsn, const void *data, Size size)
{
	const Oid  *relids = data;

	for (Size i = 0; i < size / sizeof(Oid); i++)
		load_even_if_dropped(relids[i]);
}

/* A TypeVisitor. */
static bool
load_table_of_type(Form_pg_type type, AttrNumber field, void *arg)
{
	if (OidIsValid(type->typrelid) && get_rel_relkind(type->typrelid) != RELKIND_COMPOSITE_TYPE)
		load_even_if_dropped(type->typrelid);
	return true;
}

static void
on_change(ReorderBuffer *buffer, ReorderBufferTXN *transaction, Relation relation,
		  ReorderBufferChange *change)
{
	TupleDesc	columns = RelationGetDescr(relation);

	for (int i = 0; i < columns->natts; i++)
	{
		if (TupleDescAttr(columns, i)->atttypid >= FirstNormalObjectId)
			type_parts_walk(TupleDescAttr(columns, i)->atttypid, load_table_of_type, NULL);
	}
	pass_to_plugin(buffer, transaction, relation, change);
}

/* Call once, before any record of the range is decoded. */
void
user_catalog_init(ReorderBuffer *buffer)
{
	pass_to_plugin = buffer->apply_change;
	buffer->apply_change = on_change;
}

/* Each change to a catalog row follows a record that names the file. */
static void
remember_file(RelFileLocator locator)
{
	if (locator_database(locator) != MyDatabaseId || locator_number(locator) < FirstNormalObjectId)
		return;

	if (catalog_files == NULL)
		catalog_files = hash_table_create("pg_slotctl catalog files", sizeof(RelFileLocator),
										  sizeof(RelFileLocator), TopMemoryContext);
	(void) hash_search(catalog_files, &locator, HASH_ENTER, NULL);
}

/* Does a record change rows of what may be a user catalog table? */
bool
user_catalog_may_be_changed_by(XLogReaderState *record)
{
	RelFileLocator locator;

	if (catalog_files == NULL || !wal_changes_rows(record))
		return false;
	XLogRecGetBlockTag(record, 0, &locator, NULL, NULL);
	return hash_search(catalog_files, &locator, HASH_FIND, NULL) != NULL;
}

/* To be shown each record just before it is decoded. */
void
user_catalog_see_record(XLogReaderState *record)
{
	if (wal_is_heap2(record, XLOG_HEAP2_NEW_CID))
		remember_file(new_cid_locator((xl_heap_new_cid *) XLogRecGetData(record)));
	else if (wal_is_truncate(record))
	{
		const xl_heap_truncate *truncate = (xl_heap_truncate *) XLogRecGetData(record);

		if (truncate->dbId == MyDatabaseId)
			range_callback_queue(XLogRecGetXid(record), record->ReadRecPtr, before_truncate,
								 truncate->relids, truncate->nrelids * sizeof(Oid));
	}
	else if (user_catalog_may_be_changed_by(record))
	{
		RelFileLocator locator;

		XLogRecGetBlockTag(record, 0, &locator, NULL, NULL);
		range_callback_queue(XLogRecGetXid(record), record->ReadRecPtr, before_row_change,
							 &locator, sizeof(locator));
	}
}
