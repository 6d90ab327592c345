/*
 * as_of_snapshot.h
 *	  A snapshot that lies between two positions.
 */
#ifndef SLOTCTL_AS_OF_SNAPSHOT_H
#define SLOTCTL_AS_OF_SNAPSHOT_H

#include "access/xlogdefs.h"
#include "utils/snapshot.h"

extern Snapshot as_of_snapshot_take(void);
extern XLogRecPtr as_of_snapshot_end(void);

#endif							/* SLOTCTL_AS_OF_SNAPSHOT_H */
