/*
 * shmem.c
 *	  Getting shared memory for the files that keep state there.
 *
 * Nothing in it decides whether a position is exact: it is requests and
 * explanations, and is lost in a restart without harm.  It exists only if the
 * library was preloaded.
 */
#include "postgres.h"

#include "storage/shmem.h"

#include "base/compat.h"
#include "base/shmem.h"

#define TRANCHE "pg_slotctl"

/* Beyond one entry for each slot, room for those that could not get one. */
#define SPARE_ENTRIES 256

static const ShmemArea *const *all_areas = NULL;
static int	area_count;
static void (*next_request_hook) (void);
static shmem_startup_hook_type next_startup_hook;

static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	for (int i = 0; i < area_count; i++)
		RequestAddinShmemSpace(all_areas[i]->size());
	RequestNamedLWLockTranche(TRANCHE, area_count);
}

static void
attach_memory(void)
{
	if (next_startup_hook != NULL)
		next_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	for (int i = 0; i < area_count; i++)
	{
		const ShmemArea *area = all_areas[i];
		bool		found;
		void	   *memory = ShmemInitStruct(area->name, area->size(), &found);

		if (!found)
			memset(memory, 0, area->size());
		area->attach(memory, &GetNamedLWLockTranche(TRANCHE)[i].lock, !found);
	}
	LWLockRelease(AddinShmemInitLock);
}

/* To be called once, while preloading.  The array must outlive the call. */
void
shmem_install(const ShmemArea *const *areas, int count)
{
	all_areas = areas;
	area_count = count;
	on_shmem_request(request_memory, &next_request_hook);
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

/* Was the library preloaded? */
bool
shmem_is_available(void)
{
	return all_areas != NULL;
}

/* How long to make an array with an entry for each slot, or each keeper's database. */
int
shmem_entry_count(void)
{
	return max_replication_slots + SPARE_ENTRIES;
}
