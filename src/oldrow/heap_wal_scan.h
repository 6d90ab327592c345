/*
 * heap_wal_scan.h
 *	  A second pass over the WAL that trails decoding and keeps the heap logs of
 *	  the tables whose old rows are asked for.
 */
#ifndef SLOTCTL_HEAP_WAL_SCAN_H
#define SLOTCTL_HEAP_WAL_SCAN_H

#include "oldrow/page_history.h"

/* Where the trail may begin, nearest first. */
typedef enum TrailStart
{
	TRAIL_FROM_RANGE,			/* before the range's transactions */
	TRAIL_FROM_CHECKPOINT,		/* at the checkpoint before that */
	TRAIL_FROM_OLDEST			/* at the oldest WAL there is */
} TrailStart;

/*
 * Tells whether a file may yet be asked for, and if so sets its companion as
 * for trail_follow().  A wrong answer costs only time or space.
 */
typedef bool (*TrailForecast) (Oid tablespace, Oid file_number, Oid *companion);

typedef struct Trail Trail;

extern Trail *trail_begin(TrailForecast forecast);
extern HeapLogSpace *trail_space(Trail *trail);
extern HeapLog *trail_follow(Trail *trail, Oid file_number, Oid companion);

extern bool trail_step(Trail *trail);
extern void trail_advance(Trail *trail, XLogRecPtr lsn);
extern bool trail_begin_earlier(Trail *trail, TrailStart limit);

extern bool trail_images_were_off(const Trail *trail, XLogRecPtr lsn);

#endif							/* SLOTCTL_HEAP_WAL_SCAN_H */
