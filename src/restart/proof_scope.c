/*
 * proof_scope.c
 *	  Limiting the proof from the WAL to the tables that a range asks for.
 *
 * A range that names its tables need not care what has happened to the others,
 * provided that two things hold.
 *
 * First, the set of tables must be complete.  A name stands for any table that
 * had it at the time of a change, and for that table's descendants at the time
 * (see changes/table_filter.c), but only today's tables can be looked up.  So
 * the WAL must show that no other table can have had one of the names, or have
 * been a descendant.  Where it cannot, the proof covers all tables.
 *
 * Second, the decoder must never look at another table, not even to find that
 * it is unwanted, since its catalog rows may be gone.  The proof therefore lists
 * the files that it has left out, and the decoder drops their records unread.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_namespace.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/hash_table.h"
#include "restart/catalog_deps.h"
#include "restart/proof_scope.h"

/* A named table, a descendant of one, or the TOAST table of either. */
typedef struct Member
{
	Oid			relid;			/* hash key */
	Oid			named_in;		/* its schema if it is named, else invalid */
	bool		is_partitioned;
	bool		can_have_children;
	bool		has_subclass;	/* cleared only by an update of its row */
	bool		has_first_file; /* has it never been truncated or rewritten? */
} Member;

typedef struct UnprovenFile
{
	Oid			key[2];			/* tablespace and file number */
	FileProof	proof;
} UnprovenFile;

struct ProvenSet
{
	HTAB	   *members;
	HTAB	   *unproven_files;
};

/* Warns of whatever the range's reader asks for and the proof cannot cover. */
void
proof_limits_report(const ProofLimits *limits)
{
	if (!XLogRecPtrIsInvalid(limits->unproven_ddl))
		ereport(WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("DDL in the range may be left out or misreported"),
				errdetail("No slot held the catalog rows that the DDL committed at %X/%X replaced. Inserts, updates, deletes and truncations are exact.",
						  LSN_FORMAT_ARGS(limits->unproven_ddl)));
	if (!XLogRecPtrIsInvalid(limits->unproven_numbers))
		ereport(WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the changes committed at %X/%X may be numbered differently than with history",
					   LSN_FORMAT_ARGS(limits->unproven_numbers)),
				errdetail("No slot held the catalog rows for other work of that transaction, which the numbers count too. The order of the changes is exact."));
}

/* Adds a table with all that belongs to it.  NULL if one has just been dropped. */
static Member *
add_member(ProvenSet *set, Oid relid)
{
	HeapTuple	tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class class;
	Member	   *member;
	ListCell   *cell;
	bool		found;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (!HeapTupleIsValid(tuple))
		return NULL;
	member = hash_search(set->members, &relid, HASH_ENTER, &found);
	if (found)
		return member;

	class = (Form_pg_class) GETSTRUCT(tuple);
	*member = (Member) {.relid = relid};
	member->is_partitioned = class->relkind == RELKIND_PARTITIONED_TABLE;
	member->can_have_children = member->is_partitioned ||
		(class->relkind != RELKIND_TOASTVALUE && !class->relispartition);
	member->has_subclass = class->relhassubclass;
	member->has_first_file = class->relfilenode == relid || !OidIsValid(class->relfilenode);

	if (OidIsValid(class->reltoastrelid) && add_member(set, class->reltoastrelid) == NULL)
		return NULL;
	foreach(cell, catalog_deps_children(relid))
	{
		if (add_member(set, lfirst_oid(cell)) == NULL)
			return NULL;
	}
	return member;
}

/*
 * Looks up the scope's tables in today's catalogs, and makes their set in the
 * given context.  Returns NULL if the scope is NULL or has all tables, or if a
 * name means another table to us than to the caller.
 */
ProvenSet *
proven_set_create(const ProofScope *scope, MemoryContext context)
{
	ProvenSet  *set;

	if (scope == NULL || scope->ntables == 0)
		return NULL;

	set = MemoryContextAlloc(context, sizeof(ProvenSet));
	set->members = hash_table_create("proven tables", sizeof(Oid), sizeof(Member), context);
	set->unproven_files = hash_table_create("unproven files", sizeof(Oid[2]), sizeof(UnprovenFile), context);

	for (int i = 0; i < scope->ntables; i++)
	{
		const ScopeTable *table = &scope->tables[i];
		Oid			schema = GetSysCacheOid1(NAMESPACENAME, Anum_pg_namespace_oid, NameGetDatum(&table->schema));
		Member	   *member = add_member(set, table->relid);

		if (member == NULL || get_relname_relid(NameStr(table->name), schema) != table->relid)
			return NULL;
		member->named_in = schema;
	}
	return set;
}

/* Can the member have had a child at or after the position that it lacks today? */
static bool
may_have_lost_child(const Member *member, CatalogInvalLog *log, XLogRecPtr position)
{
	if (!member->can_have_children ||
		!catalog_inval_since(log, (CatalogKey) {KEY_PARENT_LOST}, position))
		return false;

	/*
	 * Losing a partition invalidates the parent; losing another child does
	 * not.
	 */
	if (member->is_partitioned)
		return catalog_inval_since(log, (CatalogKey) {KEY_RELATION, member->relid}, position);
	return member->has_subclass ||
		catalog_inval_since(log, catalog_key_of_row(RELOID, member->relid), position);
}

/*
 * Does the set have every table that the scope's names stood for at any time
 * from the position on?  The log must have been brought up to date after the set
 * was made.
 *
 * Renaming or detaching a table waits for its writers, so it is enough to look
 * at commits from the position on.  Renaming a schema waits for nobody.
 */
bool
proven_set_is_complete(ProvenSet *set, CatalogInvalLog *log, XLogRecPtr position)
{
	HASH_SEQ_STATUS scan;
	const Member *member;
	bool		complete = true;

	hash_seq_init(&scan, set->members);
	while ((member = hash_seq_search(&scan)) != NULL)
	{
		if (OidIsValid(member->named_in) &&
			(catalog_inval_since(log, catalog_key_of_row(RELOID, member->relid), position) ||
			 catalog_inval_find(log, catalog_key_of_row(NAMESPACEOID, member->named_in)) != NULL))
			complete = false;
		if (may_have_lost_child(member, log, position))
			complete = false;
	}
	return complete;
}

/* Can a file that no relation has today have been that of one of the set? */
bool
proven_set_has_old_files(const ProvenSet *set, CatalogInvalLog *log, XLogRecPtr position)
{
	HASH_SEQ_STATUS scan;
	const Member *member;
	bool		any = false;

	hash_seq_init(&scan, set->members);
	while ((member = hash_seq_search(&scan)) != NULL)
		any |= !member->has_first_file &&
			catalog_inval_since(log, catalog_key_of_row(RELOID, member->relid), position);
	return any;
}

/* Records that the proof does not cover a file. */
void
proven_set_leave_out(ProvenSet *set, Oid tablespace, Oid file_number, FileProof proof)
{
	Oid			key[2] = {tablespace, file_number};

	((UnprovenFile *) hash_search(set->unproven_files, key, HASH_ENTER, NULL))->proof = proof;
}

/* May a decoder look this table up?  Here and below, a NULL set has everything. */
bool
proven_set_has_table(const ProvenSet *set, Oid relid)
{
	return set == NULL || hash_search(set->members, &relid, HASH_FIND, NULL) != NULL;
}

/*
 * May a decoder be shown this TRUNCATE record?  If it names any table of the
 * set, the proof covers all that it names.
 */
bool
proven_set_has_truncate(const ProvenSet *set, XLogReaderState *record)
{
	const xl_heap_truncate *truncate = (xl_heap_truncate *) XLogRecGetData(record);

	for (uint32 i = 0; i < truncate->nrelids; i++)
	{
		if (proven_set_has_table(set, truncate->relids[i]))
			return true;
	}
	return false;
}

/* What may a decoder do with the changes to a file of this database? */
FileProof
proven_set_file(const ProvenSet *set, Oid tablespace, Oid file_number)
{
	Oid			key[2] = {tablespace, file_number};
	const UnprovenFile *file = set != NULL ? hash_search(set->unproven_files, key, HASH_FIND, NULL) : NULL;

	return file != NULL ? file->proof : FILE_PROVEN;
}
