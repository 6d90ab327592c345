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

/* How a slot's state file begins, in every supported version. */
typedef struct StateFileStart
{
	uint32		header[4];
	NameData	name;
	Oid			database;
	ReplicationSlotPersistency persistency;
} StateFileStart;

/* The slots that the server is about to load. */
typedef struct SlotsOnDisk
{
	List	   *own;			/* names: first the keepers, then synced slots */
	int			others;
	bool		others_are_physical;
} SlotsOnDisk;

static bool
starts_as_standby(void)
{
	return access(STANDBY_SIGNAL_FILE, F_OK) == 0;
}

/* A file that cannot be read counts as a persistent logical slot's. */
static StateFileStart
read_state_file(const char *name)
{
	FILE	   *file = AllocateFile(psprintf(SLOT_DIRECTORY "/%s/state", name), PG_BINARY_R);
	StateFileStart state;

	if (file == NULL || fread(&state, sizeof(state), 1, file) != 1)
		state = (StateFileStart) {.database = OID_MAX, .persistency = RS_PERSISTENT};
	if (file != NULL)
		(void) FreeFile(file);
	return state;
}

static SlotsOnDisk
list_slots(void)
{
	DIR		   *directory = AllocateDir(SLOT_DIRECTORY);
	SlotsOnDisk slots = {.others_are_physical = true};
	const struct dirent *entry;

	while ((entry = ReadDirExtended(directory, SLOT_DIRECTORY, LOG)) != NULL)
	{
		const char *name = entry->d_name;
		StateFileStart state;

		if (!slot_name_is_valid(name))
			continue;
		state = read_state_file(name);
		if (state.persistency != RS_PERSISTENT)
			continue;

		/* After a promotion a synced slot is the consumer's only one. */
		if (strncmp(name, KEEPER_PREFIX, strlen(KEEPER_PREFIX)) == 0)
			slots.own = lcons(pstrdup(name), slots.own);
		else if (starts_as_standby() && slot_meta_read(name).role == SLOT_SYNCED)
			slots.own = lappend(slots.own, pstrdup(name));
		else
		{
			slots.others++;
			slots.others_are_physical &= !OidIsValid(state.database);
		}
	}
	(void) FreeDir(directory);
	return slots;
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
remove_own_slots(void)
{
	SlotsOnDisk slots = list_slots();
	int			count = list_length(slots.own);
	const char *reason;

	/* If the server fails anyway, the setting will be put back: lose nothing. */
	if (slots.others > max_replication_slots || (wal_level < WAL_LEVEL_LOGICAL && !slots.others_are_physical))
		return;

	/* Older servers would start without hot_standby, but hold WAL for ever. */
	if (wal_level < WAL_LEVEL_LOGICAL)
		reason = "With wal_level below logical, the server could not start with it.";
	else if (!EnableHotStandby && starts_as_standby())
		reason = "With hot_standby off, no worker can keep it up to date.";
	else
	{
		reason = "There are more slots than max_replication_slots allows.";
		count += slots.others - max_replication_slots;
	}
	for (int i = 0; i < count; i++)
		remove_slot(list_nth(slots.own, i), reason);
}

static void
on_shmem_startup(void)
{
	if (next_startup_hook != NULL)
		next_startup_hook();
	if (!IsUnderPostmaster)
		remove_own_slots();
}

/* For the postmaster, while it preloads the library. */
void
startup_cleanup_install(void)
{
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = on_shmem_startup;
}
