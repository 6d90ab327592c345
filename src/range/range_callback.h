/*
 * range_callback.h
 *	  In a worker: having a function called in the midst of a transaction's replay.
 */
#ifndef SLOTCTL_RANGE_CALLBACK_H
#define SLOTCTL_RANGE_CALLBACK_H

#include "replication/reorderbuffer.h"

/* Runs under the historic snapshot.  The data is aligned. */
typedef void (*ReplayCallback) (ReorderBufferTXN *transaction, XLogRecPtr lsn,
								const void *data, Size size);

extern void range_callback_init(ReorderBuffer *buffer);
extern void range_callback_queue(TransactionId xid, XLogRecPtr lsn, ReplayCallback function,
								 const void *data, Size size);

#endif							/* SLOTCTL_RANGE_CALLBACK_H */
