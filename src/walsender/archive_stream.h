/*
 * archive_stream.h
 *	  Streaming an archive-backed slot through the server's walsender.
 */
#ifndef SLOTCTL_ARCHIVE_STREAM_H
#define SLOTCTL_ARCHIVE_STREAM_H

#include "replication/logical.h"

extern void archive_stream_begin(LogicalDecodingContext *context, XLogRecPtr start);
extern void archive_stream_end(void);

#endif							/* SLOTCTL_ARCHIVE_STREAM_H */
