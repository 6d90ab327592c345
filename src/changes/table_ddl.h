/*
 * table_ddl.h
 *	  Finding the tables that a transaction created, altered, rewrote or dropped.
 */
#ifndef SLOTCTL_TABLE_DDL_H
#define SLOTCTL_TABLE_DDL_H

#include "replication/reorderbuffer.h"

#include "changes/historic_catalog.h"

typedef enum DdlKind
{
	DDL_CREATED,
	DDL_ALTERED,
	DDL_REWRITTEN,
	DDL_DROPPED
} DdlKind;

typedef struct DdlEvent
{
	DdlKind		kind;
	Oid			relid;
	XLogRecPtr	lsn;
	TableVersion table;			/* after the event, or before a drop */
	const char *description;
	Snapshot	before;			/* shows the catalogs before the event */
} DdlEvent;

typedef void (*DdlReceiver) (const DdlEvent *event);

extern void table_ddl_see_record(XLogReaderState *record);
extern void table_ddl_begin(void);
extern void table_ddl_report(DdlReceiver receive, const ReorderBufferChange *next);

#endif							/* SLOTCTL_TABLE_DDL_H */
