/*
 * historic_catalog.c
 *	  A table's definition as a given snapshot shows it.
 *
 * The server's caches know one moment only.  Telling what a command did to a
 * table takes two, so this reads the catalogs themselves.  So must any question
 * about a table that the transaction being decoded did not lock: the caches may
 * hold a later version, and an earlier one must not be left in them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/catalog_rows.h"
#include "base/compat.h"
#include "changes/historic_catalog.h"

/* A catalog, and an index of it whose first column holds the OID sought. */
typedef struct CatalogIndex
{
	Oid			catalog;
	Oid			index;
	AttrNumber	column;
} CatalogIndex;

static const CatalogIndex classes =
{RelationRelationId, ClassOidIndexId, Anum_pg_class_oid};
static const CatalogIndex schemas =
{NamespaceRelationId, NamespaceOidIndexId, Anum_pg_namespace_oid};
static const CatalogIndex columns =
{AttributeRelationId, AttributeRelidNumIndexId, Anum_pg_attribute_attrelid};
static const CatalogIndex defaults =
{AttrDefaultRelationId, AttrDefaultIndexId, Anum_pg_attrdef_adrelid};
static const CatalogIndex constraints =
{ConstraintRelationId, ConstraintRelidTypidNameIndexId, Anum_pg_constraint_conrelid};
static const CatalogIndex indexes =
{IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid};
static const CatalogIndex parents =
{InheritsRelationId, InheritsRelidSeqnoIndexId, Anum_pg_inherits_inhrelid};

/* Copies of the catalog's rows for an OID. */
static List *
rows_for(const CatalogIndex *where, Oid oid, Snapshot snapshot)
{
	return catalog_rows_of(where->catalog, where->index, where->column, oid, snapshot);
}

/* Leaves out statistics, rights, and flags that follow from other objects. */
static uint64
hash_properties(HeapTuple tuple)
{
	Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);
	uint32		properties[] = {
		class->relowner, class->relam, class->reltablespace, class->reloftype,
		class->relpersistence, class->relreplident, class->relrowsecurity,
		class->relforcerowsecurity
	};
	uint64		hash = hash_bytes_extended((unsigned char *) properties, sizeof(properties), 0);
	Relation	catalog = table_open(RelationRelationId, AccessShareLock);
	bool		isnull;
	Datum		datum = heap_getattr(tuple, Anum_pg_class_reloptions,
									 RelationGetDescr(catalog), &isnull);

	table_close(catalog, AccessShareLock);
	if (!isnull)
	{
		struct varlena *options = PG_DETOAST_DATUM(datum);

		hash = hash_bytes_extended((unsigned char *) options, VARSIZE(options), hash);
	}
	return hash;
}

/*
 * Read a table's version.  Returns false if the snapshot shows no such
 * relation, or one that is not a user's table, or is temporary.  A NULL snapshot stands
 * for that of the catalogs.
 */
bool
historic_catalog_read(TableVersion *version, Oid relid, Snapshot snapshot)
{
	List	   *rows = relid >= FirstNormalObjectId ? rows_for(&classes, relid, snapshot) : NIL;
	Form_pg_class class;

	if (rows == NIL)
		return false;

	class = (Form_pg_class) GETSTRUCT((HeapTuple) linitial(rows));
	if ((class->relkind != RELKIND_RELATION && class->relkind != RELKIND_PARTITIONED_TABLE) ||
		class->relpersistence == RELPERSISTENCE_TEMP || OidIsValid(class->relrewrite))
		return false;

	version->name = class->relname;
	version->file_number = class->relfilenode;
	version->toast_table = class->reltoastrelid;
	version->is_partition = class->relispartition;
	version->logs_old_row = class->relreplident == REPLICA_IDENTITY_FULL;
	version->is_logged = class->relpersistence == RELPERSISTENCE_PERMANENT;
	version->properties = hash_properties(linitial(rows));

	rows = rows_for(&schemas, class->relnamespace, snapshot);
	if (rows == NIL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot decode exactly what DDL did to table \"%s\"", NameStr(class->relname)),
				errdetail("No slot held the catalog row for its schema, which has been changed since."),
				errhint("Name the tables that you need, or choose a later position."));
	version->schema = ((Form_pg_namespace) GETSTRUCT((HeapTuple) linitial(rows)))->nspname;
	return true;
}

/*
 * The same for the table that has a file, by the snapshot of the catalogs.
 * Returns its OID, or an invalid one.
 */
Oid
historic_catalog_read_file(TableVersion *version, Oid tablespace, Oid file_number)
{
	ScanKeyData keys[2];
	ListCell   *cell;

	catalog_key_init(&keys[0], Anum_pg_class_reltablespace,
					 tablespace == MyDatabaseTableSpace ? InvalidOid : tablespace);
	catalog_key_init(&keys[1], Anum_pg_class_relfilenode, file_number);

	/* Temporary tables can have the same number. */
	foreach(cell, catalog_rows(RelationRelationId, ClassTblspcRelfilenodeIndexId,
							   lengthof(keys), keys, NULL))
	{
		Oid			relid = ((Form_pg_class) GETSTRUCT((HeapTuple) lfirst(cell)))->oid;

		if (historic_catalog_read(version, relid, NULL))
			return relid;
	}
	return InvalidOid;
}

/* The number of its TOAST table's file, or an invalid one. */
Oid
historic_catalog_toast_file(const TableVersion *version)
{
	List	   *rows = rows_for(&classes, version->toast_table, NULL);

	return rows != NIL ? ((Form_pg_class) GETSTRUCT((HeapTuple) linitial(rows)))->relfilenode :
		InvalidOid;
}

/*
 * A hash that differs between two snapshots if the table's columns, defaults,
 * constraints, parents or identity index do.  A catalog row that is updated
 * moves, so its address stands for its content.
 */
uint64
historic_catalog_parts(Oid relid, Snapshot snapshot)
{
	const CatalogIndex *parts[] = {&columns, &defaults, &constraints, &parents};
	uint64		hash = 0;
	ListCell   *cell;

	for (int i = 0; i < lengthof(parts); i++)
	{
		foreach(cell, rows_for(parts[i], relid, snapshot))
			hash += hash_bytes_extended((unsigned char *) &((HeapTuple) lfirst(cell))->t_self,
										sizeof(ItemPointerData), i);
	}

	foreach(cell, rows_for(&indexes, relid, snapshot))
	{
		Form_pg_index index = (Form_pg_index) GETSTRUCT((HeapTuple) lfirst(cell));

		if (index->indisreplident)
			hash += index->indexrelid;
	}
	return hash;
}

/* The OIDs of the tables that a table is a partition of, or inherits from. */
List *
historic_catalog_parents(Oid relid, Snapshot snapshot)
{
	List	   *result = NIL;
	ListCell   *cell;

	foreach(cell, rows_for(&parents, relid, snapshot))
		result = lappend_oid(result,
							 ((Form_pg_inherits) GETSTRUCT((HeapTuple) lfirst(cell)))->inhparent);
	return result;
}

/*
 * The name of the partitioned table at the top of a partition's tree, or else
 * the table's own.  The snapshot must show the table.
 */
char *
historic_catalog_root(Oid relid, Snapshot snapshot)
{
	TableVersion table;
	Oid			ancestor = relid;

	while (historic_catalog_read(&table, ancestor, snapshot))
	{
		List	   *above = table.is_partition ? historic_catalog_parents(ancestor, snapshot) : NIL;

		if (above == NIL)
			return pstrdup(NameStr(table.name));
		ancestor = linitial_oid(above);
		CHECK_FOR_INTERRUPTS();
	}
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot tell exactly which table was the root of table %u", relid),
			errdetail("No slot held the catalog row for table %u, which has been changed since.", ancestor),
			errhint("Leave out the column root_table, or choose a later position."));
}
