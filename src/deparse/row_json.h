/*
 * row_json.h
 *	  A row as a jsonb object.
 */
#ifndef SLOTCTL_ROW_JSON_H
#define SLOTCTL_ROW_JSON_H

#include "lib/stringinfo.h"
#include "pgtime.h"

#include "deparse/table_desc.h"

/* A table's columns, in the order that jsonb keeps keys in. */
typedef struct JsonLayout JsonLayout;

extern JsonLayout *row_json_layout(TableDesc *table, pg_tz *zone);
extern void row_json_write(StringInfo out, const JsonLayout *layout, const Datum *values,
						   const bool *isnull, const bool *known);

#endif							/* SLOTCTL_ROW_JSON_H */
