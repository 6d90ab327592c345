/*
 * wal_archive.h
 *	  The WAL segments that this process has fetched from the archive.
 */
#ifndef SLOTCTL_WAL_ARCHIVE_H
#define SLOTCTL_WAL_ARCHIVE_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

#include "base/pause.h"

/*
 * If set, this is called for each segment that is fetched, and at least every 100
 * ms while the process waits for one.  It may raise an error or exit, but must not read WAL.
 */
extern void (*wal_archive_wait_hook) (void);

/* How long a reader of this process waits for one segment; at first NO_TIMEOUT. */
extern int	wal_archive_timeout_ms;

/* The timeout of a process that has nobody to cancel it. */
#define UNATTENDED_FETCH_TIMEOUT_MS 60000

extern bool wal_archive_is_enabled(void);
extern const char *wal_archive_check(XLogRecPtr lsn, int timeout_ms);

/* For wal_reader.c. */
extern MemoryContext wal_archive_retain(MemoryContext parent);
extern void wal_archive_fetch(XLogRecPtr lsn, List *timelines, XLogRecPtr prefetch_to, char *path);

#endif							/* SLOTCTL_WAL_ARCHIVE_H */
