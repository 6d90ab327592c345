/*
 * level_check.h
 *	  Finding WAL that was written with wal_level below logical.
 */
#ifndef SLOTCTL_LEVEL_CHECK_H
#define SLOTCTL_LEVEL_CHECK_H

#include "access/xlogreader.h"

/* To be zeroed first. */
typedef struct LevelCheck
{
	XLogRecPtr	logical_since;	/* the result; invalid if no WAL was lower */

	/* About the WAL since the last change of server parameters: */
	bool		is_logical;		/* is that known? */
	bool		matters;		/* has any transaction ended in it? */
	XLogRecPtr	started_at;		/* the latest shutdown checkpoint */
} LevelCheck;

extern void level_check_add(LevelCheck *check, XLogReaderState *record);

#endif							/* SLOTCTL_LEVEL_CHECK_H */
