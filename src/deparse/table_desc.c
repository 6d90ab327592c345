/*
 * table_desc.c
 *	  What must be known of a table to print its rows and write SQL for them.
 *
 * This serves a table as it was, under a historic snapshot, and as it is
 * today.  Either way the settings for writing must be fixed, so that names of
 * types come out qualified and values in their fixed forms.
 *
 * A type keeps its OID when an enum's label is renamed or a composite's field
 * is replaced, yet a value from before then means something else.  A fingerprint
 * of the type shows such a change.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_index.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "base/type_parts.h"
#include "deparse/table_desc.h"

typedef struct FingerprintWalk
{
	TypeFingerprint fingerprint;
	Oid			newest_label;	/* later labels are left out */
} FingerprintWalk;

static void
add_labels(TypeFingerprint *fingerprint, Oid type, Oid limit)
{
	CatCList   *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

	for (int i = 0; i < labels->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

		if (label->oid > limit)
			continue;
		fingerprint->hash += (uint32) hash_bytes_extended((unsigned char *) NameStr(label->enumlabel),
														  strlen(NameStr(label->enumlabel)), label->oid);
		fingerprint->newest_label = Max(fingerprint->newest_label, label->oid);
	}
	ReleaseCatCacheList(labels);
}

/* A TypeVisitor.  Built-in types never change. */
static bool
add_type(Form_pg_type type, AttrNumber field, void *arg)
{
	FingerprintWalk *walk = arg;

	if (field != 0)
		walk->fingerprint.hash = hash_combine(hash_combine(walk->fingerprint.hash, field), type->oid);
	if (type->typtype == TYPTYPE_ENUM)
		add_labels(&walk->fingerprint, type->oid, walk->newest_label);
	return type->oid >= FirstNormalObjectId;
}

/*
 * A type's fingerprint, less any labels newer than the given one.  Adding a
 * label changes the meaning of no text.
 */
TypeFingerprint
type_fingerprint(Oid type, Oid newest_label)
{
	FingerprintWalk walk = {.newest_label = newest_label};

	type_parts_walk(type, add_type, &walk);
	return walk.fingerprint;
}

static Comparison
choose_comparison(Oid type, int32 typmod)
{
	switch (type)
	{
		case BITOID:
		case BOOLOID:
		case BYTEAOID:
		case CIDROID:
		case DATEOID:
		case INETOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case MACADDROID:
		case NAMEOID:
		case OIDOID:
		case TEXTOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case TIMETZOID:
		case UUIDOID:
		case VARBITOID:
		case VARCHAROID:
			return COMPARE_EQUAL;
		case FLOAT4OID:
		case FLOAT8OID:
			return COMPARE_FLOAT;
		case BPCHAROID:
			/* With no fixed length, trailing spaces are part of the value. */
			return typmod >= 0 ? COMPARE_EQUAL : COMPARE_OUTPUT;
		case NUMERICOID:
			/* With no fixed scale, 1.0 and 1.00 are two values. */
			return typmod >= 0 ? COMPARE_EQUAL : COMPARE_TEXT;
		case JSONOID:
		case JSONBOID:
		case XMLOID:
			return COMPARE_TEXT;
		default:
			return COMPARE_OUTPUT;
	}
}

static void
describe_column(Column *column, Form_pg_attribute attribute)
{
	int32		typmod = attribute->atttypmod;
	Oid			type = getBaseTypeAndTypmod(attribute->atttypid, &typmod);

	column->is_generated = attribute->attgenerated != '\0';
	column->is_virtual = column->is_generated &&
		attribute->attgenerated != ATTRIBUTE_GENERATED_STORED;
	column->is_identity = attribute->attidentity == ATTRIBUTE_IDENTITY_ALWAYS;
	column->is_domain = type != attribute->atttypid;
	column->is_not_null = attribute->attnotnull;
	column->loose_collation = OidIsValid(attribute->attcollation) &&
		!get_collation_isdeterministic(attribute->attcollation);

	column->name = pstrdup(NameStr(attribute->attname));
	column->sql_name = quote_identifier(column->name);
	column->sql_name_length = strlen(column->sql_name);

	value_type_init(&column->type, type);
	column->typmod = typmod;
	column->fingerprint = type_fingerprint(type, OID_MAX);
	column->sql_type = format_type_with_typemod(type, -1);

	if (column->loose_collation)
		column->comparison = COMPARE_OUTPUT;
	else if (type_is_enum(attribute->atttypid))
		column->comparison = COMPARE_EQUAL;
	else
		column->comparison = choose_comparison(type, typmod);
}

static void
describe_missing_value(Column *column, TupleDesc descriptor, AttrNumber attnum)
{
	NullableDatum *missing = &column->missing;

	missing->value = getmissingattr(descriptor, attnum, &missing->isnull);
	if (!missing->isnull)
		missing->value = datumCopy(missing->value, column->type.by_value, column->type.length);
}

/* The type's equality operator as SQL spells it, or NULL if it has none. */
static const char *
equality_operator(Oid type)
{
	Oid			operator = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
	HeapTuple	tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(operator));
	Form_pg_operator form;
	const char *result;

	if (!HeapTupleIsValid(tuple))
		return NULL;

	form = (Form_pg_operator) GETSTRUCT(tuple);
	if (form->oprnamespace == PG_CATALOG_NAMESPACE)
		result = pstrdup(NameStr(form->oprname));
	else
		result = psprintf("OPERATOR(%s.%s)",
						  quote_identifier(get_namespace_name(form->oprnamespace)),
						  NameStr(form->oprname));
	ReleaseSysCache(tuple);
	return result;
}

/* Does the index tell all rows apart, at least whenever a transaction commits? */
static bool
is_key(HeapTuple tuple, TupleDesc table)
{
	Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);

	if (!index->indisunique || !index->indisvalid ||
		!heap_attisnull(tuple, Anum_pg_index_indpred, NULL))
		return false;

	for (int i = 0; i < index->indnkeyatts; i++)
	{
		AttrNumber	attnum = index->indkey.values[i];

		if (attnum <= 0 || !column_has_no_nulls(table, attnum - 1))
			return false;
	}
	return true;
}

/* Make the index the table's key if it can be one, and is deferrable or not as asked. */
static bool
try_key(TableDesc *desc, Relation relation, Oid index_oid, bool deferrable)
{
	HeapTuple	tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index_oid));
	Form_pg_index index;
	bool		fits;

	if (!HeapTupleIsValid(tuple))
		return false;

	index = (Form_pg_index) GETSTRUCT(tuple);
	fits = index->indimmediate != deferrable && is_key(tuple, RelationGetDescr(relation));
	for (int i = 0; fits && i < index->indnkeyatts; i++)
	{
		Column	   *column = &desc->columns[index->indkey.values[i] - 1];

		column->in_key = desc->has_key = !deferrable;
		column->in_deferrable_key = deferrable;
		column->key_operator = equality_operator(column->type.oid);
		desc->key_index = index_oid;
	}
	ReleaseSysCache(tuple);
	return fits;
}

/*
 * Prefer the replica identity, then the primary key, then any unique index.  A
 * deferrable one comes last: rows can share its values within a transaction.
 */
static void
choose_key(TableDesc *desc, Relation relation)
{
	List	   *indexes = RelationGetIndexList(relation);
	ListCell   *cell;

	desc->logs_key = try_key(desc, relation, relation->rd_replidindex, false);
	if (desc->logs_key || try_key(desc, relation, relation->rd_pkindex, false))
		return;

	foreach(cell, indexes)
	{
		if (try_key(desc, relation, lfirst_oid(cell), false))
			return;
	}
	foreach(cell, indexes)
	{
		if (try_key(desc, relation, lfirst_oid(cell), true))
			return;
	}
}

/* Describe an open table, in the current memory context. */
TableDesc *
table_desc_build(Relation relation)
{
	TableDesc  *desc = palloc0(sizeof(TableDesc));
	TupleDesc	descriptor = RelationGetDescr(relation);

	desc->relid = RelationGetRelid(relation);
	desc->file_number = relation->rd_rel->relfilenode;
	desc->schema_name = get_namespace_name(RelationGetNamespace(relation));
	if (desc->schema_name == NULL)
		elog(ERROR, "cache lookup failed for namespace %u", RelationGetNamespace(relation));
	desc->table_name = pstrdup(RelationGetRelationName(relation));
	desc->sql_name = quote_qualified_identifier(desc->schema_name, desc->table_name);
	desc->sql_name_length = strlen(desc->sql_name);
	desc->logs_old_row = relation->rd_rel->relreplident == REPLICA_IDENTITY_FULL;

	desc->ncolumns = descriptor->natts;
	desc->columns = palloc0(sizeof(Column) * descriptor->natts);
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);

		if (attribute->attisdropped)
			desc->columns[i].is_dropped = true;
		else
		{
			describe_column(&desc->columns[i], attribute);
			describe_missing_value(&desc->columns[i], descriptor, i + 1);
		}
	}

	choose_key(desc, relation);
	return desc;
}
