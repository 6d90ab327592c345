/*
 * startup_cleanup.c
 *	  Removing our own slots when the server could not start or run with them.
 *
 * Our own slots are the keepers and the synced slots, which no user has made.
 * Any other slot is left for the server to complain about.
 *
 * This runs in the postmaster once it has created shared memory.  It holds the
 * lock on the data directory by then, is not merely answering "postgres -C",
 * and has started no process that could have read a slot.  A slot is removed as
 * the server does it, by renaming its directory to NAME.tmp.  The startup
 * process deletes such directories.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/ipc.h"

#include "bgworker/startup_cleanup.h"
#include "slot/slot_access.h"
#include "slot/slot_meta.h"

#define SLOT_DIRECTORY "pg_replslot"
#define KEEPER_PREFIX OWN_SLOT_PREFIX "keeper_"

static shmem_startup_hook_type next_startup_hook;

/* Why the server must not have our slots; NULL if it may. */
static const char *
why_slots_must_go(void)
{
	/*
	 * Newer servers refuse to start.  On the others, the slots would hold WAL
	 * for ever.
	 */
	if (!EnableHotStandby && access(STANDBY_SIGNAL_FILE, F_OK) == 0)
		return "With hot_standby off, no worker can keep it up to date.";
	return NULL;
}

static bool
is_own_slot(const char *name)
{
	return slot_name_is_valid(name) &&
		(strncmp(name, KEEPER_PREFIX, strlen(KEEPER_PREFIX)) == 0 || slot_meta_read(name).role == SLOT_SYNCED);
}

static void
remove_slot(const char *name, const char *reason)
{
	char	   *path = psprintf(SLOT_DIRECTORY "/%s", name);

	if (rename(path, psprintf("%s.tmp", path)) != 0)
		ereport(LOG,
				errcode_for_file_access(),
				errmsg("could not remove replication slot \"%s\": %m", name));
	else
		ereport(LOG,
				errmsg("pg_slotctl removed its replication slot \"%s\"", name),
				errdetail_internal("%s", reason));
}

static void
remove_own_slots(const char *reason)
{
	DIR		   *directory = AllocateDir(SLOT_DIRECTORY);
	const struct dirent *entry;

	while ((entry = ReadDirExtended(directory, SLOT_DIRECTORY, LOG)) != NULL)
	{
		if (is_own_slot(entry->d_name))
			remove_slot(entry->d_name, reason);
	}
	(void) FreeDir(directory);
}

static void
on_shmem_startup(void)
{
	const char *reason = IsUnderPostmaster ? NULL : why_slots_must_go();

	if (next_startup_hook != NULL)
		next_startup_hook();
	if (reason != NULL)
		remove_own_slots(reason);
}

/* For the postmaster, while it preloads the library. */
void
startup_cleanup_install(void)
{
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = on_shmem_startup;
}
