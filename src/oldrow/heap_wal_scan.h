/*
 * heap_wal_scan.h
 *	  A second scan of the WAL, beside decoding, that keeps the page history of
 *	  each table whose old rows are asked for.
 */
#ifndef SLOTCTL_HEAP_WAL_SCAN_H
#define SLOTCTL_HEAP_WAL_SCAN_H

#include "oldrow/page_history.h"

/* Where the scan may begin, nearest first. */
typedef enum HeapWalScanStart
{
	SCAN_FROM_RANGE,			/* before the range's transactions */
	SCAN_FROM_CHECKPOINT,		/* at the checkpoint before that */
	SCAN_FROM_OLDEST			/* further back still */
} HeapWalScanStart;

/*
 * Tells whether old rows of the table in this file may be asked for later, and
 * if so sets the file of its TOAST table.  A wrong answer costs only time or space.
 */
typedef bool (*HeapWalForecast) (Oid tablespace, Oid file_number, Oid *companion);

typedef struct HeapWalScan HeapWalScan;

extern HeapWalScan *heap_wal_scan_begin(HeapWalForecast forecast);
extern PageHistorySpace *heap_wal_scan_space(HeapWalScan *scan);
extern PageHistory *heap_wal_scan_follow(HeapWalScan *scan, Oid file_number, Oid companion);

extern bool heap_wal_scan_step(HeapWalScan *scan);
extern void heap_wal_scan_advance(HeapWalScan *scan, XLogRecPtr lsn);
extern bool heap_wal_scan_begin_earlier(HeapWalScan *scan, HeapWalScanStart limit);

extern bool heap_wal_scan_images_were_off(const HeapWalScan *scan, XLogRecPtr lsn);

#endif							/* SLOTCTL_HEAP_WAL_SCAN_H */
