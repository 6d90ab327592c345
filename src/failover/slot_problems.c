/*
 * slot_problems.c
 *	  Why the last cycle could not sync or revive a slot.
 *
 * Workers leave the reasons in shared memory for the slots view.  They only
 * explain: whether a slot is safe never depends on them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "failover/slot_problems.h"

typedef struct SlotEntry
{
	Oid			database;		/* invalid if the entry is free */
	NameData	name;
	char		problem[PROBLEM_SIZE];
} SlotEntry;

static SlotEntry *entries = NULL;
static LWLock *lock;

static Size
area_size(void)
{
	return shmem_entry_count() * sizeof(SlotEntry);
}

static void
attach_area(void *memory, LWLock *area_lock, bool is_new)
{
	entries = memory;
	lock = area_lock;
}

const ShmemArea slot_problems_area = {"pg_slotctl slot problems", area_size, attach_area};

/* Forgets the problems of a database's slots. */
void
slot_problems_clear(Oid database)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int i = 0; i < shmem_entry_count(); i++)
	{
		if (entries[i].database == database)
			entries[i].database = InvalidOid;
	}
	LWLockRelease(lock);
}

/* Records why a slot of this database could not be placed, if there is room. */
void
slot_problems_add(const char *slot_name, const char *problem)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int i = 0; i < shmem_entry_count(); i++)
	{
		SlotEntry  *entry = &entries[i];

		if (OidIsValid(entry->database))
			continue;
		entry->database = MyDatabaseId;
		namestrcpy(&entry->name, slot_name);
		strlcpy(entry->problem, problem, sizeof(entry->problem));
		break;
	}
	LWLockRelease(lock);
}

/* Why the last cycle could not place the slot; NULL if it did not say. */
char *
slot_problems_find(const char *slot_name)
{
	char	   *problem = NULL;

	if (entries == NULL)
		return NULL;
	LWLockAcquire(lock, LW_SHARED);
	for (int i = 0; i < shmem_entry_count() && problem == NULL; i++)
	{
		const SlotEntry *entry = &entries[i];

		if (OidIsValid(entry->database) && strcmp(NameStr(entry->name), slot_name) == 0)
			problem = pstrdup(entry->problem);
	}
	LWLockRelease(lock);
	return problem;
}
