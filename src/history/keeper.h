/*
 * keeper.h
 *	  The slot that holds a database's window.
 */
#ifndef SLOTCTL_KEEPER_H
#define SLOTCTL_KEEPER_H

#include "replication/slot.h"

#include "history/marks.h"
#include "slot/slot_access.h"

/* Keepers other than the cluster's first leave this many slots free. */
#define SLOTS_LEFT_TO_USERS 2

/* The launcher's temporary slot; see bgworker/keeper_watch.c. */
#define CATALOG_GUARD_NAME OWN_SLOT_PREFIX "catalog_guard"

extern char *keeper_name(Oid database);
extern ReplicationSlot *keeper_read(Oid database);

/* The limits. */
extern uint64 keeper_limit(void);
extern XLogRecPtr keeper_oldest_allowed(void);
extern bool keeper_is_limited_to_pg_wal(void);
extern uint32 keeper_max_xid_age(void);
extern uint32 keeper_xids_per_mark(void);
extern TransactionId keeper_xmin_of_users(bool with_archive_backed);
extern const char *keeper_lack_of_slot(void);

extern bool keeper_lock_database(Oid database);
extern bool keeper_database_is_locked(Oid database);

extern bool keeper_acquire(void);
extern void keeper_create(XLogRecPtr restart_lsn);
extern void keeper_move(XLogRecPtr horizon_lsn, XLogRecPtr redo, TransactionId xmin);
extern bool keeper_drop(void);

#endif							/* SLOTCTL_KEEPER_H */
