/*
 * catalog_rules.h
 *	  For each system catalog, the rule by which a change to it can be harmless.
 */
#ifndef SLOTCTL_CATALOG_RULES_H
#define SLOTCTL_CATALOG_RULES_H

#include "catalog/catalog.h"

/* Whom a change to a row of a catalog concerns.  catalog_rules.c says why. */
typedef enum CatalogRule
{
	RULE_NONE,					/* every transaction */
	RULE_UNREAD,				/* nobody */
	RULE_BY_RELATION,			/* whoever needs the relation that it is of */
	RULE_BY_MEMBERSHIP,			/* a plugin that needs that relation */
	RULE_ANY_PUBLICATION,		/* every plugin */
	RULE_BY_KEY,				/* whoever needs that row */
	RULE_ANY_ROW				/* whoever needs the catalog at all */
} CatalogRule;

extern CatalogRule catalog_rule(Oid catalog);
extern bool catalog_rule_has_key(int cache);
extern bool catalog_rule_is_built_in(int cache, uint32 hash);

/* Is this a built-in object?  The server's test looks at the number alone. */
#define object_is_built_in(oid) IsCatalogRelationOid(oid)

#endif							/* SLOTCTL_CATALOG_RULES_H */
