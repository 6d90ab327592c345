/*
 * publications.c
 *	  Warning of publications, and of their tables, that are younger than a position.
 *
 * pgoutput looks a publication up as of each change.  For a change from before
 * the publication existed it fails, or on newer servers skips the change.  It
 * skips the changes that a table had before it was added, on every server.  Any
 * slot does so, but whoever starts in the past may not expect it.
 *
 * A catalog row is younger than a position if its transaction committed after
 * it.  The row's raw xmin is used, which freezing leaves in place.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_publication_rel.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "base/compat.h"
#include "position/publications.h"
#include "restart/restart_plan.h"
#include "wal/wal_reader.h"

/* How many late members a warning names. */
#define MAX_NAMED 5

/* What is known of the transactions around a position. */
typedef struct Cut
{
	XLogRecPtr	position;
	TransactionId older_than;	/* all before this had ended by the position */
	bool		is_scanned;		/* has the WAL been read for the next field? */
	List	   *committed;		/* the later ones that had committed, as int */
} Cut;

/* With no plan for the position nothing is known, and no row counts as younger. */
static void
scan_commits(Cut *cut)
{
	XLogReaderState *reader;
	RestartPlan plan;

	cut->is_scanned = true;
	if (!restart_plan_make(cut->position, PLAN_FROM_MARKS, &plan) &&
		!restart_plan_make(cut->position, PLAN_FROM_WAL, &plan))
	{
		cut->older_than = ReadNextTransactionId();
		return;
	}
	cut->older_than = plan.xmin;

	reader = wal_open(lsn_max(plan.read_lsn, wal_oldest_readable()), cut->position);
	wal_skim(reader, SKIM_DATA);
	while (wal_next(reader))
	{
		TransactionId *subxids;

		if (!wal_is_commit(reader))
			continue;
		cut->committed = lappend_int(cut->committed, (int) wal_ended_xid(reader));
		for (int i = wal_ended_subxids(reader, &subxids) - 1; i >= 0; i--)
			cut->committed = lappend_int(cut->committed, (int) subxids[i]);
	}
	wal_close(reader);
}

/* The xmin of a very old row can seem to lie in the future. */
static bool
may_be_younger(const Cut *cut, TransactionId xid)
{
	return TransactionIdIsNormal(xid) && TransactionIdFollowsOrEquals(xid, cut->older_than) &&
		TransactionIdPrecedes(xid, ReadNextTransactionId());
}

static bool
is_younger(Cut *cut, HeapTuple tuple)
{
	TransactionId xid = HeapTupleHeaderGetRawXmin(tuple->t_data);

	if (may_be_younger(cut, xid) && !cut->is_scanned)
		scan_commits(cut);
	return may_be_younger(cut, xid) && !list_member_int(cut->committed, (int) xid);
}

/* Copies of all rows of a catalog, or only of the younger ones if "cut" is given. */
static List *
read_catalog(Oid catalog, Cut *cut)
{
	Relation	relation = table_open(catalog, AccessShareLock);
	SysScanDesc scan = systable_beginscan(relation, InvalidOid, false, NULL, 0, NULL);
	List	   *rows = NIL;
	HeapTuple	tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		if (cut == NULL || is_younger(cut, tuple))
			rows = lappend(rows, heap_copytuple(tuple));
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return rows;
}

static void
warn_of_publication(HeapTuple publication, XLogRecPtr position)
{
	const char *name = NameStr(((Form_pg_publication) GETSTRUCT(publication))->pubname);

	ereport(WARNING,
			errcode(ERRCODE_WARNING),
			(publication->t_data->t_infomask & HEAP_UPDATED) ?
			errmsg("publication \"%s\" was created or altered after position %X/%X",
				   name, LSN_FORMAT_ARGS(position)) :
			errmsg("publication \"%s\" was created after position %X/%X",
				   name, LSN_FORMAT_ARGS(position)),
			errdetail("pgoutput fails on or skips changes from before a publication existed."),
			errhint("Read the slot with an older publication, or start after this one was created."));
}

static List *
add_table(List *names, Oid table)
{
	const char *name = get_rel_name(table);

	if (name == NULL)
		return names;
	return lappend(names, psprintf("table %s", quote_qualified_identifier(get_namespace_name(get_rel_namespace(table)), name)));
}

/* Does the publication have the partition through one of its ancestors? */
static bool
has_by_ancestor(Oid publication, Oid partition)
{
	ListCell   *cell;

	if (!get_rel_relispartition(partition) || get_rel_relkind(partition) == RELKIND_INDEX ||
		get_rel_relkind(partition) == RELKIND_PARTITIONED_INDEX)
		return false;
	foreach(cell, get_partition_ancestors(partition))
	{
		if (list_member_oid(GetRelationPublications(lfirst_oid(cell)), publication))
			return true;
	}
	return false;
}

/* A partition that was created as one has had no change that could be skipped. */
static bool
was_attached(HeapTuple inheritance)
{
	Oid			partition = ((Form_pg_inherits) GETSTRUCT(inheritance))->inhrelid;
	HeapTuple	type = SearchSysCache1(TYPEOID, ObjectIdGetDatum(get_rel_type_id(partition)));
	bool		attached;

	if (type == NULL)
		return false;
	attached = HeapTupleHeaderGetRawXmin(type->t_data) != HeapTupleHeaderGetRawXmin(inheritance->t_data);
	ReleaseSysCache(type);
	return attached;
}

/* Describes each table and schema that the publication got after the position. */
static List *
late_members(Oid publication, Cut *cut)
{
	List	   *names = NIL;
	ListCell   *cell;

	foreach(cell, read_catalog(PublicationRelRelationId, cut))
	{
		Form_pg_publication_rel member = (Form_pg_publication_rel) GETSTRUCT((HeapTuple) lfirst(cell));

		if (member->prpubid == publication)
			names = add_table(names, member->prrelid);
	}
	foreach(cell, read_catalog(InheritsRelationId, cut))
	{
		Oid			partition = ((Form_pg_inherits) GETSTRUCT((HeapTuple) lfirst(cell)))->inhrelid;

		if (has_by_ancestor(publication, partition) && was_attached(lfirst(cell)))
			names = add_table(names, partition);
	}
	foreach(cell, OidIsValid(PUBLICATION_SCHEMAS) ? read_catalog(PUBLICATION_SCHEMAS, cut) : NIL)
	{
		Oid			schema = published_schema(lfirst(cell), publication);

		if (OidIsValid(schema) && get_namespace_name(schema) != NULL)
			names = lappend(names, psprintf("schema %s", quote_identifier(get_namespace_name(schema))));
	}
	return names;
}

static void
warn_of_members(const char *publication, List *members, XLogRecPtr position)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < Min(list_length(members), MAX_NAMED); i++)
		appendStringInfo(&names, "%s%s", i > 0 ? ", " : "", (const char *) list_nth(members, i));
	if (list_length(members) > MAX_NAMED)
		appendStringInfo(&names, " and %d more", list_length(members) - MAX_NAMED);

	ereport(WARNING,
			errcode(ERRCODE_WARNING),
			errmsg("publication \"%s\" got %s after position %X/%X",
				   publication, names.data, LSN_FORMAT_ARGS(position)),
			errdetail("pgoutput skips the changes that a table had before it was added to the publication."),
			errhint("Load those tables afresh, or read their earlier changes with slotctl.changes()."));
}

static bool
is_named(List *names, const char *name)
{
	ListCell   *cell;

	foreach(cell, names)
	{
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	}
	return false;
}

static void
check_publication(HeapTuple tuple, Cut *cut, bool with_members)
{
	Form_pg_publication publication = (Form_pg_publication) GETSTRUCT(tuple);
	bool		is_late = is_younger(cut, tuple);
	bool		is_altered = (tuple->t_data->t_infomask & HEAP_UPDATED) != 0;
	List	   *members = NIL;

	/* Altering a publication while its consumer lags is no fault. */
	if (is_late && (with_members || !is_altered))
		warn_of_publication(tuple, cut->position);
	if (with_members && (!is_late || is_altered))
		members = late_members(publication->oid, cut);
	if (members != NIL)
		warn_of_members(NameStr(publication->pubname), members, cut->position);
}

/*
 * For a slot that has been put at a position: warns of each publication that is
 * younger, or has younger members, since we cannot know which one the consumer
 * will name.  Does nothing unless the plugin is pgoutput.
 */
void
publications_check(const char *plugin, XLogRecPtr position)
{
	Cut			cut = {.position = position};
	List	   *publications;
	ListCell   *cell;

	if (strcmp(plugin, "pgoutput") != 0)
		return;
	publications = read_catalog(PublicationRelationId, NULL);
	if (publications == NIL)
		ereport(NOTICE,
				errmsg("this database has no publication"),
				errdetail("pgoutput fails on or skips changes from before a publication existed."));
	foreach(cell, publications)
		check_publication(lfirst(cell), &cut, true);
}

/*
 * The same for the publications that a consumer of the acquired slot names, in
 * the value of the option publication_names.  Their members are checked only
 * if the consumer does not simply go on where it stopped.  Needs a transaction.
 */
void
publications_check_named(const char *option, XLogRecPtr position, bool is_resuming)
{
	Cut			cut = {.position = position};
	List	   *names;
	ListCell   *cell;

	if (!SplitIdentifierString(pstrdup(option), ',', &names))
		return;

	/* This spares most connections the reading of WAL. */
	if (position >= MyReplicationSlot->data.confirmed_flush)
		cut.older_than = MyReplicationSlot->data.catalog_xmin;
	foreach(cell, read_catalog(PublicationRelationId, NULL))
	{
		HeapTuple	tuple = lfirst(cell);

		if (is_named(names, NameStr(((Form_pg_publication) GETSTRUCT(tuple))->pubname)))
			check_publication(tuple, &cut, !is_resuming);
	}
}
