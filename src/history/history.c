/*
 * history.c
 *	  Whether a database keeps history.
 *
 * It does if it has the extension and history_disabled has no row.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "replication/slot.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "base/shmem.h"
#include "history/history.h"
#include "history/keeper.h"
#include "history/store.h"

/*
 * Keeps out, until the transaction ends, DROP EXTENSION and on a primary all
 * others who write to our relations.  False without the extension.
 */
bool
history_lock(void)
{
	Oid			extension = get_extension_oid(EXTENSION_NAME, true);
	Relation	relation;

	if (!OidIsValid(extension))
		return false;

	/* A drop locks the extension before its members, in whatever order. */
	LockDatabaseObject(ExtensionRelationId, extension, 0, AccessShareLock);
	relation = store_open(DISABLED_RELATION, AccessShareLock);
	if (relation == NULL)
		return false;

	/* Not a stronger lock on the relation, which would wait for ANALYZE. */
	if (!RecoveryInProgress())
		LockDatabaseObject(RelationRelationId, RelationGetRelid(relation), 0, ExclusiveLock);
	relation_close(relation, NoLock);
	return true;
}

bool
history_is_enabled(void)
{
	Relation	relation = store_open(DISABLED_RELATION, AccessShareLock);
	bool		enabled = relation != NULL && store_rows(relation) == NIL;

	if (relation != NULL)
		relation_close(relation, AccessShareLock);
	return enabled;
}

/* Dropping the keeper is not undone by a rollback; history then starts anew. */
void
history_set_enabled(bool enabled)
{
	Relation	relation;
	Datum		value = BoolGetDatum(true);
	bool		null = false;

	if (!history_lock())
		return;
	store_clear(DISABLED_RELATION);
	if (enabled)
		return;

	relation = store_open(DISABLED_RELATION, RowExclusiveLock);
	store_insert(relation, &value, &null);
	relation_close(relation, NoLock);
	store_clear(MARKS_RELATION);
	store_clear(PUBLISHED_RELATION);
	(void) keeper_drop();
}

/* What in the server's configuration keeps all workers from running; or NULL. */
const char *
history_config_problem(void)
{
	if (!shmem_is_available())
		return "The library is not preloaded. Add pg_slotctl to shared_preload_libraries and restart.";
	if (wal_level < WAL_LEVEL_LOGICAL)
		return "wal_level is not logical. Set wal_level = logical and restart.";
	if (max_replication_slots == 0)
		return "There are no replication slots. Raise max_replication_slots and restart.";
	return NULL;
}
