/*
 * wal.h
 *	  Reading the WAL that lies in pg_wal, along this server's timelines.
 */
#ifndef SLOTCTL_WAL_H
#define SLOTCTL_WAL_H

#include "access/xlogreader.h"
#include "datatype/timestamp.h"

extern XLogRecPtr wal_now(void);
extern XLogRecPtr wal_end(void);
extern XLogRecPtr wal_oldest(void);
extern bool wal_is_present(XLogRecPtr lsn);
extern char *wal_segment_name(XLogRecPtr lsn);

extern XLogReaderState *wal_open(XLogRecPtr from, XLogRecPtr to);
extern void wal_seek(XLogReaderState *reader, XLogRecPtr record_start);
extern bool wal_next(XLogReaderState *reader);
extern void wal_close(XLogReaderState *reader);

extern bool wal_is_commit(XLogReaderState *record);
extern TimestampTz wal_commit_time(XLogReaderState *record);
extern TransactionId wal_ended_xid(XLogReaderState *record);
extern bool wal_changes_rows(XLogReaderState *record);

#endif							/* SLOTCTL_WAL_H */
