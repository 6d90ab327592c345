/*
 * table_cache.h
 *	  What a decoding worker remembers of the tables that it meets.
 */
#ifndef SLOTCTL_TABLE_CACHE_H
#define SLOTCTL_TABLE_CACHE_H

#include "changes/change_query.h"
#include "changes/row_change.h"
#include "deparse/row_json.h"

typedef struct CachedTable
{
	Oid			relid;			/* hash key */
	bool		is_valid;
	bool		is_wanted;		/* if not, the rest is unset */
	MemoryContext context;
	TableDesc  *desc;
	const char *root_name;		/* NULL unless the query needs it */
	JsonLayout *layout;
	RowChange  *row;
	void	   *output_state;	/* for the output mode, in "context"; NULL at
								 * first */
} CachedTable;

extern void table_cache_init(const ChangeQuery *query, pg_tz *json_zone);
extern CachedTable *table_cache_get(Relation relation);

#endif							/* SLOTCTL_TABLE_CACHE_H */
