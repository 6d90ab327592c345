/*
 * range_reread.h
 *	  In a worker: passing row changes from the WAL straight to the plugin.
 */
#ifndef SLOTCTL_RANGE_REREAD_H
#define SLOTCTL_RANGE_REREAD_H

#include "access/xlogreader.h"
#include "replication/reorderbuffer.h"

/* The row changes of one transaction or subtransaction between two records. */
typedef struct WalStretch
{
	TransactionId xid;
	XLogRecPtr	first;			/* where the records start; both are included */
	XLogRecPtr	last;
} WalStretch;

extern XLogReaderState *range_reread_record(XLogRecPtr lsn);
extern void range_reread(ReorderBuffer *buffer, ReorderBufferTXN *transaction,
						 const WalStretch *stretch);

#endif							/* SLOTCTL_RANGE_REREAD_H */
