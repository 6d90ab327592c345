/*
 * slot_access.h
 *	  Reading the server's slots, and telling their kinds apart.
 */
#ifndef SLOTCTL_SLOT_ACCESS_H
#define SLOTCTL_SLOT_ACCESS_H

#include "nodes/pg_list.h"
#include "replication/slot.h"

/* The plugin name of our own slots, and how their names begin. */
#define OWN_PLUGIN "pg_slotctl"
#define OWN_SLOT_PREFIX "pg_slotctl_"

#define SLOT_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

extern List *slots_read(void);
extern ReplicationSlot *slot_read(const char *name);
extern bool slot_read_into(const char *name, ReplicationSlot *copy);
extern void slot_read_entry(int index, ReplicationSlot *copy);
extern ReplicationSlot *slot_read_acquired(void);
extern int	slot_acquired_index(void);
extern int	slots_free(void);

extern bool slot_name_is_valid(const char *name);
extern bool slot_name_is_reserved(const char *name);

extern bool slot_is_keeper(const ReplicationSlot *slot);
extern bool slot_is_own(const ReplicationSlot *slot);
extern bool slot_is_persistent(const ReplicationSlot *slot);
extern bool slot_is_usable(const ReplicationSlot *slot);

extern void slot_check_new(const char *name, const char *plugin);

#endif							/* SLOTCTL_SLOT_ACCESS_H */
