/*
 * old_toast.h
 *	  The out-of-line values of an old row, put together from their chunks.
 */
#ifndef SLOTCTL_OLD_TOAST_H
#define SLOTCTL_OLD_TOAST_H

#include "oldrow/heap_wal_scan.h"

extern struct varlena *old_toast_fetch(HeapWalScan *scan, PageHistory *log, const struct varlena *pointer,
									   XLogRecPtr change_lsn, bool left_alone);

#endif							/* SLOTCTL_OLD_TOAST_H */
