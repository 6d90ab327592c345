/*
 * range_xacts.h
 *	  In a worker: which transaction a record belongs to, and how that ends.
 */
#ifndef SLOTCTL_RANGE_XACTS_H
#define SLOTCTL_RANGE_XACTS_H

#include "access/xlogreader.h"

extern void range_xacts_init(XLogRecPtr start, XLogRecPtr end, TransactionId xmin, bool two_phase);
extern TransactionId range_xacts_top(XLogReaderState *record);
extern bool range_xacts_is_output(TransactionId xid, XLogRecPtr lsn);

#endif							/* SLOTCTL_RANGE_XACTS_H */
