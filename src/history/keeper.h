/*
 * keeper.h
 *	  The slot that holds a database's window.
 */
#ifndef SLOTCTL_KEEPER_H
#define SLOTCTL_KEEPER_H

#include "replication/slot.h"

#include "history/marks.h"

extern ReplicationSlot *keeper_read(Oid database);
extern uint64 keeper_limit(void);
extern XLogRecPtr keeper_oldest_allowed(void);

extern bool keeper_lock_database(Oid database);

extern bool keeper_acquire(void);
extern void keeper_create(XLogRecPtr restart_lsn);
extern void keeper_move(XLogRecPtr horizon_lsn, XLogRecPtr redo, TransactionId xmin);
extern void keeper_shed(Oid database);
extern bool keeper_drop(void);

#endif							/* SLOTCTL_KEEPER_H */
