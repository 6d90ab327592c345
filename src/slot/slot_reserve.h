/*
 * slot_reserve.h
 *	  Making the acquired slot hold older WAL and catalog rows.
 */
#ifndef SLOTCTL_SLOT_RESERVE_H
#define SLOTCTL_SLOT_RESERVE_H

#include "access/xlogdefs.h"

extern const char *pin_wal(XLogRecPtr lsn);
extern XLogRecPtr pin_oldest_wal(void);
extern XLogRecPtr pin_wal_if_possible(XLogRecPtr lsn);
extern void pin_snapshot_files(XLogRecPtr lsn);
extern void pin_catalog(TransactionId xmin);

#endif							/* SLOTCTL_SLOT_RESERVE_H */
