/*
 * slot_reserve.h
 *	  Making the acquired slot hold older WAL and catalog rows.
 */
#ifndef SLOTCTL_SLOT_RESERVE_H
#define SLOTCTL_SLOT_RESERVE_H

#include "access/xlogdefs.h"

extern const char *slot_reserve_wal(XLogRecPtr lsn);
extern XLogRecPtr slot_reserve_oldest_lsn(void);
extern XLogRecPtr slot_reserve_wal_if_possible(XLogRecPtr lsn);
extern void slot_reserve_snapshot_files(XLogRecPtr lsn);
extern void slot_reserve_catalog(TransactionId xmin);

#endif							/* SLOTCTL_SLOT_RESERVE_H */
