/*
 * unreadable.c
 *	  Commands that make earlier WAL unreadable, although a slot holds it.
 *
 * There are three:
 *
 * - ALTER DATABASE SET TABLESPACE.  Earlier records name the old tablespace,
 *   and the server finds no relation for them.
 *
 * - Dropping a user catalog table.  The server's decoding opens such a table
 *   by its present row in pg_class, and fails without one.  Our ranges can do
 *   without, so this stops only slots.  Refreshing a materialized view that is
 *   a user catalog can do the same, through the transient table that it fills.
 *
 * - Rewriting a catalog, as VACUUM FULL does.  Earlier transactions then need
 *   the mapping files, which checkpoints remove along with the WAL in pg_wal.
 *   This matters where the WAL comes from the archive.
 *
 * Nothing is stored about them.  Each leaves a dead catalog row, which stays
 * for as long as any slot holds the time before it.  So an event is known from
 * the moment of its commit, on standbys too, and whether or not a worker runs.
 * The exception is a shared catalog that is rewritten from another database, which
 * leaves its row there; bgworker/horizon.c looks out for that.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/catalog.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "history/row_versions.h"
#include "history/unreadable.h"
#include "wal/wal_reader.h"

typedef struct Search
{
	int			kinds;
	TransactionId xmin;
	List	   *events;
	List	   *user_catalogs;	/* OIDs of those that have a dead row */
} Search;

/* The transaction that deleted the row, if it has committed and is recent enough. */
static TransactionId
committed_deleter(const Search *search, HeapTuple row)
{
	TransactionId xid = row_deleter(row);

	if (TransactionIdIsNormal(xid) && TransactionIdFollowsOrEquals(xid, search->xmin) &&
		TransactionIdDidCommit(xid))
		return xid;
	return InvalidTransactionId;
}

static void
add_event(Search *search, int kind, TransactionId xid, const char *detail)
{
	UnreadableEvent *event = palloc(sizeof(UnreadableEvent));

	*event = (UnreadableEvent) {kind, xid, detail};
	search->events = lappend(search->events, event);
}

/* The newest version in another tablespace was deleted by the last move. */
static void
find_move(HeapTuple row, TupleDesc columns, void *arg)
{
	Form_pg_database database = (Form_pg_database) GETSTRUCT(row);
	TransactionId xid;

	if (database->oid != MyDatabaseId || database->dattablespace == MyDatabaseTableSpace)
		return;
	xid = committed_deleter(arg, row);
	if (TransactionIdIsValid(xid))
		add_event(arg, UNREADABLE_DATABASE_MOVED, xid,
				  psprintf("Transaction %u moved the database to another tablespace, and the server cannot decode earlier changes.", xid));
}

static void
find_dropped_table(HeapTuple row, TupleDesc columns, void *arg)
{
	Search	   *search = arg;
	Form_pg_class class = (Form_pg_class) GETSTRUCT(row);
	TransactionId xid;
	const char *view;

	if (!row_is_user_catalog(row, columns))
		return;
	xid = committed_deleter(search, row);
	if (!TransactionIdIsValid(xid))
		return;
	search->user_catalogs = list_append_unique_oid(search->user_catalogs, class->oid);
	if ((search->kinds & UNREADABLE_TABLE_DROPPED) == 0 ||
		SearchSysCacheExists1(RELOID, ObjectIdGetDatum(class->oid)))
		return;

	/*
	 * A transient table inherits the options.  Decoding opens it only for a
	 * refresh whose query ran commands of its own, but the row does not tell
	 * that from any other rewrite of a materialized view.
	 */
	if (!OidIsValid(class->relrewrite))
		add_event(search, UNREADABLE_TABLE_DROPPED, xid,
				  psprintf("User catalog table %s was dropped, and a slot cannot decode its earlier changes.",
						   quote_identifier(pstrdup(NameStr(class->relname)))));
	else if (get_rel_relkind(class->relrewrite) == RELKIND_MATVIEW &&
			 (view = get_rel_name(class->relrewrite)) != NULL)
		add_event(search, UNREADABLE_TABLE_DROPPED, xid,
				  psprintf("Materialized view %s was refreshed or rewritten, and a slot can fail on that because the view is a user catalog table.",
						   quote_identifier(view)));
}

/* A rewrite fills a transient table, whose row names the table that it replaces. */
static void
find_rewrite(HeapTuple row, TupleDesc columns, void *arg)
{
	Search	   *search = arg;
	Oid			rewritten = ((Form_pg_class) GETSTRUCT(row))->relrewrite;
	TransactionId xid;
	const char *name;

	if (!OidIsValid(rewritten) ||
		!(IsCatalogRelationOid(rewritten) || list_member_oid(search->user_catalogs, rewritten)))
		return;
	xid = committed_deleter(search, row);
	name = get_rel_name(rewritten);
	if (TransactionIdIsValid(xid) && name != NULL && get_rel_relkind(rewritten) != RELKIND_TOASTVALUE)
		add_event(search, UNREADABLE_CATALOG_REWRITTEN, xid,
				  psprintf("Transaction %u rewrote catalog %s, and the mapping files that earlier changes need are kept only with the WAL in pg_wal.",
						   xid, quote_identifier(name)));
}

/*
 * Returns, as a list of UnreadableEvent, the events of the given kinds that
 * transaction xmin or a later one caused in this database.  The list is
 * complete if a slot has held xmin all along.  Needs a transaction.
 */
List *
unreadable_events(int kinds, TransactionId xmin)
{
	Search		search = {.kinds = kinds, .xmin = xmin};
	TransactionId oldest_known = oldest_xid_with_status();

	if (TransactionIdPrecedes(search.xmin, oldest_known))
		search.xmin = oldest_known;
	if ((kinds & UNREADABLE_DATABASE_MOVED) != 0)
		row_versions_scan(DatabaseRelationId, false, find_move, &search);
	if ((kinds & (UNREADABLE_TABLE_DROPPED | UNREADABLE_CATALOG_REWRITTEN)) != 0)
		row_versions_scan(RelationRelationId, false, find_dropped_table, &search);
	if ((kinds & UNREADABLE_CATALOG_REWRITTEN) != 0)
		row_versions_scan(RelationRelationId, false, find_rewrite, &search);
	return search.events;
}

/* Of those events, returns the one with the newest transaction, or NULL. */
const UnreadableEvent *
unreadable_newest(int kinds, TransactionId xmin)
{
	const UnreadableEvent *newest = NULL;
	ListCell   *cell;

	foreach(cell, unreadable_events(kinds, xmin))
	{
		const UnreadableEvent *event = lfirst(cell);

		if (newest == NULL || TransactionIdFollows(event->xid, newest->xid))
			newest = event;
	}
	return newest;
}

static bool
commits_xid(XLogReaderState *record, TransactionId xid)
{
	TransactionId *subxids;

	if (!wal_is_commit(record))
		return false;
	for (int i = wal_ended_subxids(record, &subxids) - 1; i >= 0; i--)
	{
		if (subxids[i] == xid)
			return true;
	}
	return wal_ended_xid(record) == xid;
}

/*
 * Returns the sentence for an event of the given kinds that stops decoding from
 * "position", or NULL.  xmin is the oldest transaction that ran where reading
 * would restart.  It and all later ones wrote their first record after "from".
 */
const char *
unreadable_refusal(int kinds, TransactionId xmin, XLogRecPtr from, XLogRecPtr position)
{
	List	   *events = unreadable_events(kinds, xmin);
	XLogReaderState *reader;

	if (events == NIL)
		return NULL;

	/*
	 * A move or a drop waits for all who wrote before it, so it does no harm
	 * once it has committed before the position.  A rewrite does not wait.
	 */
	reader = wal_open(from, position);
	wal_skim(reader, SKIM_DATA);
	while (events != NIL && wal_next(reader))
	{
		ListCell   *cell;

		foreach(cell, events)
		{
			const UnreadableEvent *event = lfirst(cell);

			if (event->kind != UNREADABLE_CATALOG_REWRITTEN && commits_xid(reader, event->xid))
				events = foreach_delete_current(events, cell);
		}
	}
	wal_close(reader);
	return events != NIL ? ((UnreadableEvent *) linitial(events))->detail : NULL;
}
