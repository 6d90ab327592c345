/*
 * deparse_dml.h
 *	  SQL that inserts, updates or deletes exactly one row.
 */
#ifndef SLOTCTL_DEPARSE_DML_H
#define SLOTCTL_DEPARSE_DML_H

#include "lib/stringinfo.h"
#include "storage/itemptr.h"

#include "deparse/table_desc.h"

/* These three are true of one row version only, ever. */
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

/* The arrays have an element for each column, NULL where it plays no part. */
typedef struct DmlStatement
{
	DmlKind		kind;
	const TableDesc *table;
	const ValueText **match;	/* the values that the row must have */
	const ValueText **assign;	/* the values that it is to get */
	bool		matches_all;	/* is one matching row as good as another? */
	RowAddress	address;		/* where to look first if there is no key */
	bool		address_only;	/* and nowhere else? */
} DmlStatement;

/* Receives the values of a statement that is written with $1, $2, ... */
typedef struct DmlParameters
{
	int			count;
	Oid		   *types;
	const ValueText **values;
} DmlParameters;

#define dml_max_parameters(table) (3 * (table)->ncolumns + 2)

extern DmlStatement *dml_create(DmlKind kind, const TableDesc *table);
extern void dml_deparse(StringInfo out, const DmlStatement *statement,
						DmlParameters *parameters);
extern bool dml_matches_key(const DmlStatement *statement);
extern bool dml_replaces_row(const DmlStatement *statement);
extern bool dml_is_vague(const DmlStatement *statement);

#endif							/* SLOTCTL_DEPARSE_DML_H */
