/*
 * range_worker.h
 *	  What a producer of rows can ask of the worker that it runs in.
 */
#ifndef SLOTCTL_RANGE_WORKER_H
#define SLOTCTL_RANGE_WORKER_H

#include "access/xlogreader.h"
#include "lib/stringinfo.h"
#include "replication/logical.h"

/*
 * A producer is called once in each worker, outside any transaction, with the
 * range proven and pinned.  It makes a decoding context with one of the two
 * range_use_* functions and calls range_decode(); its callbacks append each
 * row to range_begin_row() and finish it with range_end_row().
 */
typedef void (*RangeProducer) (StringInfo arguments);

/* What range_decode() is to do with a record. */
typedef enum RecordVerdict
{
	RECORD_DECODE,
	RECORD_SKIP,				/* only for a heap record that changes rows */
	RECORD_STOP					/* end the range before this record */
} RecordVerdict;

/* Sees, in WAL order, every record that is about to be decoded. */
typedef RecordVerdict (*RecordFilter) (XLogReaderState *record, void *arg);

/* Sees all records but those of indexes, also other workers', before a filter. */
typedef void (*RecordWatcher) (XLogReaderState *record, void *arg);

extern XLogRecPtr range_end(void);
extern XLogRecPtr range_restart_lsn(void);
extern XLogRecPtr range_redo_lsn(void);
extern XLogRecPtr range_hold_wal(XLogRecPtr lsn);

extern LogicalDecodingContext *range_use_plugin(const char *plugin, List *options,
												XLogRecPtr two_phase_at,
												LogicalOutputPluginWriterWrite write);
extern LogicalDecodingContext *range_use_callbacks(const OutputPluginCallbacks *callbacks);
extern void range_watch(RecordWatcher function, void *arg);
extern XLogRecPtr range_decode(RecordFilter filter, void *arg);

extern StringInfo range_begin_row(void);
extern void range_end_row(void);

#endif							/* SLOTCTL_RANGE_WORKER_H */
