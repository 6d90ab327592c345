/*
 * undo_conflict.h
 *	  Describing conflicts, in messages and as rows.
 */
#ifndef SLOTCTL_UNDO_CONFLICT_H
#define SLOTCTL_UNDO_CONFLICT_H

#include "pgtime.h"

#include "undo/undo.h"

/* Takes the verb and the table's name. */
#define UNDO_CONFLICT_MESSAGE "conflict while %sing a change to table %s"
#define UNDO_CONFLICT_HINT \
	"slotctl.conflicts() lists all conflicts. Undo the later changes too, or use ignore_columns or on_conflict."

/* Messages show this many bytes of a value. */
#define UNDO_SHOWN_BYTES 100

/* The columns of conflicts(). */
#define CONFLICT_COLUMNS 7

extern void undo_append_names(StringInfo out, const TableDesc *table, const bool *columns);
extern void undo_append_values(StringInfo out, const TableDesc *table, const RowImage *image,
							   const bool *columns);
extern void undo_append_row(StringInfo out, const UndoStep *step, const RowImage *version);
extern char *undo_conflict_detail(List *conflicts);
extern void undo_conflict_raise(List *conflicts);
extern void undo_conflict_values(const UndoConflict *conflict, pg_tz *zone, Datum *values, bool *isnull);

#endif							/* SLOTCTL_UNDO_CONFLICT_H */
