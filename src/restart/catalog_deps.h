/*
 * catalog_deps.h
 *	  The catalog rows that decoding a relation's changes reads.
 */
#ifndef SLOTCTL_CATALOG_DEPS_H
#define SLOTCTL_CATALOG_DEPS_H

#include "restart/catalog_inval.h"

typedef struct CatalogDep
{
	CatalogKey	key;
	Oid			catalog;		/* the object to name in a refusal, if any */
	Oid			object;
} CatalogDep;

extern List *catalog_deps_of_relation(Oid relid, bool for_plugin);
extern List *catalog_deps_of_origin(RepOriginId origin);
extern List *catalog_deps_children(Oid relid);
extern char *catalog_dep_describe(const CatalogDep *dep);

#endif							/* SLOTCTL_CATALOG_DEPS_H */
