/*
 * range_worker.h
 *	  What a producer of rows can ask of the worker that it runs in.
 */
#ifndef SLOTCTL_RANGE_WORKER_H
#define SLOTCTL_RANGE_WORKER_H

#include "access/xlogreader.h"
#include "lib/stringinfo.h"
#include "replication/logical.h"

#include "restart/proof_scope.h"

/*
 * A producer is called once in each worker, outside any transaction, with the
 * range reserved and proven.  It makes a decoding context with one of the two
 * range_use_* functions and calls range_decode(); its callbacks append each
 * row to range_begin_row() and finish it with range_end_row().  It must give the
 * same number of rows for a transaction every time that it is run.
 */
typedef void (*RangeProducer) (StringInfo arguments);

/* What range_decode() is to do with a record. */
typedef enum RecordVerdict
{
	RECORD_DECODE,
	RECORD_SKIP,				/* only for a heap record that changes rows,
								 * or truncates */
	RECORD_STOP					/* end the range before this record */
} RecordVerdict;

/*
 * Sees, in WAL order, every record of this worker's share, with the top-level
 * transaction that it belongs to or ends.
 */
typedef RecordVerdict (*RecordFilter) (XLogReaderState *record, TransactionId top, void *arg);

/* Sees all records but those of indexes, also other workers', before a filter. */
typedef void (*RecordWatcher) (XLogReaderState *record, void *arg);

extern XLogRecPtr range_end(void);
extern XLogRecPtr range_restart_lsn(void);
extern XLogRecPtr range_redo_lsn(void);
extern const ProvenSet *range_proven(void);
extern XLogRecPtr range_hold_wal(XLogRecPtr lsn);

extern LogicalDecodingContext *range_use_plugin(const char *plugin, List *options,
												XLogRecPtr two_phase_at,
												LogicalOutputPluginWriterWrite write);
extern LogicalDecodingContext *range_use_callbacks(const OutputPluginCallbacks *callbacks);
extern void range_watch(RecordWatcher function, void *arg);
extern void range_decode(RecordFilter filter, void *arg);

extern StringInfo range_begin_row(void);
extern void range_end_row(void);

#endif							/* SLOTCTL_RANGE_WORKER_H */
