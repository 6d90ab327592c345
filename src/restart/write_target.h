/*
 * write_target.h
 *	  What the records of a range write to, and so make a decoder look up.
 */
#ifndef SLOTCTL_WRITE_TARGET_H
#define SLOTCTL_WRITE_TARGET_H

#include "access/xlogreader.h"
#include "nodes/pg_list.h"

typedef enum TargetKind
{
	TARGET_FILE,				/* rows are written to a relation's file */
	TARGET_TRUNCATED,			/* a TRUNCATE record names a relation's OID */
	TARGET_ORIGIN				/* a record names a replication origin */
} TargetKind;

typedef struct TargetKey
{
	TargetKind	kind;
	Oid			tablespace;		/* of a file */
	Oid			number;
} TargetKey;

typedef struct WriteTarget
{
	TargetKey	key;			/* hash key */
	XLogRecPtr	first_lsn;		/* of the first record that names it */
	char		relkind;		/* today's, or as its records show; or 0 */
	Oid			relid;			/* today's relation, if there is one */
	bool		is_gone;		/* dropped, truncated or rewritten since? */
	bool		is_left_out;	/* of a proof that is limited to other tables */
	List	   *deps;			/* of CatalogDep */
} WriteTarget;

typedef void (*TargetVisitor) (TargetKey key, XLogReaderState *record, void *arg);

extern void write_targets_visit(XLogReaderState *record, TargetVisitor visit, void *arg);
extern void write_target_see_record(WriteTarget *target, XLogReaderState *record);
extern void write_target_look_up(WriteTarget *target);
extern char *write_target_describe(const WriteTarget *target);

#endif							/* SLOTCTL_WRITE_TARGET_H */
