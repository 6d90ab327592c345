/*
 * catalog_release.c
 *	  Finding out whether decoding can do without some transactions' catalog rows.
 *
 * When dead catalog rows pile up, the keeper has to raise its catalog_xmin.
 * Usually the rows come from temporary tables, from ANALYZE or from another
 * database.  Decoding reads none of those, so the window need not shrink.
 *
 * Before the keeper lets go, it still holds every row version that the
 * transactions in question have made or deleted (see row_versions.c).  We look
 * at them all.  A version matters unless a rule below shows that it does not,
 * and the window must then start after its transaction.  Thus the keeper keeps
 * holding every row that decoding reads for a position in the window, and DDL
 * that comes later does no harm until its own rows are released.
 *
 * The rules:
 *
 * - Decoding never reads the catalogs listed in unread_catalogs.
 *
 * - Decoding opens no temporary relation, so the rows that belong to one, or to
 *   a temporary type or schema, do not matter.  The exception is a database in
 *   which a permanent table can have a value that refers to such an object: one
 *   of a temporary type, or of regclass, regtype or regnamespace.
 *
 * - Any plugin may read a user catalog table.  If there is one, every
 *   transaction counts as having changed it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_description.h"
#include "catalog/pg_largeobject.h"
#include "catalog/pg_largeobject_metadata.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_range.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_shdepend.h"
#include "catalog/pg_shdescription.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_statistic_ext_data.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/catalog_rows.h"
#include "base/compat.h"
#include "base/hash_table.h"
#include "history/catalog_release.h"
#include "history/row_versions.h"

static const Oid unread_catalogs[] = {
	StatisticRelationId, StatisticExtDataRelationId, DependRelationId, SharedDependRelationId,
	DescriptionRelationId, SharedDescriptionRelationId, LargeObjectRelationId,
	LargeObjectMetadataRelationId,
};

typedef struct CatalogColumn
{
	Oid			catalog;
	AttrNumber	column;
} CatalogColumn;

/* The catalogs whose rows belong to the relation that one of their columns names. */
static const CatalogColumn relation_columns[] = {
	{AttributeRelationId, Anum_pg_attribute_attrelid},
	{AttrDefaultRelationId, Anum_pg_attrdef_adrelid},
	{ConstraintRelationId, Anum_pg_constraint_conrelid},
	{IndexRelationId, Anum_pg_index_indrelid},
	{RewriteRelationId, Anum_pg_rewrite_ev_class},
	{SequenceRelationId, Anum_pg_sequence_seqrelid},
	{TriggerRelationId, Anum_pg_trigger_tgrelid},
};

/* The newest transaction that changed a row of some kind, and the row's catalog. */
typedef struct NewestChange
{
	TransactionId xid;
	Oid			catalog;
} NewestChange;

typedef struct Check
{
	CatalogRelease *release;
	TransactionId from;			/* the transactions in [from, to) are checked */
	TransactionId to;
	HTAB	   *temporary_relations;	/* of OIDs, including dropped ones */
	HTAB	   *temporary_types;
	NewestChange temporary;
	NewestChange permanent;
} Check;

static bool
relation_is_temporary(const Check *check, Oid relid)
{
	HeapTuple	tuple;
	bool		result;

	if (relid < FirstNormalObjectId)
		return false;
	if (hash_search(check->temporary_relations, &relid, HASH_FIND, NULL) != NULL)
		return true;
	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	if (!HeapTupleIsValid(tuple))
		return false;
	result = ((Form_pg_class) GETSTRUCT(tuple))->relpersistence == RELPERSISTENCE_TEMP;
	ReleaseSysCache(tuple);
	return result;
}

/* Can printing a value of the type, by itself, read rows of temporary objects? */
static bool
type_reads_temporary_rows(const Check *check, Oid type)
{
	HeapTuple	tuple;
	bool		result;

	if (type < FirstNormalObjectId)
		return type == REGCLASSOID || type == REGCLASSARRAYOID || type == REGTYPEOID ||
			type == REGTYPEARRAYOID || type == REGNAMESPACEOID || type == REGNAMESPACEARRAYOID;
	if (hash_search(check->temporary_types, &type, HASH_FIND, NULL) != NULL)
		return true;
	tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	if (!HeapTupleIsValid(tuple))
		return false;
	result = isAnyTempNamespace(((Form_pg_type) GETSTRUCT(tuple))->typnamespace);
	ReleaseSysCache(tuple);
	return result;
}

static bool
belongs_to_temporary_object(const Check *check, HeapTuple row, TupleDesc columns)
{
	bool		isnull;

	if (row->t_tableOid == RelationRelationId)
		return ((Form_pg_class) GETSTRUCT(row))->relpersistence == RELPERSISTENCE_TEMP;
	if (row->t_tableOid == TypeRelationId)
		return isAnyTempNamespace(((Form_pg_type) GETSTRUCT(row))->typnamespace);
	if (row->t_tableOid == NamespaceRelationId)
		return isAnyTempNamespace(((Form_pg_namespace) GETSTRUCT(row))->oid);
	for (size_t i = 0; i < lengthof(relation_columns); i++)
	{
		if (relation_columns[i].catalog == row->t_tableOid)
			return relation_is_temporary(check, DatumGetObjectId(heap_getattr(row, relation_columns[i].column,
																			  columns, &isnull)));
	}
	return false;
}

/* Does the row make a column, domain or range out of a type that reads temporary rows? */
static bool
uses_temporary_rows(const Check *check, HeapTuple row, TupleDesc columns)
{
	if (row->t_tableOid == AttributeRelationId)
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(row);
		char		kind;

		if (column->attrelid < FirstNormalObjectId || relation_is_temporary(check, column->attrelid) ||
			!type_reads_temporary_rows(check, column->atttypid))
			return false;
		kind = get_rel_relkind(column->attrelid);
		return kind != RELKIND_VIEW && kind != RELKIND_FOREIGN_TABLE;
	}
	if (row->t_tableOid == TypeRelationId)
		return type_reads_temporary_rows(check, ((Form_pg_type) GETSTRUCT(row))->typbasetype) &&
			!belongs_to_temporary_object(check, row, columns);
	if (row->t_tableOid == RangeRelationId)
		return type_reads_temporary_rows(check, ((Form_pg_range) GETSTRUCT(row))->rngsubtype);
	return false;
}

static void
note_change(Check *check, TransactionId xid, HeapTuple row, TupleDesc columns)
{
	NewestChange *newest;

	if (!TransactionIdIsNormal(xid) || TransactionIdPrecedes(xid, check->from) ||
		!TransactionIdPrecedes(xid, check->to) || !TransactionIdDidCommit(xid))
		return;
	newest = belongs_to_temporary_object(check, row, columns) ? &check->temporary : &check->permanent;
	if (!TransactionIdIsValid(newest->xid) || TransactionIdFollows(xid, newest->xid))
		*newest = (NewestChange) {xid, row->t_tableOid};
}

static void
check_row(HeapTuple row, TupleDesc columns, void *arg)
{
	Check	   *check = arg;

	note_change(check, row_inserter(row), row, columns);
	note_change(check, row_deleter(row), row, columns);
	if (uses_temporary_rows(check, row, columns))
		check->release->temporary_rows_matter = true;
}

/* For pg_class and pg_type, ahead of the rows that refer to them. */
static void
collect_object(HeapTuple row, TupleDesc columns, void *arg)
{
	Check	   *check = arg;
	bool		is_relation = row->t_tableOid == RelationRelationId;
	Oid			oid = is_relation ? ((Form_pg_class) GETSTRUCT(row))->oid : ((Form_pg_type) GETSTRUCT(row))->oid;

	if (belongs_to_temporary_object(check, row, columns))
		(void) hash_search(is_relation ? check->temporary_relations : check->temporary_types,
						   &oid, HASH_ENTER, NULL);
	else if (is_relation && row_is_user_catalog(row, columns))
		check->release->has_user_catalog = true;
}

/* The OIDs of all system catalogs that decoding may read. */
static List *
catalogs_to_check(void)
{
	List	   *catalogs = NIL;
	ScanKeyData key;
	ListCell   *cell;

	ScanKeyInit(&key, Anum_pg_class_oid, BTLessStrategyNumber, F_OIDLT, ObjectIdGetDatum(FirstNormalObjectId));
	foreach(cell, catalog_rows(RelationRelationId, ClassOidIndexId, 1, &key, NULL))
	{
		Form_pg_class class = lfirst_form(cell);

		if (class->relkind == RELKIND_RELATION && IsCatalogRelationOid(class->oid))
			catalogs = lappend_oid(catalogs, class->oid);
	}

	for (size_t i = 0; i < lengthof(unread_catalogs); i++)
		catalogs = list_delete_oid(catalogs, unread_catalogs[i]);
	return catalogs;
}

/*
 * Extends *release up to transaction "to", before which all have ended.  If it
 * is empty, it begins at "from".  A slot must still hold the rows of the
 * transactions that are added.  If some of them matter, moves needed_xmin past
 * those and returns a sentence that says why; otherwise returns NULL.
 */
const char *
catalog_release_extend(CatalogRelease *release, TransactionId from, TransactionId to)
{
	/*
	 * Old columns and tables can matter too, so the first check reads them
	 * all.
	 */
	bool		is_first = !TransactionIdIsValid(release->checked_xmin);
	Check		check = {.release = release, .from = is_first ? from : release->checked_xmin, .to = to};
	NewestChange *newest = &check.permanent;
	ListCell   *cell;

	if (is_first)
		*release = (CatalogRelease) {.needed_xmin = from};
	check.temporary_relations = hash_table_create("temporary relations", sizeof(Oid), sizeof(Oid), CurrentMemoryContext);
	check.temporary_types = hash_table_create("temporary types", sizeof(Oid), sizeof(Oid), CurrentMemoryContext);
	row_versions_scan(RelationRelationId, is_first, collect_object, &check);
	row_versions_scan(TypeRelationId, is_first, collect_object, &check);
	foreach(cell, catalogs_to_check())
		row_versions_scan(lfirst_oid(cell), is_first, check_row, &check);
	hash_destroy(check.temporary_relations);
	hash_destroy(check.temporary_types);
	release->checked_xmin = to;

	if (release->has_user_catalog)
	{
		release->needed_xmin = to;
		return "The database has a user catalog table, whose earlier rows a plugin may need.";
	}
	if (release->temporary_rows_matter && TransactionIdIsValid(check.temporary.xid) &&
		(!TransactionIdIsValid(newest->xid) || TransactionIdFollows(check.temporary.xid, newest->xid)))
		newest = &check.temporary;
	if (!TransactionIdIsValid(newest->xid))
		return NULL;

	release->needed_xmin = newest->xid;
	TransactionIdAdvance(release->needed_xmin);
	return psprintf("Earlier changes may need rows of %s that transaction %u changed.",
					get_rel_name(newest->catalog), newest->xid);
}
