/*
 * undo_sql.h
 *	  The SQL for one step of an undo.
 */
#ifndef SLOTCTL_UNDO_SQL_H
#define SLOTCTL_UNDO_SQL_H

#include "undo/undo.h"

/* The script's temporary table of the rows that are in conflict. */
#define UNDO_CONFLICTS_TABLE "pg_temp.slotctl_conflicts"

extern char *undo_sql_block(const char *body);
extern void undo_sql_raise(StringInfo out, int sqlstate, const char *message, const char *detail,
						   const char *hint);
extern char *undo_sql_check(Undo *undo, const UndoStep *step);
extern char *undo_sql_step(Undo *undo, UndoStep *step);
extern void undo_sql_begin_move(StringInfo block, Undo *undo, UndoStep *step);
extern char *undo_sql_end_move(StringInfo block, const Undo *undo, const UndoStep *step);

#endif							/* SLOTCTL_UNDO_SQL_H */
