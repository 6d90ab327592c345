/*
 * history.c
 *	  Whether a database keeps history.
 *
 * A database keeps history if it has the extension and the relation
 * history_disabled has no row.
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

#include "base/checks.h"
#include "base/shmem.h"
#include "history/history.h"
#include "history/keeper.h"
#include "history/store.h"

/*
 * Takes the lock that every writer of our storage relations must hold, until
 * the end of the transaction.  It also blocks DROP EXTENSION.  Returns false
 * if this database does not have the extension.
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

/* Does this database keep history?  Needs a transaction. */
bool
history_is_enabled(void)
{
	Relation	relation = store_open(DISABLED_RELATION, AccessShareLock);
	bool		enabled = relation != NULL && store_rows(relation) == NIL;

	if (relation != NULL)
		relation_close(relation, AccessShareLock);
	return enabled;
}

/*
 * Turns history on or off in this database.  Turning it off deletes the marks
 * and drops the keeper.  A rollback does not bring the keeper back, so history
 * then starts anew.
 */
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

/*
 * Returns the sentences that tell which server setting keeps our workers from
 * running, or NULL if none does.
 */
const char *
history_config_problem(void)
{
	if (server_release_problem() != NULL)
		return server_release_problem();
	if (!shmem_is_available())
		return "The library is not preloaded. Add pg_slotctl to shared_preload_libraries and restart. A restart removes old WAL: if you need to read or undo something that has already happened, do that first, or raise wal_keep_size and reload before you restart.";
	if (wal_level < WAL_LEVEL_LOGICAL)
		return "wal_level is not logical. Set wal_level = logical and restart.";
	if (max_replication_slots == 0)
		return "There are no replication slots. Raise max_replication_slots and restart.";
	return NULL;
}
