/*
 * range_queue.h
 *	  In a worker: sending rows and reports to the leader.
 */
#ifndef SLOTCTL_RANGE_QUEUE_H
#define SLOTCTL_RANGE_QUEUE_H

#include "lib/stringinfo.h"
#include "storage/dsm.h"
#include "storage/shm_toc.h"

#include "range/range_shm.h"

extern void range_queue_attach(dsm_segment *segment, shm_toc *toc, int number);
extern void range_queue_wait(bool (*is_done) (void *arg), void *arg);
extern void range_queue_leave(DecoderState why);
extern void range_queue_flush(XLogRecPtr reached, bool is_last);
extern void range_queue_begin_record(XLogRecPtr lsn);

#endif							/* SLOTCTL_RANGE_QUEUE_H */
