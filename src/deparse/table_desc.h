/*
 * table_desc.h
 *	  What must be known of a table to print its rows and write SQL for them.
 */
#ifndef SLOTCTL_TABLE_DESC_H
#define SLOTCTL_TABLE_DESC_H

#include "utils/relcache.h"

#include "deparse/value_text.h"

/* Changes when the stored values of a type would come to mean something else. */
typedef struct TypeFingerprint
{
	uint32		hash;
	Oid			newest_label;	/* of those that it covers */
} TypeFingerprint;

extern TypeFingerprint type_fingerprint(Oid type, Oid newest_label);

/* How SQL can tell that a column holds this very value, not just an equal one. */
typedef enum Comparison
{
	COMPARE_EQUAL,				/* c = 'value' */
	COMPARE_FLOAT,				/* the same, but zero has a sign */
	COMPARE_TEXT,				/* c::text = 'value' */
	COMPARE_OUTPUT				/* the output function gives the same text */
} Comparison;

typedef struct Column
{
	bool		is_dropped;		/* if so, no other field is set */
	bool		is_generated;
	bool		is_virtual;		/* generated on reading, so never in WAL */
	bool		is_identity;	/* GENERATED ALWAYS AS IDENTITY */
	bool		is_domain;
	bool		is_not_null;
	bool		in_key;
	bool		in_deferrable_key;	/* only in a table with no other key */
	bool		loose_collation;	/* may it call different strings equal? */
	const char *name;
	const char *sql_name;		/* quoted if need be */
	int			sql_name_length;
	ValueType	type;
	const char *sql_type;		/* the name of type.oid */
	int32		typmod;
	TypeFingerprint fingerprint;
	NullableDatum missing;		/* its value in rows older than the column */
	Comparison	comparison;
	const char *key_operator;	/* the equality that the key's index serves */
} Column;

static inline bool
column_is_insertable(const Column *column)
{
	return !column->is_dropped && !column->is_generated;
}

typedef struct TableDesc
{
	Oid			relid;
	Oid			file_number;
	const char *schema_name;
	const char *table_name;
	const char *sql_name;		/* qualified and quoted */
	int			sql_name_length;
	int			ncolumns;
	Column	   *columns;		/* by attribute number, from zero */
	bool		has_key;		/* do the in_key columns tell rows apart? */
	Oid			key_index;		/* of the key, deferrable or not; or invalid */
	bool		logs_key;		/* does WAL give their old values? */
	bool		logs_old_row;	/* does it give all old values? */
} TableDesc;

extern TableDesc *table_desc_build(Relation relation);

#endif							/* SLOTCTL_TABLE_DESC_H */
