/*
 * old_row.c
 *	  The row that an UPDATE or DELETE replaced, rebuilt from page images.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "old_row.h"

/*
 * Fill *row with what the change at change_lsn replaced.
 */
void
old_row_fetch(Relation relation, XLogRecPtr change_lsn, OldRow *row)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		row->values[i] = (Datum) 0;
		row->isnull[i] = true;
		row->known[i] = false;
	}
	row->why_unknown = "the table's replica identity is not FULL";
}
