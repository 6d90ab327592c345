/*
 * slot_reserve.h
 *	  Making the acquired slot hold older WAL and catalog rows.
 */
#ifndef SLOTCTL_SLOT_RESERVE_H
#define SLOTCTL_SLOT_RESERVE_H

#include "replication/slot.h"

extern const char *slot_reserve_wal(XLogRecPtr lsn);
extern XLogRecPtr slot_reserve_oldest_lsn(void);
extern XLogRecPtr slot_reserve_wal_if_possible(XLogRecPtr lsn);
extern void slot_reserve_placeholder(bool wanted);
extern void slot_reserve_snapshot_files(XLogRecPtr lsn);
extern void slot_reserve_catalog(TransactionId xmin);

extern XLogRecPtr slot_unreserved_restart_lsn(const ReplicationSlot *slot);

#endif							/* SLOTCTL_SLOT_RESERVE_H */
