/*
 * catalog_inval.h
 *	  What the WAL says has changed in the catalogs.
 */
#ifndef SLOTCTL_CATALOG_INVAL_H
#define SLOTCTL_CATALOG_INVAL_H

#include "access/xlogreader.h"

#include "restart/catalog_deps.h"

/* The latest committed change to a catalog entry. */
typedef struct CatalogChange
{
	CatalogKey	key;
	Oid			rewritten;		/* for KEY_CATALOG_FILES, which catalog */
	TransactionId xid;			/* top-level */
	XLogRecPtr	lsn;			/* from here its own transaction sees it */
	XLogRecPtr	commit_lsn;		/* from here all others do */
	XLogRecPtr	earlier_commit_lsn; /* of the transaction that changed it
									 * before */
} CatalogChange;

typedef struct CatalogInvalLog CatalogInvalLog;

extern CatalogInvalLog *catalog_inval_create(void);
extern void catalog_inval_add(CatalogInvalLog *log, XLogReaderState *record);
extern const CatalogChange *catalog_inval_find(CatalogInvalLog *log, CatalogKey key);

#endif							/* SLOTCTL_CATALOG_INVAL_H */
