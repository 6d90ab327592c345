/*
 * catalog_deps.h
 *	  The catalog entries that decoding a table's rows depends on.
 */
#ifndef SLOTCTL_CATALOG_DEPS_H
#define SLOTCTL_CATALOG_DEPS_H

#include "nodes/pg_list.h"

/* Kinds of CatalogKey besides the numbers of the system caches. */
#define KEY_RELATION (-1)		/* the definition of the relation in "value" */
#define KEY_PUBLICATIONS (-2)	/* any publication */
#define KEY_CATALOGS (-3)		/* the definition or an index of any catalog */
#define KEY_USER_CATALOGS (-4)	/* the rows of any user catalog table */
#define KEY_ANY_OBJECT (-5)		/* any catalog entry at all */
#define KEY_CATALOG_FILES (-6)	/* where the rows of any catalog lie */

/* A catalog entry, named the way that invalidation messages in the WAL name it. */
typedef struct CatalogKey
{
	int32		kind;
	uint32		value;			/* for a system cache, the hash of the key */
} CatalogKey;

typedef struct CatalogDep
{
	CatalogKey	key;
	Oid			catalog;		/* the object, to name it; may be invalid */
	Oid			object;
} CatalogDep;

extern List *catalog_deps_of_relation(Oid relid);
extern char *catalog_dep_describe(const CatalogDep *need);

#endif							/* SLOTCTL_CATALOG_DEPS_H */
