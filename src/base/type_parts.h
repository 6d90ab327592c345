/*
 * type_parts.h
 *	  Visiting the types that a value is made of.
 */
#ifndef SLOTCTL_TYPE_PARTS_H
#define SLOTCTL_TYPE_PARTS_H

#include "catalog/pg_type.h"

/*
 * Called for each type.  "field" is its attribute number if it is that of a
 * composite's field, or else 0.  Returns true to have its parts visited too.
 */
typedef bool (*TypeVisitor) (Form_pg_type type, AttrNumber field, void *arg);

extern void type_parts_walk(Oid type, TypeVisitor visit, void *arg);

#endif							/* SLOTCTL_TYPE_PARTS_H */
