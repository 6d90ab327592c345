/*
 * undo_access.h
 *	  Finding an undo's rows in today's tables.
 */
#ifndef SLOTCTL_UNDO_ACCESS_H
#define SLOTCTL_UNDO_ACCESS_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "undo/undo.h"

/* UndoTable.access */
typedef struct TableAccess
{
	Relation	relation;
	BlockNumber nblocks;		/* when it was opened */
	CommandId	first_command;	/* likewise */
	List	   *indexes;		/* those that can find rows, the key's first */
	TupleTableSlot *found;		/* the row that was last found */
	struct TableWriter *writer; /* see undo_write.c */
} TableAccess;

extern void undo_access_open(const Undo *undo);
extern void undo_access_close(const Undo *undo);
extern bool undo_access_is_at(const UndoTable *table, const RowAddress *address);
extern List *undo_access_find(const UndoStep *step);
extern List *undo_access_merge(List *found, const UndoStep *step);
extern List *undo_access_check(const UndoStep *step);
extern const RowImage *undo_access_copy_row(const UndoTable *table);
extern bool undo_values_equal(Column *column, NullableDatum a, NullableDatum b);

/* Unpin the found row's buffer.  An undo can have more tables than the server has buffers. */
static inline void
undo_access_release(const UndoTable *table)
{
	ExecClearTuple(table->access->found);
}

static inline NullableDatum
row_image_value(const RowImage *image, int i)
{
	return (NullableDatum) {image->values[i], image->isnull[i]};
}

#endif							/* SLOTCTL_UNDO_ACCESS_H */
