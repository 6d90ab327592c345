/*
 * change_filter.h
 *	  Dropping the records of unwanted changes before they are reassembled.
 */
#ifndef SLOTCTL_CHANGE_FILTER_H
#define SLOTCTL_CHANGE_FILTER_H

#include "replication/logical.h"

#include "changes/change_query.h"

extern bool change_filter_init(const ChangeQuery *query, uint32 ops_of_others,
							   LogicalDecodingContext *context);
extern bool change_filter_record(XLogReaderState *record);
extern int64 change_filter_count(XLogRecPtr lsn, const char *message);

#endif							/* SLOTCTL_CHANGE_FILTER_H */
