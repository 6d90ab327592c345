/*
 * wal_reader.h
 *	  Reading WAL from pg_wal or the archive, along this server's timelines.
 */
#ifndef SLOTCTL_WAL_READER_H
#define SLOTCTL_WAL_READER_H

#include "access/xlogreader.h"

#include "wal/wal_record.h"
#include "wal/wal_segments.h"

/* Which records a reader need not return. */
typedef enum WalSkim
{
	SKIM_NOTHING,
	SKIM_INDEXES,
	SKIM_DATA					/* all but those of the xlog, transaction and
								 * standby resource managers, and those that
								 * tell of a change to a catalog row */
} WalSkim;

extern XLogReaderState *wal_open(XLogRecPtr from, XLogRecPtr to);
extern void wal_extend(XLogReaderState *reader, XLogRecPtr to);
extern void wal_report_progress(XLogReaderState *reader, const char *purpose);
extern void wal_skim(XLogReaderState *reader, WalSkim skim);
extern void wal_seek(XLogReaderState *reader, XLogRecPtr record_start);
extern bool wal_next(XLogReaderState *reader);
extern void wal_close(XLogReaderState *reader);
extern XLogRecPtr wal_first_record(XLogRecPtr lsn);

#endif							/* SLOTCTL_WAL_READER_H */
