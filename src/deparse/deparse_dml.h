/*
 * deparse_dml.h
 *	  SQL that inserts, updates or deletes exactly one row.
 */
#ifndef SLOTCTL_DEPARSE_DML_H
#define SLOTCTL_DEPARSE_DML_H

#include "lib/stringinfo.h"
#include "storage/itemptr.h"

#include "deparse/table_desc.h"

/* Together, these three identify one version of one row for ever. */
typedef struct RowAddress
{
	Oid			file_number;	/* invalid if the address is not known */
	TransactionId xmin;
	ItemPointerData tid;
} RowAddress;

typedef enum DmlKind
{
	DML_INSERT,
	DML_UPDATE,
	DML_DELETE
} DmlKind;

/* Where to look for a row that has no key and is not at its address. */
typedef enum RowSearch
{
	SEARCH_EVERYWHERE,
	SEARCH_NOWHERE,
	SEARCH_OWN_ROWS_FIRST,		/* first among those this transaction wrote */
	SEARCH_OTHER_WRITERS,		/* among those with another xmin */

	/* These are for a deferrable key, which rows can share for a while. */
	SEARCH_OWN_ROWS,			/* among those this transaction wrote */
	SEARCH_UNWRITTEN_ROWS		/* among those it did not */
} RowSearch;

/* The arrays have an element for each column, NULL where it plays no part. */
typedef struct DmlStatement
{
	DmlKind		kind;
	const TableDesc *table;
	const ValueText **match;	/* the values that the row must have */
	const ValueText **assign;	/* the values that it is to get */
	const char **expressions;	/* if not NULL, SQL that an INSERT uses
								 * instead */
	bool		is_guarded;		/* does "match" have the values it replaces? */
	bool		qualifies_operators;

	/* These apply only if "match" does not have the table's key. */
	bool		matches_all;	/* is one matching row as good as another? */
	RowAddress	address;		/* where to look first */
	const ValueText **preferred;	/* if not NULL, a row with these is next */
	RowSearch	search;
} DmlStatement;

extern DmlStatement *dml_create(DmlKind kind, const TableDesc *table);
extern void dml_deparse(StringInfo out, const DmlStatement *statement);
extern void dml_deparse_where(StringInfo out, const DmlStatement *statement);

#endif							/* SLOTCTL_DEPARSE_DML_H */
