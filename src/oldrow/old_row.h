/*
 * old_row.h
 *	  The row that an UPDATE or DELETE replaced, rebuilt from page images.
 */
#ifndef SLOTCTL_OLD_ROW_H
#define SLOTCTL_OLD_ROW_H

#include "access/xlogdefs.h"
#include "utils/relcache.h"

#include "oldrow/heap_wal_scan.h"

/*
 * The arrays belong to the caller and have one element for each attribute of
 * the relation.  A value may be compressed.  None points to TOAST storage, unless
 * the caller sets keep_pointers: then a value that no change up to the end of the
 * range has deleted may be left as a pointer.
 */
typedef struct OldRow
{
	bool		keep_pointers;
	Datum	   *values;
	bool	   *isnull;
	bool	   *known;			/* false where the WAL does not give the value */
	const char *why_unknown;	/* the cause, or NULL if all are known */
} OldRow;

extern void old_row_expect(HeapWalForecast expected);
extern void old_row_fetch(Relation relation, XLogRecPtr change_lsn, OldRow *row);

#endif							/* SLOTCTL_OLD_ROW_H */
