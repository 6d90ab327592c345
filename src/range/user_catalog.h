/*
 * user_catalog.h
 *	  In a worker: decoding changes to a user catalog table that has been dropped.
 */
#ifndef SLOTCTL_USER_CATALOG_H
#define SLOTCTL_USER_CATALOG_H

#include "access/xlogreader.h"
#include "replication/reorderbuffer.h"

extern void user_catalog_init(ReorderBuffer *buffer);
extern void user_catalog_see_record(XLogReaderState *record);
extern bool user_catalog_may_be_changed_by(XLogReaderState *record);

#endif							/* SLOTCTL_USER_CATALOG_H */
