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

typedef enum StatementKind
{
	STATEMENT_INSERT,
	STATEMENT_UPDATE,
	STATEMENT_DELETE
} StatementKind;

/* The arrays have an element for each column, NULL where it plays no part. */
typedef struct Statement
{
	StatementKind kind;
	const TableShape *table;
	const ValueText **match;	/* the values that the row must have */
	const ValueText **assign;	/* the values that it is to get */
	bool		matches_all;	/* is one matching row as good as another? */
	RowAddress	address;		/* where to look first if there is no key */
	bool		address_only;	/* and nowhere else? */
} Statement;

/* Receives the values of a statement that is written with $1, $2, ... */
typedef struct StatementParameters
{
	int			count;
	Oid		   *types;
	const ValueText **values;
} StatementParameters;

#define statement_max_parameters(table) (3 * (table)->ncolumns + 2)

extern Statement *statement_create(StatementKind kind, const TableShape *table);
extern void statement_write(StringInfo out, const Statement *statement,
							StatementParameters *parameters);
extern bool statement_matches_key(const Statement *statement);
extern bool statement_replaces_row(const Statement *statement);
extern bool statement_is_vague(const Statement *statement);

#endif							/* SLOTCTL_DEPARSE_DML_H */
