/*
 * write_target.c
 *	  What the records of a range write to, and so make a decoder look up.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "replication/origin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "restart/write_target.h"
#include "wal/wal_record.h"

/* Calls the visitor for each target of the reader's current record. */
void
write_targets_visit(XLogReaderState *record, TargetVisitor visit, void *arg)
{
	if (wal_changes_rows(record))
	{
		RelFileLocator file;

		(void) XLogRecGetBlockTag(record, 0, &file, NULL, NULL);
		if (locator_database(file) != MyDatabaseId)
			return;
		visit((TargetKey) {TARGET_FILE, locator_tablespace(file), locator_number(file)}, record, arg);
	}
	else if (wal_is_truncate(record))
	{
		const xl_heap_truncate *truncate = (xl_heap_truncate *) XLogRecGetData(record);

		for (uint32 i = 0; i < truncate->nrelids && truncate->dbId == MyDatabaseId; i++)
			visit((TargetKey) {TARGET_TRUNCATED, InvalidOid, truncate->relids[i]}, record, arg);
	}

	if (XLogRecGetOrigin(record) != InvalidRepOriginId && TransactionIdIsValid(XLogRecGetXid(record)))
		visit((TargetKey) {TARGET_ORIGIN, InvalidOid, XLogRecGetOrigin(record)}, record, arg);
}

/*
 * Learns from a record of the target whether it is a table or a TOAST table, in
 * case it is gone today.  A delete that logs no old key can be either's.
 */
void
write_target_see_record(WriteTarget *target, XLogReaderState *record)
{
	uint8		kind = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	const char *data = XLogRecGetData(record);

	if (target->key.kind != TARGET_FILE || target->relkind != 0)
		return;

	if (XLogRecGetRmid(record) == RM_HEAP_ID && kind == XLOG_HEAP_INSERT &&
		(((const xl_heap_insert *) data)->flags & XLH_INSERT_ON_TOAST_RELATION))
		target->relkind = RELKIND_TOASTVALUE;
	else if (XLogRecGetRmid(record) != RM_HEAP_ID || kind != XLOG_HEAP_DELETE ||
			 (((const xl_heap_delete *) data)->flags & XLH_DELETE_CONTAINS_OLD))
		target->relkind = RELKIND_RELATION;
}

/* Finds the target's relation in today's catalogs. */
void
write_target_look_up(WriteTarget *target)
{
	Oid			relid = target->key.number;
	char		relkind;

	if (target->key.kind == TARGET_ORIGIN)
		return;
	if (target->key.kind == TARGET_FILE)
		relid = RelidByRelfilenumber(target->key.tablespace, target->key.number);

	relkind = get_rel_relkind(relid);
	target->is_gone = relkind == '\0';
	if (!target->is_gone)
	{
		target->relid = relid;
		target->relkind = relkind;
	}
}

/* A dead row of pg_class may still tell whose file it was. */
static char *
former_name(TargetKey key)
{
	Relation	classes = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(classes, InvalidOid, false, SnapshotAny, 0, NULL);
	char	   *name = get_rel_name(key.number);
	HeapTuple	tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		if (!OidIsValid(class->relrewrite) &&
			(key.kind == TARGET_FILE ? class->relfilenode : class->oid) == key.number)
			name = pstrdup(NameStr(class->relname));
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return name;
}

/* Names a target that is a relation, also if it is gone. */
char *
write_target_describe(const WriteTarget *target)
{
	ObjectAddress address = {RelationRelationId, target->relid, 0};
	char	   *name = target->is_gone ? NULL : getObjectDescription(&address, true);

	if (name != NULL)
		return name;
	name = former_name(target->key);
	return name != NULL ? psprintf("table %s", quote_identifier(name)) :
		psprintf("the table in file %u", target->key.number);
}
