/*
 * catalog_inval.h
 *	  What the WAL says has changed in the catalogs.
 */
#ifndef SLOTCTL_CATALOG_INVAL_H
#define SLOTCTL_CATALOG_INVAL_H

#include "access/xlogreader.h"
#include "nodes/pg_list.h"

/* Kinds of CatalogKey besides the numbers of the system caches. */
#define KEY_RELATION (-1)		/* the definition of the relation "value" */
#define KEY_MEMBERSHIP (-2)		/* which publications have that relation */
#define KEY_ANY_ROW (-3)		/* any row of the catalog "value" */
#define KEY_PARENT_LOST (-4)	/* any relation's ceasing to have a parent */
#define KEY_USER_CATALOGS (-5)	/* the rows of any user catalog table */
#define KEY_ANY_OBJECT (-6)		/* any catalog row that decoding can read */
#define KEY_CATALOG_FILES (-7)	/* where the rows of any catalog lie */
#define KEY_NO_RULE (-8)		/* any change that no rule excuses */

/* Some catalog rows, named the way that invalidation messages name them. */
typedef struct CatalogKey
{
	int32		kind;
	uint32		value;			/* for a system cache, the hash of the key */
} CatalogKey;

/* The latest committed change under a key. */
typedef struct CatalogChange
{
	CatalogKey	key;
	Oid			catalog;		/* for KEY_CATALOG_FILES and KEY_NO_RULE, the
								 * catalog concerned, if that is known */
	TransactionId xid;			/* top-level */
	bool		dropped_files;	/* did its commit remove any logged file? */
	XLogRecPtr	lsn;			/* from here its own transaction sees it */
	XLogRecPtr	commit_lsn;		/* from here all others do */
	XLogRecPtr	end_lsn;		/* the end of that commit record */
	XLogRecPtr	earlier_commit_lsn; /* of the previous transaction to make one */
} CatalogChange;

/* One transaction's change to the definition of a relation. */
typedef struct RelationDdl
{
	Oid			relid;
	TransactionId xid;			/* top-level */
	XLogRecPtr	commit_lsn;
	XLogRecPtr	end_lsn;		/* of that commit record */
} RelationDdl;

typedef struct CatalogInvalLog CatalogInvalLog;

extern CatalogKey catalog_key_of_row(int cache, Oid oid);
extern CatalogInvalLog *catalog_inval_create(XLogRecPtr ddl_from, XLogRecPtr ddl_to);
extern void catalog_inval_add(CatalogInvalLog *log, XLogReaderState *record);
extern const CatalogChange *catalog_inval_find(CatalogInvalLog *log, CatalogKey key);
extern bool catalog_inval_since(CatalogInvalLog *log, CatalogKey key, XLogRecPtr lsn);
extern List *catalog_inval_ddl(CatalogInvalLog *log);

#endif							/* SLOTCTL_CATALOG_INVAL_H */
