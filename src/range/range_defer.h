/*
 * range_defer.h
 *	  In a worker: leaving the bulk of a large transaction in the WAL until it commits.
 */
#ifndef SLOTCTL_RANGE_DEFER_H
#define SLOTCTL_RANGE_DEFER_H

#include "replication/logical.h"

extern void range_defer_init(LogicalDecodingContext *context);
extern bool range_defer_see_record(XLogReaderState *record, TransactionId top, bool is_mine);
extern bool range_defer_record(XLogReaderState *record, bool is_wanted);

#endif							/* SLOTCTL_RANGE_DEFER_H */
