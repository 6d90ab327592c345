/*
 * old_toast.h
 *	  The out-of-line values of an old row, put together from their chunks.
 */
#ifndef SLOTCTL_OLD_TOAST_H
#define SLOTCTL_OLD_TOAST_H

#include "oldrow/heap_wal_scan.h"

extern struct varlena *old_toast_fetch(HeapWalScan *scan, PageHistory *history, const struct varlena *pointer,
									   XLogRecPtr change_lsn, bool left_alone);
extern struct varlena *old_toast_fetch_deleted(HeapWalScan *scan, PageHistory *history, const struct varlena *pointer,
											   XLogRecPtr change_lsn, bool *is_stored);

#endif							/* SLOTCTL_OLD_TOAST_H */
