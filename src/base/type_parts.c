/*
 * type_parts.c
 *	  Visiting the types that a value is made of.
 *
 * Only the system caches are read.  No relation is opened, so no lock is waited
 * for, and under a historic snapshot the types are those of that time.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_attribute.h"
#include "miscadmin.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/type_parts.h"

static void walk(Oid typid, AttrNumber field, TypeVisitor visit, void *arg);

static void
walk_fields(Oid relid, TypeVisitor visit, void *arg)
{
	CatCList   *fields = SearchSysCacheList1(ATTNUM, ObjectIdGetDatum(relid));

	for (int i = 0; i < fields->n_members; i++)
	{
		Form_pg_attribute field = (Form_pg_attribute) GETSTRUCT(&fields->members[i]->tuple);

		if (field->attnum > 0 && !field->attisdropped)
			walk(field->atttypid, field->attnum, visit, arg);
	}
	ReleaseSysCacheList(fields);
}

static void
walk(Oid typid, AttrNumber field, TypeVisitor visit, void *arg)
{
	HeapTuple	tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(typid));
	Form_pg_type type;

	check_stack_depth();
	if (!HeapTupleIsValid(tuple))
		return;

	type = (Form_pg_type) GETSTRUCT(tuple);
	if (visit(type, field, arg))
	{
		if (type->typtype == TYPTYPE_COMPOSITE)
			walk_fields(type->typrelid, visit, arg);
		else if (type->typtype == TYPTYPE_DOMAIN)
			walk(type->typbasetype, 0, visit, arg);
		else if (type->typtype == TYPTYPE_RANGE)
			walk(get_range_subtype(typid), 0, visit, arg);
		else if (type->typtype == TYPTYPE_MULTIRANGE)
			walk(get_multirange_range(typid), 0, visit, arg);
		else if (OidIsValid(type->typelem))
			walk(type->typelem, 0, visit, arg);
	}
	ReleaseSysCache(tuple);
}

/*
 * Visits a type and then its parts, depth first: the fields of a composite in
 * their order, the base of a domain, the subtype of a range, the range of a
 * multirange, the element of an array.  A type that does not exist is skipped.
 */
void
type_parts_walk(Oid type, TypeVisitor visit, void *arg)
{
	walk(type, 0, visit, arg);
}
