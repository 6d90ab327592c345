/*
 * catalog_deps.c
 *	  The catalog rows that decoding a relation's changes reads.
 *
 * catalog_rules.c says who reads what.  This file applies that to one relation.
 *
 * The list is made from today's catalogs, although the question is what was read
 * when a row was written.  That is sound, because each entry is reached by a
 * path of catalog rows that starts at the relation, and every row on the path is
 * listed too.  Had the list been different then, one of those rows has changed
 * since, and verify_wal.c refuses for that one.
 *
 * Built-in objects are left out, since a change to one counts as KEY_NO_RULE.
 * No user table is opened, so no lock is waited for.  An object that is dropped
 * meanwhile is passed over; its drop is in the WAL that the caller reads next.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtree.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_am.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_auth_members.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_replication_origin.h"
#include "commands/defrem.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/catalog_rows.h"
#include "base/compat.h"
#include "base/type_parts.h"
#include "restart/catalog_deps.h"
#include "restart/catalog_rules.h"

/* No index access method of the server has more support functions. */
#define MAX_SUPPORT_NUMBER 16

typedef struct DepList
{
	List	   *deps;			/* of CatalogDep, with repeats */
	List	   *types;			/* OIDs of the types that are in it */
	bool		for_plugin;
} DepList;

static void add_references(DepList *list, Oid catalog, Oid object);

static void
add(DepList *list, CatalogKey key, Oid catalog, Oid object)
{
	CatalogDep *dep = palloc(sizeof(CatalogDep));

	*dep = (CatalogDep) {key, catalog, object};
	list->deps = lappend(list->deps, dep);
}

static void
add_general(DepList *list, int32 kind, uint32 value)
{
	add(list, (CatalogKey) {kind, value}, InvalidOid, InvalidOid);
}

/* An object's own row, and that of its schema. */
static void
add_object(DepList *list, Oid catalog, Oid object)
{
	int			cache = is_objectclass_supported(catalog) ? get_object_catcache_oid(catalog) : -1;
	HeapTuple	tuple;

	if (cache < 0)
		return;
	add(list, catalog_key_of_row(cache, object), catalog, object);

	tuple = SearchSysCache1(cache, ObjectIdGetDatum(object));
	if (!HeapTupleIsValid(tuple))
		return;
	if (get_object_attnum_namespace(catalog) != InvalidAttrNumber)
	{
		bool		isnull;
		Datum		schema = SysCacheGetAttr(cache, tuple, get_object_attnum_namespace(catalog), &isnull);

		add_object(list, NamespaceRelationId, DatumGetObjectId(schema));
	}
	ReleaseSysCache(tuple);
}

/* An operator class, its support functions and its equality operator. */
static void
add_opclass(DepList *list, Oid opclass)
{
	Oid			family;
	Oid			type;

	add_object(list, OperatorClassRelationId, opclass);
	if (!get_opclass_opfamily_and_input_type(opclass, &family, &type))
		return;

	/* A member that has been removed is found under the key that it had. */
	for (int16 number = 1; number <= MAX_SUPPORT_NUMBER; number++)
	{
		add(list, (CatalogKey) {AMPROCNUM, GetSysCacheHashValue4(AMPROCNUM, family, type, type, number)},
			OperatorClassRelationId, opclass);
		add_object(list, ProcedureRelationId, get_opfamily_proc(family, type, type, number));
	}
	add(list, (CatalogKey) {AMOPSTRATEGY, GetSysCacheHashValue4(AMOPSTRATEGY, family, type, type, BTEqualStrategyNumber)},
		OperatorClassRelationId, opclass);
	add_object(list, OperatorRelationId, get_opfamily_member(family, type, type, BTEqualStrategyNumber));
}

/*
 * What an object refers to, by the server's own record: its schema, access
 * method, collations and operator classes, the functions that make up a type or
 * an access method, and whatever an expression names.
 */
static void
add_references(DepList *list, Oid catalog, Oid object)
{
	ScanKeyData keys[2];
	ListCell   *cell;

	catalog_key_init(&keys[0], Anum_pg_depend_classid, catalog);
	catalog_key_init(&keys[1], Anum_pg_depend_objid, object);
	foreach(cell, catalog_rows(DependRelationId, DependDependerIndexId, lengthof(keys), keys, NULL))
	{
		Form_pg_depend depend = lfirst_form(cell);

		if (depend->refclassid == OperatorClassRelationId)
			add_opclass(list, depend->refobjid);
		else
			add_object(list, depend->refclassid, depend->refobjid);
		if (depend->refclassid == AccessMethodRelationId)
			add_references(list, AccessMethodRelationId, depend->refobjid);
	}
}

/* Does it depend on the role whether the search path includes this schema? */
static bool
schema_is_restricted(Oid schema)
{
	return !DatumGetBool(DirectFunctionCall3(has_schema_privilege_id_id, ObjectIdGetDatum(ACL_ID_PUBLIC),
											 ObjectIdGetDatum(schema), CStringGetTextDatum("USAGE")));
}

/* What decides whether a plugin prints a type's name with its schema. */
static void
add_type_visibility(DepList *list, Form_pg_type type)
{
	List	   *path = fetch_search_path(false);
	ListCell   *cell;

	if (!list_member_oid(path, type->typnamespace))
		return;
	foreach(cell, path)
		add(list, (CatalogKey) {TYPENAMENSP, GetSysCacheHashValue2(TYPENAMENSP, NameGetDatum(&type->typname), lfirst_oid(cell))},
			TypeRelationId, type->oid);
	if (schema_is_restricted(type->typnamespace))
	{
		add_general(list, KEY_ANY_ROW, AuthIdRelationId);
		add_general(list, KEY_ANY_ROW, AuthMemRelationId);
	}
}

static void
add_labels(DepList *list, Oid typid)
{
	CatCList   *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(typid));

	for (int i = 0; i < labels->n_members; i++)
		add(list, catalog_key_of_row(ENUMOID, ((Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple))->oid),
			TypeRelationId, typid);
	ReleaseSysCacheList(labels);
}

static void
add_equality(DepList *list, Oid typid)
{
	Oid			opclass = GetDefaultOpClass(typid, BTREE_AM_OID);
	Oid			family;
	Oid			input_type;

	if (!get_opclass_opfamily_and_input_type(opclass, &family, &input_type))
		return;
	add_opclass(list, opclass);
	add(list, (CatalogKey) {CASTSOURCETARGET, GetSysCacheHashValue2(CASTSOURCETARGET, typid, input_type)},
		TypeRelationId, typid);
}

/* A TypeVisitor. */
static bool
add_type(Form_pg_type type, AttrNumber field, void *arg)
{
	DepList    *list = arg;

	if (list_member_oid(list->types, type->oid))
		return false;
	list->types = lappend_oid(list->types, type->oid);

	if (object_is_built_in(type->oid))
	{
		/* These print their values as the names of other objects. */
		if (type->oid == ACLITEMOID || strncmp(NameStr(type->typname), "reg", 3) == 0)
			add_general(list, KEY_ANY_OBJECT, 0);
		return true;
	}

	add_object(list, TypeRelationId, type->oid);
	add_references(list, TypeRelationId, type->oid);
	if (list->for_plugin)
		add_type_visibility(list, type);
	if (type->typtype == TYPTYPE_ENUM)
		add_labels(list, type->oid);
	else if (type->typtype == TYPTYPE_COMPOSITE)
		add(list, (CatalogKey) {KEY_RELATION, type->typrelid}, RelationRelationId, type->typrelid);
	else if (type->typtype == TYPTYPE_BASE && !OidIsValid(type->typelem))
		add_equality(list, type->oid);
	return true;
}

/*
 * A relation's columns, indexes and publications, row by row.  Returns the
 * number of its columns that are not dropped.
 *
 * For an ancestor this is all that is listed.  KEY_RELATION would also refuse
 * each new sibling, which invalidates the parent but changes none of its rows.
 * The ancestor's other rows, such as triggers, are optional parts of its
 * relcache entry, or cannot change without a change to its descendants.
 */
static int
add_relation_rows(DepList *list, Oid relid)
{
	CatCList   *columns = SearchSysCacheList1(ATTNUM, ObjectIdGetDatum(relid));
	int			live_columns = 0;
	ListCell   *cell;

	add_object(list, RelationRelationId, relid);
	for (int i = 0; i < columns->n_members; i++)
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(&columns->members[i]->tuple);

		if (column->attnum <= 0)
			continue;
		add(list, (CatalogKey) {ATTNUM, GetSysCacheHashValue2(ATTNUM, relid, column->attnum)},
			RelationRelationId, relid);
		type_parts_walk(column->atttypid, add_type, list);
		live_columns += !column->attisdropped;
	}
	ReleaseSysCacheList(columns);
	add_references(list, RelationRelationId, relid);

	foreach(cell, catalog_rows_of(IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid, relid, NULL))
	{
		Form_pg_index index = lfirst_form(cell);

		add_object(list, RelationRelationId, index->indexrelid);
		add(list, catalog_key_of_row(INDEXRELID, index->indexrelid), RelationRelationId, index->indexrelid);
		for (int16 attnum = 1; attnum <= index->indnatts; attnum++)
			add(list, (CatalogKey) {ATTNUM, GetSysCacheHashValue2(ATTNUM, index->indexrelid, attnum)},
				RelationRelationId, index->indexrelid);
		add_references(list, RelationRelationId, index->indexrelid);
	}

	if (list->for_plugin)
		add(list, (CatalogKey) {KEY_MEMBERSHIP, relid}, RelationRelationId, relid);
	return live_columns;
}

/*
 * Every ancestor, by partitioning or inheritance.  Gaining or losing a parent
 * changes the child's own columns, but for the two cases below.
 */
static void
add_ancestors(DepList *list, Oid relid)
{
	List	   *relations = list_make1_oid(relid);
	ListCell   *child;
	ListCell   *cell;

	foreach(child, relations)
	{
		foreach(cell, catalog_rows_of(InheritsRelationId, InheritsRelidSeqnoIndexId,
									  Anum_pg_inherits_inhrelid, lfirst_oid(child), NULL))
		{
			Form_pg_inherits link = lfirst_form(cell);

			if (add_relation_rows(list, link->inhparent) == 0 || link->inhdetachpending)
				add(list, (CatalogKey) {KEY_RELATION, link->inhparent}, RelationRelationId, link->inhparent);
			relations = list_append_unique_oid(relations, link->inhparent);
		}
	}
}

/* What only an output plugin reads. */
static void
add_plugin_reads(DepList *list, Oid relid)
{
	ListCell   *cell;

	add_general(list, KEY_ANY_ROW, PublicationRelationId);
	add_general(list, KEY_USER_CATALOGS, 0);

	foreach(cell, catalog_rows_of(AttrDefaultRelationId, AttrDefaultIndexId, Anum_pg_attrdef_adrelid, relid, NULL))
		add_references(list, AttrDefaultRelationId, ((Form_pg_attrdef) lfirst_form(cell))->oid);

	/* Checking a role's right to a schema looks up the database's owner. */
	foreach(cell, superuser() ? NIL : fetch_search_path(false))
	{
		if (schema_is_restricted(lfirst_oid(cell)))
			add(list, catalog_key_of_row(DATABASEOID, MyDatabaseId), DatabaseRelationId, MyDatabaseId);
	}
}

/*
 * Returns a list of CatalogDep, with repeats, for the changes to a relation.
 * Unless for_plugin is set, it covers only the reorder buffer and changes().
 */
List *
catalog_deps_of_relation(Oid relid, bool for_plugin)
{
	DepList		list = {.for_plugin = for_plugin};

	add_general(&list, KEY_CATALOG_FILES, 0);
	add_general(&list, KEY_NO_RULE, 0);

	/* A change to a catalog is not output, but the catalog is opened for it. */
	if (IsCatalogRelationOid(relid))
		return list.deps;

	add(&list, (CatalogKey) {KEY_RELATION, relid}, RelationRelationId, relid);
	(void) add_relation_rows(&list, relid);
	add_ancestors(&list, relid);
	if (for_plugin)
		add_plugin_reads(&list, relid);
	return list.deps;
}

/* The same for a transaction from a replication origin, which a plugin names. */
List *
catalog_deps_of_origin(RepOriginId origin)
{
	DepList		list = {0};

	add(&list, catalog_key_of_row(REPLORIGIDENT, origin), ReplicationOriginRelationId, origin);
	return list.deps;
}

/* Returns the OIDs of a table's partitions or children, also those being detached. */
List *
catalog_deps_children(Oid relid)
{
	List	   *children = NIL;
	ListCell   *cell;

	foreach(cell, catalog_rows_of(InheritsRelationId, InheritsParentIndexId, Anum_pg_inherits_inhparent, relid, NULL))
		children = lappend_oid(children, ((Form_pg_inherits) lfirst_form(cell))->inhrelid);
	return children;
}

/* Names what a dependency stands for, as the subject of a sentence. */
char *
catalog_dep_describe(const CatalogDep *dep)
{
	ObjectAddress address = {dep->catalog, dep->object, 0};
	char	   *description;

	if (dep->key.kind == KEY_ANY_ROW)
		return pstrdup(dep->key.value == PublicationRelationId ? "a publication" : "a role");
	if (dep->key.kind == KEY_USER_CATALOGS)
		return pstrdup("a user catalog table");
	if (dep->key.kind == KEY_ANY_OBJECT)
		return pstrdup("an object that its values may name");
	if (dep->catalog == ReplicationOriginRelationId)
		return psprintf("replication origin %u", dep->object);

	description = getObjectDescription(&address, true);
	if (description == NULL)
		description = psprintf("object %u", dep->object);
	return dep->key.kind == KEY_MEMBERSHIP ? psprintf("a publication of %s", description) : description;
}
