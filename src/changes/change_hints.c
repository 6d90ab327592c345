/*
 * change_hints.c
 *	  Telling users why a query of changes gives less than they may expect.
 *
 * Someone who looks for an accident must not take an empty result for proof
 * that nothing happened.  So a condition gets a warning if it reaches before the
 * window, or can never match.  Names are judged by today's catalogs, and a table
 * may have had another; a name that no table has is therefore reported only if
 * the scan has found nothing.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "changes/change_hints.h"
#include "history/window.h"
#include "position/timemap.h"

/* Of a long list of values, only the first few are looked into. */
#define MAX_CHECKED 10

#define ROW_OPS (OP_BIT(OP_INSERT) | OP_BIT(OP_UPDATE) | OP_BIT(OP_DELETE))

/* What the users' tables with one name are, in any schema. */
typedef struct Namesakes
{
	int			count;
	int			partitioned;
	int			partitions;
} Namesakes;

static bool
is_users_table(Form_pg_class class)
{
	return class->oid >= FirstNormalObjectId && class->relpersistence != RELPERSISTENCE_TEMP &&
		(class->relkind == RELKIND_RELATION || class->relkind == RELKIND_PARTITIONED_TABLE);
}

static Namesakes
find_namesakes(const char *name)
{
	Namesakes	found = {0};
	Relation	catalog;
	NameData	sought;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple	tuple;

	if (strlen(name) >= NAMEDATALEN)
		return found;

	namestrcpy(&sought, name);
	ScanKeyInit(&key, Anum_pg_class_relname, BTEqualStrategyNumber, F_NAMEEQ, NameGetDatum(&sought));
	catalog = table_open(RelationRelationId, AccessShareLock);
	scan = systable_beginscan(catalog, ClassNameNspIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		if (!is_users_table(class))
			continue;
		found.count++;
		found.partitioned += class->relkind == RELKIND_PARTITIONED_TABLE;
		found.partitions += class->relispartition;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/*
 * Looks for a table that someone who typed this name may have meant: one that
 * differs only in case, or is in any schema.  Needs a transaction.
 */
bool
change_hints_find_similar(const char *typed, char **schema, char **table)
{
	Relation	catalog = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	HeapTuple	tuple;

	*schema = *table = NULL;
	while (*schema == NULL && (tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		if (is_users_table(class) && pg_strcasecmp(NameStr(class->relname), typed) == 0)
		{
			*schema = get_namespace_name(class->relnamespace);
			*table = pstrdup(NameStr(class->relname));
		}
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return *schema != NULL;
}

static void
warn_before_window(XLogRecPtr oldest)
{
	ereport(WARNING,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("change_log does not reach as far back as the query asks"),
			errdetail("Changes before position %X/%X are not shown.", LSN_FORMAT_ARGS(oldest)),
			errhint("slotctl.history shows where the window starts; slotctl.changes() may be able to start earlier."));
}

static bool
has_xid_before(const ChangeQuery *query, TransactionId limit)
{
	for (int i = 0; i < query->nxids; i++)
	{
		if (TransactionIdPrecedes(query->xids[i], limit))
			return true;
	}
	return false;
}

/* Without history, the window's start has no mark that tells its time. */
static bool
time_is_before(TimestampTz time, XLogRecPtr oldest, const Mark *first)
{
	if (TIMESTAMP_NOT_FINITE(time))
		return false;
	return XLogRecPtrIsInvalid(first->lsn) ? time_lower_bound(time) < oldest : time < first->time;
}

/* Do the conditions ask for commits before "oldest", where the window starts? */
static bool
asks_before_window(const ChangeQuery *query, XLogRecPtr oldest)
{
	Mark		first = window_read().oldest;

	if (query->lowest_asked >= oldest)
		return false;
	if (!TIMESTAMP_IS_NOBEGIN(query->earliest))
		return time_is_before(query->earliest, oldest, &first);
	return !XLogRecPtrIsInvalid(query->lowest_asked) || query->highest_asked < oldest ||
		time_is_before(query->latest, oldest, &first) ||
		(!XLogRecPtrIsInvalid(first.lsn) && has_xid_before(query, first.xmin));
}

static void
warn_of_partitioned_table(const char *name, bool has_root_table)
{
	ereport(WARNING,
			errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("table_name %s matches no row change, because that table is partitioned",
				   quote_literal_cstr(name)),
			errdetail("A changed row is shown under the name of its partition."),
			has_root_table ?
			errhint("Use the column root_table, or the argument tables of slotctl.changes().") :
			errhint("Use the argument tables of slotctl.changes()."));
}

/*
 * Warns of what can be told from a query's conditions alone.  "oldest" is where
 * its range started before they were applied, and unknown_ops are the values
 * that op was compared with and never has.
 */
void
change_hints_before_scan(const ChangeQuery *query, XLogRecPtr oldest, List *unknown_ops)
{
	if (query->is_window && asks_before_window(query, oldest))
		warn_before_window(oldest);

	if (unknown_ops != NIL)
		ereport(WARNING,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("op is never %s", quote_literal_cstr(linitial(unknown_ops))),
				errhint("Its values are 'insert', 'update', 'delete', 'truncate' and 'ddl'."));

	for (int i = 0; i < Min(list_length(query->table_names), MAX_CHECKED); i++)
	{
		const char *name = list_nth(query->table_names, i);
		Namesakes	tables = find_namesakes(name);

		if (tables.count > 0 && tables.partitioned == tables.count && (query->ops & ROW_OPS) != 0)
			warn_of_partitioned_table(name, query->has_root_table);
	}
}

/* A value for table_name as people mistype it: qualified, quoted or in another case. */
static void
warn_of_missing_table(const char *column, const char *name)
{
	const char *dot = strrchr(name, '.');
	char	   *bare = pstrdup(dot != NULL ? dot + 1 : name);
	size_t		length = strlen(bare);
	char	   *schema;
	char	   *table;
	bool		has_similar;

	if (length > 2 && bare[0] == '"' && bare[length - 1] == '"')
		bare = pnstrdup(bare + 1, length - 2);
	has_similar = change_hints_find_similar(bare, &schema, &table);

	ereport(WARNING,
			errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("no table is named %s", quote_literal_cstr(name)),
			errdetail("The column %s holds a name as it is stored, with no schema and no double quotes.", column),
			has_similar ? errhint("Perhaps you meant %s = %s.", column, quote_literal_cstr(table)) : 0);
}

static void
check_names(const char *column, List *names, bool are_roots)
{
	for (int i = 0; i < Min(list_length(names), MAX_CHECKED); i++)
	{
		const char *name = list_nth(names, i);
		Namesakes	tables = find_namesakes(name);

		if (tables.count == 0)
			warn_of_missing_table(column, name);
		else if (are_roots && tables.partitions == tables.count)
			ereport(WARNING,
					errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("root_table is never %s, because that table is a partition",
						   quote_literal_cstr(name)),
					errhint("Name the partitioned table at the top, or use the column table_name."));
	}
}

/* Warns of what may explain that the workers found no change for a query. */
void
change_hints_after_empty_scan(const ChangeQuery *query)
{
	check_names("table_name", query->table_names, false);
	check_names("root_table", query->root_names, true);

	for (int i = 0; i < Min(list_length(query->schema_names), MAX_CHECKED); i++)
	{
		const char *name = list_nth(query->schema_names, i);

		if (strlen(name) >= NAMEDATALEN || !OidIsValid(get_namespace_oid(name, true)))
			ereport(WARNING,
					errcode(ERRCODE_UNDEFINED_SCHEMA),
					errmsg("no schema is named %s", quote_literal_cstr(name)));
	}

	/*
	 * A transaction that ran at the window's first mark may have ended before
	 * it.
	 */
	if (query->is_window && query->nxids > 0 && XLogRecPtrIsInvalid(query->lowest_asked) &&
		TIMESTAMP_IS_NOBEGIN(query->earliest))
	{
		Mark		first = window_read().oldest;

		if (XLogRecPtrIsInvalid(first.lsn) ||
			(has_xid_before(query, first.xmax) && !has_xid_before(query, first.xmin)))
			ereport(WARNING,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("transaction %u may have committed before change_log starts", query->xids[0]),
					errhint("slotctl.history shows where the window starts; slotctl.changes() may be able to start earlier."));
	}
}
