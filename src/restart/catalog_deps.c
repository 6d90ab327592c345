/*
 * catalog_deps.c
 *	  The catalog entries that decoding a table's rows depends on.
 *
 * The list is made from today's catalogs.  That is sound for verify_wal.c: had
 * it been different when a row was written, then something on today's list
 * has changed since.  No user table is opened, so no lock is waited for.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_index.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "restart/catalog_deps.h"

static List *add_type(List *needs, Oid typid);

static List *
add(List *needs, int32 kind, uint32 value, Oid catalog, Oid object)
{
	CatalogDep *need = palloc(sizeof(CatalogDep));

	*need = (CatalogDep) {.key = {kind, value}, .catalog = catalog, .object = object};
	return lappend(needs, need);
}

/* The row with this OID in a system cache. */
static List *
add_row(List *needs, int cache, Oid oid, Oid catalog, Oid object)
{
	return add(needs, cache, GetSysCacheHashValue1(cache, ObjectIdGetDatum(oid)), catalog, object);
}

static List *
add_schema(List *needs, Oid schema)
{
	return add_row(needs, NAMESPACEOID, schema, NamespaceRelationId, schema);
}

/* A table or composite type, and the types of its columns. */
static List *
add_row_type(List *needs, Oid relid)
{
	CatCList   *columns = SearchSysCacheList1(ATTNUM, ObjectIdGetDatum(relid));

	needs = add(needs, KEY_RELATION, relid, RelationRelationId, relid);
	for (int i = 0; i < columns->n_members; i++)
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(&columns->members[i]->tuple);

		if (column->attnum > 0 && !column->attisdropped)
			needs = add_type(needs, column->atttypid);
	}
	ReleaseSysCacheList(columns);
	return needs;
}

static List *
add_labels(List *needs, Oid typid)
{
	CatCList   *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(typid));

	for (int i = 0; i < labels->n_members; i++)
		needs = add_row(needs, ENUMOID, ((Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple))->oid,
						TypeRelationId, typid);
	ReleaseSysCacheList(labels);
	return needs;
}

/* Do the type's values print as the names of other objects? */
static bool
names_objects(Form_pg_type type)
{
	return type->typnamespace == PG_CATALOG_NAMESPACE &&
		(type->oid == ACLITEMOID || strncmp(NameStr(type->typname), "reg", 3) == 0);
}

static List *
add_type(List *needs, Oid typid)
{
	HeapTuple	tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(typid));
	Form_pg_type type;

	check_stack_depth();
	needs = add_row(needs, TYPEOID, typid, TypeRelationId, typid);
	if (!HeapTupleIsValid(tuple))
		return needs;

	type = (Form_pg_type) GETSTRUCT(tuple);
	needs = add_schema(needs, type->typnamespace);
	needs = add_row(needs, PROCOID, type->typoutput, ProcedureRelationId, type->typoutput);
	if (OidIsValid(type->typsend))
		needs = add_row(needs, PROCOID, type->typsend, ProcedureRelationId, type->typsend);

	if (names_objects(type))
		return add(needs, KEY_ANY_OBJECT, 0, InvalidOid, InvalidOid);
	if (type->typtype == TYPTYPE_ENUM)
		return add_labels(needs, typid);
	if (type->typtype == TYPTYPE_COMPOSITE)
		return add_row_type(needs, type->typrelid);
	if (type->typtype == TYPTYPE_DOMAIN)
		return add_type(needs, type->typbasetype);
	if (type->typtype == TYPTYPE_RANGE)
		return add_type(needs, get_range_subtype(typid));
	if (type->typtype == TYPTYPE_MULTIRANGE)
		return add_type(needs, get_multirange_range(typid));
	return OidIsValid(type->typelem) ? add_type(needs, type->typelem) : needs;
}

/* Plugins open a table's indexes to find its replica identity. */
static List *
add_indexes(List *needs, Oid relid)
{
	Relation	indexes = table_open(IndexRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple	tuple;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(indexes, IndexIndrelidIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Oid			index = ((Form_pg_index) GETSTRUCT(tuple))->indexrelid;

		needs = add(needs, KEY_RELATION, index, RelationRelationId, index);
	}
	systable_endscan(scan);
	table_close(indexes, AccessShareLock);
	return needs;
}

/* A list of Need, with repeats. */
List *
catalog_deps_of_relation(Oid relid)
{
	List	   *needs = add(NIL, KEY_CATALOG_FILES, 0, InvalidOid, InvalidOid);
	ListCell   *cell;

	/* A change to a catalog is not output, but is found again by its place. */
	if (IsCatalogRelationOid(relid))
		return needs;

	needs = add(needs, KEY_CATALOGS, 0, InvalidOid, InvalidOid);
	needs = add_row_type(needs, relid);
	needs = add_schema(needs, get_rel_namespace(relid));
	needs = add_indexes(needs, relid);
	needs = add(needs, KEY_PUBLICATIONS, 0, InvalidOid, InvalidOid);
	needs = add(needs, KEY_USER_CATALOGS, 0, InvalidOid, InvalidOid);

	/*
	 * Of a parent, only its own row: a new sibling does no harm, and a change
	 * to columns or publications reaches the partition itself.
	 */
	foreach(cell, get_partition_ancestors(relid))
	{
		needs = add_row(needs, RELOID, lfirst_oid(cell), RelationRelationId, lfirst_oid(cell));
		needs = add_schema(needs, get_rel_namespace(lfirst_oid(cell)));
	}
	return needs;
}

char *
catalog_dep_describe(const CatalogDep *need)
{
	ObjectAddress address = {need->catalog, need->object, 0};
	char	   *description;

	switch (need->key.kind)
	{
		case KEY_PUBLICATIONS:
			return pstrdup("a publication");
		case KEY_CATALOGS:
			return pstrdup("a system catalog");
		case KEY_USER_CATALOGS:
			return pstrdup("a user catalog table");
		case KEY_ANY_OBJECT:
			return pstrdup("an object that its values may name");
		default:
			description = getObjectDescription(&address, true);
			return description ? description : psprintf("object %u", need->object);
	}
}
