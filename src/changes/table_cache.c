/*
 * table_cache.c
 *	  What a decoding worker remembers of the tables that it meets.
 *
 * Decoding replays invalidations as it moves through history, so entries go
 * stale just as the server's own do.  An invalidation only marks an entry,
 * which may be in use; memory is freed at the next lookup.
 */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "changes/historic_catalog.h"
#include "changes/table_cache.h"
#include "oldrow/old_row.h"
#include "range/range_worker.h"

static const ChangeQuery *query;
static pg_tz *zone;
static MemoryContext cache_context;
static HTAB *tables;
static CachedTable *latest;		/* the last one looked up */
static bool all_stale;

static void
on_relation_change(Datum argument, Oid relid)
{
	CachedTable *table;

	/*
	 * Which tables are chosen, and their roots, also depend on their
	 * ancestors.
	 */
	if (!OidIsValid(relid) || query->tables != NULL || change_query_needs_root(query))
		all_stale = true;
	else if ((table = hash_search(tables, &relid, HASH_FIND, NULL)) != NULL)
		table->is_valid = false;
}

/*
 * Renaming a schema, or changing a type, its labels or its fields, invalidates
 * none of the tables that depend on it.
 */
static void
on_name_change(Datum argument, int cache, uint32 hash)
{
	all_stale = true;
}

static void
reset_cache(void)
{
	MemoryContextReset(cache_context);
	tables = hash_table_create("pg_slotctl tables", sizeof(Oid), sizeof(CachedTable), cache_context);
	latest = NULL;
	all_stale = false;
}

static bool
is_wanted(Relation relation)
{
	char		kind = relation->rd_rel->relkind;

	/* A materialized view that is refreshed concurrently logs rows too. */
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		return false;
	if (query->tables != NULL && !table_filter_see_change(query->tables, RelationGetRelid(relation), NULL))
		return false;
	return change_query_has_name(query, query->schema_names == NIL ? "" :
								 get_namespace_name(RelationGetNamespace(relation)),
								 RelationGetRelationName(relation));
}

/* The HeapWalForecast: wanted tables that log no whole old rows. */
static bool
may_need_old_rows(Oid tablespace, Oid file_number, Oid *toast_file)
{
	TableVersion table;
	Oid			relid;

	if (proven_set_file(range_proven(), tablespace, file_number) != FILE_PROVEN)
		return false;
	relid = historic_catalog_read_file(&table, tablespace, file_number);
	if (!OidIsValid(relid) || table.logs_old_row ||
		!change_query_has_table(query, relid, NameStr(table.schema), NameStr(table.name)))
		return false;
	*toast_file = historic_catalog_toast_file(&table);
	return true;
}

/* Call once in a worker.  The query must last as long as the process. */
void
table_cache_init(const ChangeQuery *change_query, pg_tz *json_zone)
{
	query = change_query;
	zone = json_zone;
	cache_context = AllocSetContextCreate(TopMemoryContext, "pg_slotctl table cache",
										  ALLOCSET_DEFAULT_SIZES);
	reset_cache();
	old_row_expect(may_need_old_rows);

	CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	CacheRegisterSyscacheCallback(NAMESPACEOID, on_name_change, (Datum) 0);
	CacheRegisterSyscacheCallback(TYPEOID, on_name_change, (Datum) 0);
	CacheRegisterSyscacheCallback(ENUMOID, on_name_change, (Datum) 0);
	CacheRegisterSyscacheCallback(ATTNUM, on_name_change, (Datum) 0);
}

static void
fill_entry(CachedTable *table, Relation relation)
{
	MemoryContext caller;
	const char *root_name = NULL;

	if (table->context != NULL)
		MemoryContextDelete(table->context);
	table->context = NULL;
	table->output_state = NULL;

	table->is_valid = true;
	table->is_wanted = is_wanted(relation);
	if (table->is_wanted && change_query_needs_root(query))
	{
		root_name = historic_catalog_root(table->relid, NULL);
		table->is_wanted = change_query_has_root(query, root_name);
	}
	if (!table->is_wanted)
		return;

	table->context = AllocSetContextCreate(cache_context, "pg_slotctl table", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(table->context);
	table->desc = table_desc_build(relation);
	table->root_name = root_name != NULL ? pstrdup(root_name) : NULL;
	table->layout = row_json_layout(table->desc, zone);
	table->row = row_change_create(table->desc);
	MemoryContextSwitchTo(caller);
}

/* The entry for a table as of the change in hand, good until the next call. */
CachedTable *
table_cache_get(Relation relation)
{
	Oid			relid = RelationGetRelid(relation);

	if (unlikely(all_stale))
		reset_cache();

	if (latest == NULL || latest->relid != relid)
	{
		bool		found;

		latest = hash_search(tables, &relid, HASH_ENTER, &found);
		if (!found)
			*latest = (CachedTable) {.relid = relid};
	}

	if (!latest->is_valid)
		fill_entry(latest, relation);
	return latest;
}
