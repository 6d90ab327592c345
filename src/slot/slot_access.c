/*
 * slot_access.c
 *	  Reading the server's slots, and telling their kinds apart.
 *
 * Callers get palloc'd copies of the structs.  Each is consistent in itself, but
 * the slot can change or go away as soon as it has been read.
 */
#include "postgres.h"

#include "base/compat.h"
#include "slot/slot_access.h"
#include "slot/slot_reserve.h"

static ReplicationSlot *
copy_into(ReplicationSlot *copy, ReplicationSlot *slot)
{
	SpinLockAcquire(&slot->mutex);
	*copy = *slot;
	SpinLockRelease(&slot->mutex);
	return copy;
}

static ReplicationSlot *
copy_of(ReplicationSlot *slot)
{
	return copy_into(palloc(sizeof(ReplicationSlot)), slot);
}

/* Returns a list with a ReplicationSlot for every slot of the cluster. */
List *
slots_read(void)
{
	List	   *slots = NIL;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		if (ReplicationSlotCtl->replication_slots[i].in_use)
			slots = lappend(slots, copy_of(&ReplicationSlotCtl->replication_slots[i]));
	}
	LWLockRelease(ReplicationSlotControlLock);
	return slots;
}

/* Reads the slot of that name into the caller's memory.  False if there is none. */
bool
slot_read_into(const char *name, ReplicationSlot *copy)
{
	ReplicationSlot *slot;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	slot = SearchNamedReplicationSlot(name, false);
	if (slot != NULL)
		(void) copy_into(copy, slot);
	LWLockRelease(ReplicationSlotControlLock);
	return slot != NULL;
}

/* Returns the slot of that name, or NULL if there is none. */
ReplicationSlot *
slot_read(const char *name)
{
	ReplicationSlot copy;

	return slot_read_into(name, &copy) ? memcpy(palloc(sizeof(copy)), &copy, sizeof(copy)) : NULL;
}

/* Reads an entry of the server's slot array, whether it is in use or not. */
void
slot_read_entry(int index, ReplicationSlot *copy)
{
	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	(void) copy_into(copy, &ReplicationSlotCtl->replication_slots[index]);
	LWLockRelease(ReplicationSlotControlLock);
}

/* Which entry of that array is the slot that this process has acquired? */
int
slot_acquired_index(void)
{
	return (int) (MyReplicationSlot - ReplicationSlotCtl->replication_slots);
}

/* Returns the slot that this process has acquired, as it is at this moment. */
ReplicationSlot *
slot_read_acquired(void)
{
	return copy_of(MyReplicationSlot);
}

/* How many more slots could be created? */
int
slots_free(void)
{
	List	   *slots = slots_read();
	int			count = max_replication_slots - list_length(slots);

	list_free_deep(slots);
	return count;
}

/* Is it made of the characters that a slot's name may have? */
bool
slot_name_is_valid(const char *name)
{
	return name[0] != '\0' && name[strspn(name, SLOT_NAME_CHARACTERS)] == '\0';
}

/* Does the name begin like those of our own slots? */
bool
slot_name_is_reserved(const char *name)
{
	return strncmp(name, OWN_SLOT_PREFIX, strlen(OWN_SLOT_PREFIX)) == 0;
}

/*
 * Is it a keeper?  Also true of a range's slot until that gets its plugin, but
 * a range's slot is never usable.
 */
bool
slot_is_keeper(const ReplicationSlot *slot)
{
	return SlotIsLogical(slot) && strcmp(NameStr(slot->data.plugin), OWN_PLUGIN) == 0;
}

/* Is it a keeper, or the slot of a worker that reads a range? */
bool
slot_is_own(const ReplicationSlot *slot)
{
	return slot_is_keeper(slot) ||
		(slot->data.persistency == RS_EPHEMERAL && slot_name_is_reserved(NameStr(slot->data.name)));
}

/* Is it a user's logical slot that outlives its session? */
bool
slot_is_persistent(const ReplicationSlot *slot)
{
	return SlotIsLogical(slot) && slot->data.persistency == RS_PERSISTENT &&
		!slot_is_keeper(slot);
}

/* Is it a logical slot that has been given its position and not lost it? */
bool
slot_is_usable(const ReplicationSlot *slot)
{
	return SlotIsLogical(slot) && !slot_is_invalidated(slot) &&
		!XLogRecPtrIsInvalid(slot_unreserved_restart_lsn(slot)) &&
		!XLogRecPtrIsInvalid(slot->data.confirmed_flush);
}

/* Raises an error unless a user's slot may have this name and plugin. */
void
slot_check_new(const char *name, const char *plugin)
{
	(void) ReplicationSlotValidateName(name, ERROR);
	if (slot_name_is_reserved(name) || strcmp(plugin, OWN_PLUGIN) == 0)
		ereport(ERROR,
				errcode(ERRCODE_RESERVED_NAME),
				errmsg("cannot create replication slot \"%s\" with plugin \"%s\"", name, plugin),
				errdetail("Plugin \"%s\" and names that begin with \"%s\" are reserved.",
						  OWN_PLUGIN, OWN_SLOT_PREFIX),
				errhint("Choose another name or plugin."));
}
