/*
 * type_print.c
 *	  A fingerprint of what a type's text form means.
 *
 * A type keeps its OID when an enum's label is renamed or a composite's field
 * is replaced, yet text from before then reads as another value.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "type_print.h"

static void add_type(TypePrint *print, Oid type, Oid limit);

static void
add_labels(TypePrint *print, Oid type, Oid limit)
{
	CatCList   *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

	for (int i = 0; i < labels->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

		if (label->oid > limit)
			continue;
		print->hash += (uint32) hash_bytes_extended((unsigned char *) NameStr(label->enumlabel),
													strlen(NameStr(label->enumlabel)), label->oid);
		print->newest_label = Max(print->newest_label, label->oid);
	}
	ReleaseCatCacheList(labels);
}

static void
add_fields(TypePrint *print, Oid type, Oid limit)
{
	TupleDesc	fields = lookup_rowtype_tupdesc_copy(type, -1);

	for (int i = 0; i < fields->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(fields, i);

		if (field->attisdropped)
			continue;
		print->hash = hash_combine(hash_combine(print->hash, i + 1), field->atttypid);
		add_type(print, field->atttypid, limit);
	}
	FreeTupleDesc(fields);
}

static void
add_type(TypePrint *print, Oid type, Oid limit)
{
	if (type < FirstNormalObjectId)
		return;

	check_stack_depth();
	switch (get_typtype(type))
	{
		case TYPTYPE_ENUM:
			add_labels(print, type, limit);
			break;
		case TYPTYPE_COMPOSITE:
			add_fields(print, type, limit);
			break;
		case TYPTYPE_DOMAIN:
			add_type(print, getBaseType(type), limit);
			break;
		case TYPTYPE_RANGE:
			add_type(print, get_range_subtype(type), limit);
			break;
		case TYPTYPE_MULTIRANGE:
			add_type(print, get_multirange_range(type), limit);
			break;
		default:
			add_type(print, get_element_type(type), limit);
			break;
	}
}

/*
 * A type's fingerprint, less any labels newer than the given one.  Adding a
 * label changes the meaning of no text.
 */
TypePrint
type_print(Oid type, Oid newest_label)
{
	TypePrint	print = {0, InvalidOid};

	add_type(&print, type, newest_label);
	return print;
}
