/*
 * table_filter.c
 *	  Which tables a user's list of names stands for.
 *
 * A name stands for the table that has it today, whatever that was called
 * before, and for any table at the times when it had the name.  Partitions and
 * inheritance children go with the table that they belonged to at the time.
 *
 * A name that no table has today is "former".  The tables that it is found to
 * mean stay chosen after they are renamed, or undoing "the changes to t" would
 * stop half way.  That makes the choice depend on earlier transactions, so one
 * worker has to see them all.  Only a change in the range makes a name find its
 * table.  Other questions leave no trace, since which of those are asked depends
 * on the columns that a query selects.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/varlena.h"

#include "base/compat.h"
#include "base/string_list.h"
#include "changes/change_hints.h"
#include "changes/historic_catalog.h"
#include "changes/table_filter.h"

#define MAX_TABLE_NAMES 100000

/* Each suggestion takes a scan of pg_class. */
#define MAX_SUGGESTIONS 10

typedef struct ChosenName
{
	NameData	schema;			/* empty for any on the search path */
	NameData	table;
	Oid			relid;			/* today's table; invalid for a former name */
	bool		is_unlogged;	/* does something with no WAL have the name? */
	bool		matched;
} ChosenName;

struct TableFilter
{
	int			elevel;			/* for a name that matches nothing */
	int			nnames;
	ChosenName *names;
	List	   *search_path;	/* names of schemas */
	List	   *remembered;		/* OIDs that former names were found to mean */
};

/* The caller's search path, with any schemas that have been dropped. */
static List *
search_path_names(void)
{
	List	   *names;
	ListCell   *cell;

	if (!SplitIdentifierString(pstrdup(namespace_search_path), ',', &names))
		elog(ERROR, "invalid list syntax in search_path");

	foreach(cell, names)
	{
		if (strcmp(lfirst(cell), "$user") == 0)
			lfirst(cell) = GetUserNameFromId(GetUserId(), false);
	}
	return names;
}

static void
parse_name(ChosenName *name, const char *typed)
{
	List	   *parts;
	Oid			relid;
	char		kind;

	if (!SplitIdentifierString(pstrdup(typed), '.', &parts) ||
		parts == NIL || list_length(parts) > 3 ||
		strlen(linitial(parts)) == 0 || strlen(llast(parts)) == 0 ||
		(list_length(parts) == 3 && strlen(lsecond(parts)) == 0))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid table name \"%s\"", typed),
				errhint("Write a name as in SQL, with double quotes where it needs them, as in ARRAY['\"Order Items\"']."));

	if (list_length(parts) == 3)
	{
		if (strcmp(linitial(parts), get_database_name(MyDatabaseId)) != 0)
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot read changes to table \"%s\" of another database", typed),
					errhint("Connect to that database."));
		parts = list_delete_first(parts);
	}

	namestrcpy(&name->table, llast(parts));
	if (list_length(parts) == 2)
	{
		/* Reading WAL takes no rights on the schema. */
		namestrcpy(&name->schema, linitial(parts));
		relid = get_relname_relid(llast(parts), get_namespace_oid(linitial(parts), true));
	}
	else
		relid = RelnameGetRelid(llast(parts));

	kind = get_rel_relkind(relid);
	if (kind == '\0')
		return;

	name->is_unlogged = relid < FirstNormalObjectId ||
		(kind != RELKIND_PARTITIONED_TABLE &&
		 (kind != RELKIND_RELATION || get_rel_persistence(relid) != RELPERSISTENCE_PERMANENT));
	if (!name->is_unlogged)
	{
		name->relid = relid;
		namestrcpy(&name->schema, get_namespace_name(get_rel_namespace(relid)));
	}
}

/*
 * Parse an array of names as SQL would.  Any that matches nothing will be
 * reported at elevel once the range has been read.
 */
TableFilter *
table_filter_parse(ArrayType *names, int elevel)
{
	TableFilter *filter = palloc0(sizeof(TableFilter));
	Datum	   *elements;
	bool	   *isnull;

	if (ArrayGetNItems(ARR_NDIM(names), ARR_DIMS(names)) > MAX_TABLE_NAMES)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot choose more than %d tables by name", MAX_TABLE_NAMES),
				errhint("Pass NULL to choose all tables."));

	deconstruct_array(names, TEXTOID, -1, false, TYPALIGN_INT,
					  &elements, &isnull, &filter->nnames);
	filter->elevel = elevel;
	filter->names = palloc0(filter->nnames * sizeof(ChosenName));
	filter->search_path = search_path_names();

	for (int i = 0; i < filter->nnames; i++)
	{
		if (isnull[i])
			ereport(ERROR,
					errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("table name must not be null"));
		parse_name(&filter->names[i], TextDatumGetCString(elements[i]));
	}
	return filter;
}

/* The filter that the names of these tables would give.  The caller has locked them. */
TableFilter *
table_filter_for_relations(List *relids)
{
	TableFilter *filter = palloc0(sizeof(TableFilter));

	filter->elevel = ERROR;
	filter->nnames = list_length(relids);
	filter->names = palloc0(filter->nnames * sizeof(ChosenName));
	for (int i = 0; i < filter->nnames; i++)
	{
		ChosenName *name = &filter->names[i];

		name->relid = list_nth_oid(relids, i);
		namestrcpy(&name->schema, get_namespace_name(get_rel_namespace(name->relid)));
		namestrcpy(&name->table, get_rel_name(name->relid));
	}
	return filter;
}

/* Is the choice the same whichever transactions a worker gets to see? */
bool
table_filter_is_settled(const TableFilter *filter)
{
	for (int i = 0; i < filter->nnames; i++)
	{
		if (!OidIsValid(filter->names[i].relid))
			return false;
	}
	return true;
}

/*
 * Returns a new scope with the filter's tables.  It has all tables if the filter
 * is NULL or has a former name, since any table may have had that.
 */
ProofScope *
table_filter_scope(const TableFilter *filter)
{
	int			ntables = filter != NULL && table_filter_is_settled(filter) ? filter->nnames : 0;
	ProofScope *scope = palloc0(proof_scope_size(ntables));

	scope->ntables = ntables;
	for (int i = 0; i < ntables; i++)
		scope->tables[i] = (ScopeTable) {filter->names[i].relid, filter->names[i].schema, filter->names[i].table};
	return scope;
}

/* Append the filter to a message for the workers. */
void
table_filter_pack(StringInfo out, const TableFilter *filter)
{
	pq_sendint32(out, filter->elevel);
	pq_sendint32(out, filter->nnames);
	pq_sendbytes(out, (char *) filter->names, filter->nnames * sizeof(ChosenName));
	string_list_pack(out, filter->search_path);
}

/* Read what table_filter_pack() wrote, into the current memory context. */
TableFilter *
table_filter_unpack(StringInfo in)
{
	TableFilter *filter = palloc0(sizeof(TableFilter));

	filter->elevel = pq_getmsgint(in, 4);
	filter->nnames = pq_getmsgint(in, 4);
	filter->names = palloc(filter->nnames * sizeof(ChosenName));
	pq_copymsgbytes(in, (char *) filter->names, filter->nnames * sizeof(ChosenName));
	filter->search_path = string_list_unpack(in);
	return filter;
}

static bool
has_name(const TableFilter *filter, const TableVersion *table, const ChosenName *name)
{
	if (strcmp(NameStr(name->table), NameStr(table->name)) != 0)
		return false;
	if (NameStr(name->schema)[0] != '\0')
		return strcmp(NameStr(name->schema), NameStr(table->schema)) == 0;
	return string_list_has(filter->search_path, NameStr(table->schema));
}

static void
remember(TableFilter *filter, Oid relid)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(filter));

	filter->remembered = list_append_unique_oid(filter->remembered, relid);
	MemoryContextSwitchTo(previous);
}

static bool
is_chosen(TableFilter *filter, Oid relid, Snapshot snapshot, bool has_changed)
{
	bool		included = list_member_oid(filter->remembered, relid);
	TableVersion table;
	ListCell   *cell;

	check_stack_depth();
	if (!historic_catalog_read(&table, relid, snapshot))
		return false;

	/* Go on after a match: another name may be waiting for its first. */
	for (int i = 0; i < filter->nnames; i++)
	{
		ChosenName *name = &filter->names[i];

		if (name->relid != relid && !has_name(filter, &table, name))
			continue;
		included = true;
		if (has_changed && !OidIsValid(name->relid))
		{
			name->matched = true;
			remember(filter, relid);
		}
	}

	foreach(cell, historic_catalog_parents(relid, snapshot))
		included |= is_chosen(filter, lfirst_oid(cell), snapshot, has_changed);
	return included;
}

/* Is the table, as the historic catalogs show it, one of those chosen so far? */
bool
table_filter_includes(TableFilter *filter, Oid relid)
{
	return is_chosen(filter, relid, NULL, false);
}

/*
 * The same for a table that changes in the range, as the snapshot shows it, or
 * with NULL the historic catalogs.  If it has a former name, it stays chosen.
 */
bool
table_filter_see_change(TableFilter *filter, Oid relid, Snapshot snapshot)
{
	return is_chosen(filter, relid, snapshot, true);
}

/* An array of one table that the user may have meant, as SQL; or NULL. */
static char *
suggest_table(const ChosenName *name)
{
	MemoryContext caller = CurrentMemoryContext;
	char	   *suggestion = NULL;
	char	   *schema;
	char	   *table;

	/* The caches still show the past. */
	StartTransactionCommand();
	InvalidateSystemCaches();
	MemoryContextSwitchTo(caller);
	if (change_hints_find_similar(NameStr(name->table), &schema, &table))
		suggestion = psprintf("ARRAY[%s]", quote_literal_cstr(quote_qualified_identifier(schema, table)));
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return suggestion;
}

/*
 * Report the former names that no table in the range turned out to have.  To be
 * called after decoding, outside a transaction.
 */
void
table_filter_report(const TableFilter *filter)
{
	int			reported = 0;

	for (int i = 0; i < filter->nnames; i++)
	{
		const ChosenName *name = &filter->names[i];
		const char *schema = NameStr(name->schema);
		const char *suggestion;
		char	   *typed;

		if (OidIsValid(name->relid) || name->matched)
			continue;

		typed = quote_qualified_identifier(*schema ? schema : NULL, NameStr(name->table));
		suggestion = name->is_unlogged || reported++ >= MAX_SUGGESTIONS ? NULL : suggest_table(name);
		if (name->is_unlogged)
			ereport(filter->elevel,
					errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("%s is not a table whose changes can be read", typed),
					errdetail("Only users' tables that are neither temporary nor unlogged have their rows in WAL."));
		else
			ereport(filter->elevel,
					errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("table %s does not exist", typed),
					errdetail("No table had that name when it changed in the range, either."),
					suggestion != NULL ? errhint("Perhaps you meant tables => %s.", suggestion) :
					errhint("Check the name's schema and its double quotes."));
	}
}
