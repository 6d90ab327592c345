/*
 * heap_wal_scan.h
 *	  A second pass over the WAL that trails decoding and keeps the heap logs of
 *	  the tables whose old rows are asked for.
 */
#ifndef SLOTCTL_HEAP_WAL_SCAN_H
#define SLOTCTL_HEAP_WAL_SCAN_H

#include "oldrow/page_history.h"

/* Where the trail may begin, nearest first. */
typedef enum HeapWalScanStart
{
	SCAN_FROM_RANGE,			/* before the range's transactions */
	SCAN_FROM_CHECKPOINT,		/* at the checkpoint before that */
	SCAN_FROM_OLDEST			/* at the oldest WAL there is */
} HeapWalScanStart;

/*
 * Tells whether a file may yet be asked for, and if so sets its companion as
 * for heap_wal_scan_follow().  A wrong answer costs only time or space.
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
