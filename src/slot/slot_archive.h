/*
 * slot_archive.h
 *	  Slots whose WAL is only in the archive.
 */
#ifndef SLOTCTL_SLOT_ARCHIVE_H
#define SLOTCTL_SLOT_ARCHIVE_H

#include "replication/slot.h"

#include "base/shmem.h"

extern const ShmemArea slot_archive_area;

extern bool slot_is_archive_backed(const ReplicationSlot *slot);
extern XLogRecPtr slot_archive_current_lsn(void);
extern void slot_archive_advance_all(void);
extern void slot_archive_advance_xmin(const ReplicationSlot *slot, TransactionId xmin);
extern void slot_archive_allow_advance(void);
extern XLogRecPtr slot_archive_stop_advance(void);

#endif							/* SLOTCTL_SLOT_ARCHIVE_H */
