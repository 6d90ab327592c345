/*
 * catalog_rules.c
 *	  For each system catalog, the rule by which a change to it can be harmless.
 *
 * verify_wal.c refuses any change to a catalog row unless a rule here shows that
 * decoding does not read the row.  A catalog that is not listed has no rule, so
 * one that a later server adds makes the proof refuse until it is listed.
 *
 * The rules follow from what these readers open under a historic snapshot:
 *
 * - The reorder buffer builds the relcache entry of each relation that a
 *	 transaction wrote to, catalogs and TOAST tables included.
 * - pgoutput also builds those of its identity index and of its ancestors, and
 *	 reads schemas, types, publications and the transaction's origin.
 * - test_decoding and wal2json also print the names of types, which depends on
 *	 the search path, and wal2json can print defaults.
 * - changes() also reads every index of a table, and equality operators.
 * - All of them call the output functions of the columns' types.
 *
 * Built-in objects have no rule.  The server records no dependencies on them,
 * and the catalogs are made of them, so a change to one concerns everybody.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/hash_table.h"
#include "restart/catalog_rules.h"

/* Catalogs are listed by name, since not every server has them all. */

/* These serve commands, planning, input and replication's receiving side. */
static const char *const unread[] = {
	"pg_aggregate", "pg_conversion", "pg_db_role_setting", "pg_default_acl", "pg_depend",
	"pg_description", "pg_event_trigger", "pg_extension", "pg_foreign_data_wrapper",
	"pg_foreign_server", "pg_foreign_table", "pg_init_privs", "pg_language", "pg_largeobject",
	"pg_largeobject_metadata", "pg_parameter_acl", "pg_seclabel", "pg_sequence", "pg_shdepend",
	"pg_shdescription", "pg_shseclabel", "pg_statistic", "pg_statistic_ext",
	"pg_statistic_ext_data", "pg_subscription", "pg_subscription_rel", "pg_tablespace",
	"pg_transform", "pg_ts_config_map", "pg_ts_parser", "pg_ts_template", "pg_user_mapping", NULL
};

/*
 * These are read only into a relcache entry, so the server has to invalidate
 * that entry when they change.  A domain's constraints belong to no relation,
 * and are read only on input.  For pg_inherits, see also catalog_inval.c.
 */
static const char *const by_relation[] = {
	"pg_attrdef", "pg_attribute", "pg_class", "pg_constraint", "pg_index", "pg_inherits",
	"pg_partitioned_table", "pg_policy", "pg_rewrite", "pg_trigger", NULL
};

/* Only plugins read this.  The server invalidates each table concerned. */
static const char *const by_membership[] = {"pg_publication_rel", NULL};

/*
 * Only plugins read these too.  For a schema the server invalidates the tables
 * that it sees there, and so misses one that is being created or moved in.
 */
static const char *const any_publication[] = {
	"pg_publication", "pg_publication_namespace", NULL
};

/*
 * These are read a row at a time, through a system cache whose invalidation
 * names the row.  A row of pg_range comes and goes with its type.
 */
static const char *const by_key[] = {
	"pg_am", "pg_amop", "pg_amproc", "pg_cast", "pg_collation", "pg_database", "pg_enum",
	"pg_namespace", "pg_opclass", "pg_operator", "pg_opfamily", "pg_proc", "pg_range",
	"pg_replication_origin", "pg_ts_config", "pg_ts_dict", "pg_type", NULL
};

/* Which of their rows are read depends on the reader's role. */
static const char *const any_row[] = {"pg_auth_members", "pg_authid", NULL};

static bool
is_listed(const char *const *names, const char *name)
{
	while (*names != NULL && strcmp(*names, name) != 0)
		names++;
	return *names != NULL;
}

/* The rule for a system catalog. */
CatalogRule
catalog_rule(Oid catalog)
{
	static const char *const *const lists[] = {
		[RULE_UNREAD] = unread,
		[RULE_BY_RELATION] = by_relation,
		[RULE_BY_MEMBERSHIP] = by_membership,
		[RULE_ANY_PUBLICATION] = any_publication,
		[RULE_BY_KEY] = by_key,
		[RULE_ANY_ROW] = any_row
	};
	const char *name = get_rel_name(catalog);

	for (CatalogRule rule = RULE_UNREAD; name != NULL && rule <= RULE_ANY_ROW; rule++)
	{
		if (is_listed(lists[rule], name))
			return rule;
	}
	return RULE_NONE;
}

/* Is the cache's key the OID of an object that may be a built-in one? */
static bool
is_keyed_by_object(int cache)
{
	switch (cache)
	{
		case AMOID:
		case CLAOID:
		case COLLOID:
		case NAMESPACEOID:
		case OPEROID:
		case OPFAMILYOID:
		case PROCOID:
		case RELOID:
		case TSCONFIGOID:
		case TSDICTOID:
		case TYPEOID:
			return true;
		default:
			return false;
	}
}

/* Is this one of the system caches by whose keys the proof tells rows apart? */
bool
catalog_rule_has_key(int cache)
{
	switch (cache)
	{
		case AMOPSTRATEGY:
		case AMPROCNUM:
		case ATTNUM:
		case CASTSOURCETARGET:
		case DATABASEOID:
		case ENUMOID:
		case INDEXRELID:
		case REPLORIGIDENT:
		case TYPENAMENSP:
			return true;
		default:
			return is_keyed_by_object(cache);
	}
}

/*
 * Does an invalidation of this cache entry name a built-in object?  The schema
 * "public" has such an OID but is an ordinary schema, and does not count.
 */
bool
catalog_rule_is_built_in(int cache, uint32 hash)
{
	static HTAB *built_in = NULL;

	if (!is_keyed_by_object(cache))
		return false;

	/* All these caches hash an OID alike, and no two OIDs to the same value. */
	if (built_in == NULL)
	{
		HTAB	   *hashes = hash_table_create("pg_slotctl built-in objects", sizeof(uint32),
											   sizeof(uint32), TopMemoryContext);

		for (Oid oid = 1; object_is_built_in(oid); oid++)
		{
			uint32		value = GetSysCacheHashValue1(TYPEOID, ObjectIdGetDatum(oid));

			if (oid != PG_PUBLIC_NAMESPACE)
				(void) hash_search(hashes, &value, HASH_ENTER, NULL);
		}
		built_in = hashes;
	}
	return hash_search(built_in, &hash, HASH_FIND, NULL) != NULL;
}
