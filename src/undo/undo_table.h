/*
 * undo_table.h
 *	  Mapping the changes of the past to their tables as they are today.
 */
#ifndef SLOTCTL_UNDO_TABLE_H
#define SLOTCTL_UNDO_TABLE_H

#include "undo/undo.h"

extern bool undo_table_lock(const UndoTable *table);
extern void undo_tables_describe(Undo *undo);
extern UndoStep *undo_table_step(UndoShape *shape, const PackedChange *change);

/*
 * Does a column that was added after this shape get its default in a restored
 * row?  Only if the value that existing rows got will not do, or is no longer
 * known because the table has been rewritten.
 */
static inline bool
undo_takes_default(const UndoShape *shape, int i)
{
	const TableDesc *desc = shape->table->desc;

	return desc->columns[i].missing.isnull &&
		(desc->columns[i].is_not_null || desc->file_number != shape->packed->file_number);
}

#endif							/* SLOTCTL_UNDO_TABLE_H */
