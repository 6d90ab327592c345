/*
 * snapshot_file.h
 *	  The files in which the server's snapshot builder saves its state.
 */
#ifndef SLOTCTL_SNAPSHOT_FILE_H
#define SLOTCTL_SNAPSHOT_FILE_H

#include "replication/snapbuild.h"

extern bool snapshot_file_exists(XLogRecPtr lsn);
extern bool snapshot_file_is_trustworthy(XLogRecPtr lsn);
extern void snapshot_file_write(SnapBuild *builder, XLogRecPtr lsn);

#endif							/* SLOTCTL_SNAPSHOT_FILE_H */
