/*
 * store_refresh.c
 *	  Keeping REFRESH MATERIALIZED VIEW from emptying the storage relations.
 *
 * Their queries give no rows, so a refresh would erase history.  Many sites
 * refresh all that pg_matviews lists, and an error would break such a job.  So
 * the command succeeds and does nothing.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "tcop/utility.h"

#include "base/compat.h"
#include "history/store.h"
#include "history/store_refresh.h"

static ProcessUtility_hook_type next_hook;

static bool
is_storage_relation(const RangeVar *relation)
{
	ListCell   *cell;

	foreach(cell, store_names())
	{
		if (strcmp(relation->relname, lfirst(cell)) == 0)
		{
			Oid			relid = RangeVarGetRelid(relation, NoLock, true);

			return OidIsValid(relid) && relid == store_find(relation->relname);
		}
	}
	return false;
}

static void
on_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *destination, QueryCompletion *completion)
{
	const RefreshMatViewStmt *refresh = (RefreshMatViewStmt *) statement->utilityStmt;

	if (IsA(refresh, RefreshMatViewStmt) && !XactReadOnly && is_storage_relation(refresh->relation))
	{
		/* Whoever could not refresh it still gets the server's error. */
		(void) RangeVarGetRelidExtended(refresh->relation, NoLock, 0, RangeVarCallbackMaintainsTable, NULL);
		ereport(NOTICE,
				errmsg("materialized view \"%s\" is kept up to date by pg_slotctl, skipping",
					   refresh->relation->relname));
	}
	else
		next_hook(statement, text, read_only_tree, context, parameters, environment,
				  destination, completion);
}

/* For the postmaster, while it preloads the library. */
void
store_refresh_install(void)
{
	next_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
}
