/*
 * change_filter.h
 *	  Dropping the records of unwanted changes before they are reassembled.
 */
#ifndef SLOTCTL_CHANGE_FILTER_H
#define SLOTCTL_CHANGE_FILTER_H

#include "replication/logical.h"

#include "changes/change_query.h"

extern bool change_filter_init(const ChangeQuery *query, uint32 ops_of_others,
							   LogicalDecodingContext *context, int64 *change_number);
extern bool change_filter_record(XLogReaderState *record, TransactionId top);

#endif							/* SLOTCTL_CHANGE_FILTER_H */
