/*
 * undo_constraints.c
 *	  Queries that do the work of a constraint's triggers after the fact.
 *
 * They run in the transaction that wrote the rows, with pg_catalog first on the
 * search path.  Those rows are among the ones whose xmin is no older than the
 * transaction, so where only written rows can be at fault, only those are looked
 * up.
 *
 * The queries lock no rows, since that could deadlock.  They need not: to break
 * a constraint for a written row, another transaction would have to write to its
 * table or run a foreign key's trigger against it, and either waits for the
 * undo's table lock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_operator.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "undo/undo_constraints.h"

/* Holds the rows that broke a NOT VALID foreign key beforehand. */
#define ORPHANS_SETTING "slotctl_undo.orphans_%u"
#define ORPHAN_ID "pg_catalog.concat(c.tableoid, c.ctid)"

static HeapTuple
copy_row(int cache, Oid oid)
{
	HeapTuple	tuple = SearchSysCacheCopy1(cache, ObjectIdGetDatum(oid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for object %u", oid);
	return tuple;
}

static Form_pg_constraint
constraint_form(HeapTuple tuple)
{
	return (Form_pg_constraint) GETSTRUCT(tuple);
}

/* One of a constraint's arrays; NULL if it has no such. */
static ArrayType *
constraint_array(HeapTuple tuple, AttrNumber attribute)
{
	bool		isnull;
	Datum		datum = SysCacheGetAttr(CONSTROID, tuple, attribute, &isnull);

	return isnull ? NULL : DatumGetArrayTypeP(datum);
}

/* May updating these columns, by attribute number, break the constraint? */
bool
undo_constraint_uses(Oid constraint, ConstraintSide side, const Bitmapset *columns)
{
	HeapTuple	tuple = copy_row(CONSTROID, constraint);
	Oid			relid = side == SIDE_REFERENCED ? constraint_form(tuple)->confrelid : constraint_form(tuple)->conrelid;
	ArrayType  *key = constraint_array(tuple, side == SIDE_REFERENCED ?
									   Anum_pg_constraint_confkey : Anum_pg_constraint_conkey);

	/* An index's expressions and predicate may use any column. */
	if (side == SIDE_UNIQUE)
		return true;

	for (int i = 0; i < ARR_DIMS(key)[0]; i++)
	{
		AttrNumber	attnum = ((int16 *) ARR_DATA_PTR(key))[i];

		/* A generated column can change now although it did not then. */
		if (bms_is_member(attnum, columns) || get_attgenerated(relid, attnum) != '\0')
			return true;
	}
	return false;
}

/* The constraint to check: for a partition's share of a foreign key, all of it. */
Oid
undo_constraint_whole(Oid constraint, ConstraintSide side)
{
	Oid			parent = constraint_form(copy_row(CONSTROID, constraint))->conparentid;

	return side != SIDE_UNIQUE && OidIsValid(parent) ? undo_constraint_whole(parent, side) : constraint;
}

/* The table whose rows a constraint constrains: for a foreign key, the referencing one. */
Oid
undo_constraint_table(Oid constraint)
{
	return constraint_form(copy_row(CONSTROID, constraint))->conrelid;
}

static char *
table_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* Constraints cover partitions, but not inheritance children. */
static char *
table_reference(Oid relid)
{
	return psprintf("%s%s", get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ? "" : "ONLY ",
					table_name(relid));
}

static char *
column_reference(const char *alias, Oid relid, AttrNumber attnum)
{
	return psprintf("%s.%s", alias, quote_identifier(get_attname(relid, attnum, false)));
}

static void
append_collation(StringInfo out, Oid collation)
{
	if (OidIsValid(collation))
		appendStringInfo(out, " COLLATE %s", generate_collation_name(collation));
}

/* The server would cast to a pseudo-type such as anyarray, which does not always parse. */
static char *
cast_operand(const char *operand, Oid *type, Oid wanted)
{
	Oid			base = getBaseType(*type);

	if (get_typtype(wanted) != TYPTYPE_PSEUDO || get_typtype(base) == TYPTYPE_PSEUDO)
		return pstrdup(operand);
	*type = wanted;
	return psprintf("%s::%s", operand, format_type_with_typemod(base, -1));
}

static void
append_operator(StringInfo out, const char *left, Oid left_type, Oid operator,
				const char *right, Oid right_type)
{
	Oid			left_wanted;
	Oid			right_wanted;

	op_input_types(operator, &left_wanted, &right_wanted);
	left = cast_operand(left, &left_type, left_wanted);
	right = cast_operand(right, &right_type, right_wanted);
	generate_operator_clause(out, left, left_type, operator, right, right_type);
}

/* Append "p.column = c.column" for one column of a foreign key. */
static void
append_key_comparison(StringInfo out, Form_pg_constraint form, AttrNumber parent_column,
					  Oid operator, AttrNumber child_column)
{
	Oid			parent_type;
	Oid			child_type;
	Oid			parent_collation;
	Oid			child_collation;
	int32		typmod;

	get_atttypetypmodcoll(form->confrelid, parent_column, &parent_type, &typmod, &parent_collation);
	get_atttypetypmodcoll(form->conrelid, child_column, &child_type, &typmod, &child_collation);
	append_operator(out, column_reference("p", form->confrelid, parent_column), parent_type,
					operator, column_reference("c", form->conrelid, child_column), child_type);
	if (parent_collation != child_collation)
		append_collation(out, parent_collation);
}

/* FROM and WHERE for the rows, called c, that lack their parent. */
static char *
orphans_clause(HeapTuple tuple, bool only_written)
{
	Form_pg_constraint form = constraint_form(tuple);
	ArrayType  *key = constraint_array(tuple, Anum_pg_constraint_conkey);
	int			count = ARR_DIMS(key)[0];
	int16	   *children = (int16 *) ARR_DATA_PTR(key);
	int16	   *parents = (int16 *) ARR_DATA_PTR(constraint_array(tuple, Anum_pg_constraint_confkey));
	Oid		   *operators = (Oid *) ARR_DATA_PTR(constraint_array(tuple, Anum_pg_constraint_conpfeqop));
	bool		has_period = ((Form_pg_index) GETSTRUCT(copy_row(INDEXRELID, form->conindid)))->indisexclusion;
	StringInfo	out = makeStringInfo();

	appendStringInfo(out, "FROM %s c WHERE %s(", table_reference(form->conrelid),
					 only_written ? "age(c.xmin) <= 0 AND " : "");
	for (int i = 0; i < count; i++)
		appendStringInfo(out, "%s%s IS DISTINCT FROM NULL",
						 i == 0 ? "" : form->confmatchtype == FKCONSTR_MATCH_FULL ? " OR " : " AND ",
						 column_reference("c", form->conrelid, children[i]));

	appendStringInfoString(out, ") AND NOT EXISTS (SELECT ");
	if (has_period)
		appendStringInfo(out, "FROM (SELECT %s AS period ",
						 column_reference("p", form->confrelid, parents[count - 1]));
	appendStringInfo(out, "FROM %s p", table_reference(form->confrelid));
	for (int i = 0; i < count; i++)
	{
		appendStringInfoString(out, i == 0 ? " WHERE " : " AND ");
		append_key_comparison(out, form, parents[i], operators[i], children[i]);
	}

	/* It may take several parents to cover a period. */
	if (has_period)
		appendStringInfo(out, ") p HAVING %s OPERATOR(pg_catalog.<@) pg_catalog.range_agg(p.period)",
						 column_reference("c", form->conrelid, children[count - 1]));
	appendStringInfoChar(out, ')');
	return out->data;
}

/* A query for a written row that conflicts with another under an index. */
static char *
duplicates_query(HeapTuple tuple)
{
	Form_pg_constraint form = constraint_form(tuple);
	HeapTuple	index_tuple = copy_row(INDEXRELID, form->conindid);
	Form_pg_index index = (Form_pg_index) GETSTRUCT(index_tuple);
	ArrayType  *exclusions = constraint_array(tuple, Anum_pg_constraint_conexclop);
	StringInfo	out = makeStringInfo();
	bool		isnull;
	Datum		predicate = SysCacheGetAttr(INDEXRELID, index_tuple, Anum_pg_index_indpred, &isnull);

	appendStringInfoString(out, "WITH k AS NOT MATERIALIZED (SELECT ctid AS id, xmin AS writer");
	for (int i = 1; i <= index->indnkeyatts; i++)
	{
		Datum		column = DirectFunctionCall3(pg_get_indexdef_ext, ObjectIdGetDatum(form->conindid),
												 Int32GetDatum(i), BoolGetDatum(false));

		appendStringInfo(out, ", %s AS k%d", TextDatumGetCString(column), i);
	}
	appendStringInfo(out, " FROM %s", table_reference(form->conrelid));
	if (!isnull)
		appendStringInfo(out, " WHERE %s",
						 TextDatumGetCString(DirectFunctionCall2(pg_get_expr, predicate,
																 ObjectIdGetDatum(form->conrelid))));

	appendStringInfoString(out, ") SELECT FROM k a, k b WHERE age(a.writer) <= 0 AND a.id <> b.id");
	for (int i = 1; i <= index->indnkeyatts; i++)
	{
		AttrNumber	attnum = index->indkey.values[i - 1];
		Oid			type = attnum > 0 ? get_atttype(form->conrelid, attnum) :
		get_opclass_input_type(get_index_column_opclass(form->conindid, i));
		Oid			operator = exclusions != NULL ? ((Oid *) ARR_DATA_PTR(exclusions))[i - 1] :
		lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;

		appendStringInfoString(out, " AND (");
		append_operator(out, psprintf("a.k%d", i), type, operator, psprintf("b.k%d", i), type);
		if (index_nulls_not_distinct(index))
			appendStringInfo(out, " OR (a.k%d IS NULL AND b.k%d IS NULL)", i, i);
		appendStringInfoChar(out, ')');
	}
	return out->data;
}

/*
 * SQL that must run before any row is written, or NULL.  Rows that a NOT VALID
 * foreign key never held for are noted, so as not to blame the undo for them.
 */
char *
undo_constraint_preparation(Oid constraint, ConstraintSide side)
{
	HeapTuple	tuple = copy_row(CONSTROID, undo_constraint_whole(constraint, side));

	if (side != SIDE_REFERENCED || constraint_form(tuple)->convalidated)
		return NULL;
	return psprintf("SELECT set_config('" ORPHANS_SETTING "', ARRAY(SELECT " ORPHAN_ID " %s)::text, true) <> '' AS noted;",
					constraint_form(tuple)->oid, orphans_clause(tuple, false));
}

/* The check for one side of a constraint that undo_constraint_whole() gave. */
ConstraintCheck *
undo_constraint_check(Oid constraint, ConstraintSide side)
{
	HeapTuple	tuple = copy_row(CONSTROID, constraint);
	Form_pg_constraint form = constraint_form(tuple);
	ConstraintCheck *check = palloc0(sizeof(ConstraintCheck));
	const char *table = table_name(form->conrelid);

	check->name = psprintf("%s \"%s\" of table %s",
						   side == SIDE_UNIQUE ? "constraint" : "foreign key constraint",
						   NameStr(form->conname), table);
	if (side == SIDE_UNIQUE)
	{
		check->query = duplicates_query(tuple);
		check->sqlstate = form->contype == CONSTRAINT_EXCLUSION ?
			ERRCODE_EXCLUSION_VIOLATION : ERRCODE_UNIQUE_VIOLATION;
		check->detail = "A restored row conflicts with one that is there now.";
		return check;
	}

	if (side == SIDE_REFERENCING || form->convalidated)
		check->query = psprintf("SELECT %s", orphans_clause(tuple, side == SIDE_REFERENCING));
	else
		check->query = psprintf("SELECT " ORPHAN_ID " %s EXCEPT SELECT pg_catalog.unnest(current_setting('" ORPHANS_SETTING "')::text[])",
								orphans_clause(tuple, false), constraint);
	check->sqlstate = ERRCODE_FOREIGN_KEY_VIOLATION;
	check->detail = psprintf("A row would be left with no matching row in table %s.",
							 table_name(form->confrelid));
	return check;
}

/*
 * Make the settings fit for running this file's SQL, until AtEOXact_GUC() is
 * given the level that is returned.
 */
int
push_checking_settings(void)
{
	int			level = NewGUCNestLevel();
	const char *path = namespace_search_path;

	(void) set_config_option("search_path",
							 path[strspn(path, " \t\n\r\f")] == '\0' ? path : psprintf("pg_catalog, %s", path),
							 PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	(void) set_config_option("row_security", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return level;
}
