/*
 * range_spill.h
 *	  In a worker: holding the reorder buffer's spill files to temp_file_limit.
 */
#ifndef SLOTCTL_RANGE_SPILL_H
#define SLOTCTL_RANGE_SPILL_H

#include "access/xlogreader.h"
#include "replication/reorderbuffer.h"

extern void range_spill_check(const ReorderBuffer *buffer, Size size_before, XLogReaderState *record);

#endif							/* SLOTCTL_RANGE_SPILL_H */
