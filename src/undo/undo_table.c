/*
 * undo_table.c
 *	  Mapping the changes of the past to their tables as they are today.
 *
 * Tables are found by OID and columns by number, since a name from the past may
 * be gone or may have passed to something else.  Where that has happened, the
 * user probably thinks of the new holder of the name, and is told.
 *
 * Values arrive in their stored form.  One is used only if today's column has
 * the same type with the same meaning and no tighter limit, or a type that
 * holds every value of the old one.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "undo/undo_ignore.h"
#include "undo/undo_table.h"

#define OLD_VALUES_HINT "slotctl.changes() shows the old values."

static const struct
{
	Oid			from;
	Oid			to;
	PGFunction	function;
}			widenings[] =

{
	{INT2OID, INT4OID, i2toi4},
	{INT2OID, INT8OID, int28},
	{INT4OID, INT8OID, int48},
	{INT2OID, NUMERICOID, int2_numeric},
	{INT4OID, NUMERICOID, int4_numeric},
	{INT8OID, NUMERICOID, int8_numeric},
	{FLOAT4OID, FLOAT8OID, ftod}
};

/* Would the column take the value as it is, unrounded, and for what it meant? */
static bool
still_fits(const PackedColumn *then, const Column *column)
{
	Oid			type = column->type.oid;
	TypeFingerprint fingerprint = column->fingerprint;

	if (fingerprint.newest_label != then->fingerprint.newest_label)
		fingerprint = type_fingerprint(type, then->fingerprint.newest_label);
	if (fingerprint.hash != then->fingerprint.hash)
		return false;

	if (then->type != type)
		return column->typmod < 0 && IsBinaryCoercible(then->type, type);
	if (column->typmod < 0 || column->typmod == then->typmod)
		return true;

	/* A longer limit will do.  A numeric's scale is in the low half. */
	return then->typmod >= 0 && column->typmod > then->typmod &&
		(type == VARCHAROID || type == VARBITOID ||
		 (type == NUMERICOID && (uint16) column->typmod == (uint16) then->typmod));
}

static PGFunction
find_widening(const PackedColumn *then, const Column *column)
{
	for (int i = 0; i < lengthof(widenings) && column->typmod < 0; i++)
	{
		if (widenings[i].from == then->type && widenings[i].to == column->type.oid)
			return widenings[i].function;
	}
	return NULL;
}

/* Does a step of this kind have one of the flags for the column? */
static inline bool
uses(const UndoShape *shape, DmlKind kind, int i, uint8 flags)
{
	return shape->used[kind] != NULL && (shape->used[kind][i] & flags) != 0;
}

static bool
is_restored(const UndoShape *shape, int i)
{
	return uses(shape, DML_INSERT, i, PACKED_HAS_TO) ||
		(uses(shape, DML_UPDATE, i, PACKED_HAS_TO) && !shape->table->ignored[i]);
}

static void
refuse_table(const Undo *undo, const char *table, const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot %s changes to table %s", undo->verb, table),
			errdetail_internal("%s", detail),
			errhint(OLD_VALUES_HINT));
}

/* Give a warning unless it is among those already given, and add it to them. */
static void
warn_once(List **given, char *message, const char *detail)
{
	if (list_member(*given, makeString(message)))
		return;
	*given = lappend(*given, makeString(message));
	ereport(WARNING,
			errcode(ERRCODE_WARNING),
			errmsg_internal("%s", message),
			errdetail_internal("%s", detail));
}

/* Refuse or warn if a column that gets values is no longer what its name suggests. */
static void
check_column_name(const Undo *undo, const UndoShape *shape, int i, List **warnings)
{
	const TableDesc *desc = shape->table->desc;
	const Column *column = &desc->columns[i];
	const char *old_name = quote_identifier(NameStr(shape->packed->columns[i].name));
	AttrNumber	namesake = get_attnum(desc->relid, NameStr(shape->packed->columns[i].name));

	if (column->is_dropped && namesake != InvalidAttrNumber)
		refuse_table(undo, desc->sql_name,
					 psprintf("Column %s has been dropped since, and another column has its name.", old_name));
	else if (column->is_dropped)
		warn_once(warnings, psprintf("column %s of table %s is left out", old_name, desc->sql_name),
				  "It has been dropped since.");
	else if (namesake != InvalidAttrNumber && namesake != i + 1)
		warn_once(warnings,
				  psprintf("values of column %s of table %s are written to column %s",
						   old_name, desc->sql_name, column->sql_name),
				  "The column has been renamed since, and another column has its old name.");
}

static bool
name_has_passed_on(const NameData *schema, const NameData *name, Oid relid)
{
	Oid			holder = get_relname_relid(NameStr(*name), get_namespace_oid(NameStr(*schema), true));

	return OidIsValid(holder) && holder != relid;
}

/* Warn if the rows will not appear in the table that has the name of the time. */
static void
check_table_name(const PackedShape *then, const TableDesc *desc, List **warnings)
{
	const char *old_name = quote_qualified_identifier(NameStr(then->schema), NameStr(then->name));
	const char *root_name = quote_qualified_identifier(NameStr(then->root_schema), NameStr(then->root_name));

	if (name_has_passed_on(&then->schema, &then->name, then->relid))
		warn_once(warnings, psprintf("rows of table %s are written to table %s", old_name, desc->sql_name),
				  "The table has been renamed since, and another table has its old name.");
	if (!OidIsValid(then->root))
		return;

	if (!get_rel_relispartition(then->relid) ||
		!list_member_oid(get_partition_ancestors(then->relid), then->root) ||
		name_has_passed_on(&then->root_schema, &then->root_name, then->root))
		warn_once(warnings, psprintf("rows of table %s are written to table %s", root_name, desc->sql_name),
				  "That is no longer a partition of the table with this name.");
}

/* Decide whether and how the values of a shape get into today's columns. */
static void
map_shape(UndoShape *shape)
{
	const PackedShape *then = shape->packed;
	const TableDesc *desc = shape->table->desc;

	if (then->ncolumns > desc->ncolumns)
		elog(ERROR, "table %s has no column %d", desc->sql_name, then->ncolumns);

	shape->conversions = palloc0(then->ncolumns * sizeof(PGFunction));
	shape->fits = palloc0(then->ncolumns * sizeof(bool));
	shape->has_same_key = OidIsValid(desc->key_index);
	for (int i = 0; i < desc->ncolumns; i++)
	{
		const Column *column = &desc->columns[i];

		shape->has_same_key &= undo_is_key_column(column) == (i < then->ncolumns && then->columns[i].in_key);
		if (i >= then->ncolumns || column->is_dropped)
			continue;
		shape->conversions[i] = find_widening(&then->columns[i], column);
		shape->fits[i] = shape->conversions[i] != NULL || still_fits(&then->columns[i], column);
	}
}

/* Refuse or warn of what has happened to a table since it had this shape. */
static void
check_shape(const Undo *undo, const UndoShape *shape, List **warnings)
{
	const PackedShape *then = shape->packed;
	UndoTable  *table = shape->table;
	const TableDesc *desc = table->desc;

	check_table_name(then, desc, warnings);
	for (int i = 0; i < then->ncolumns; i++)
	{
		const Column *column = &desc->columns[i];
		bool		restored = is_restored(shape, i);
		bool		compared = uses(shape, DML_DELETE, i, PACKED_HAS_FROM) ||
		uses(shape, DML_UPDATE, i, shape->has_same_key ? PACKED_HAS_TO : PACKED_HAS_FROM);
		bool		identifies = then->columns[i].in_key && (shape->used[DML_UPDATE] || shape->used[DML_DELETE]);

		if (restored)
			check_column_name(undo, shape, i, warnings);
		if (column->is_dropped)
		{
			if (identifies && !OidIsValid(desc->key_index))
				refuse_table(undo, desc->sql_name, "A column that tells its rows apart has been dropped since.");
			continue;
		}
		if (!shape->fits[i] && (restored || identifies || (compared && !table->ignored[i])))
			refuse_table(undo, desc->sql_name,
						 psprintf("The type of column %s has been changed since.", column->sql_name));

		if (compared || identifies)
			table->compared = bms_add_member(table->compared, i + 1);
		if (uses(shape, DML_UPDATE, i, PACKED_HAS_TO) && !table->ignored[i])
			table->updated = bms_add_member(table->updated, i + 1);
	}

	for (int i = then->ncolumns; i < desc->ncolumns; i++)
	{
		const Column *column = &desc->columns[i];

		if (!column_is_insertable(column))
			continue;
		if (shape->used[DML_DELETE] != NULL)
			table->compared = bms_add_member(table->compared, i + 1);
		if (shape->used[DML_INSERT] != NULL)
			warn_once(warnings,
					  psprintf("column %s of table %s was added after some of the changes", column->sql_name, desc->sql_name),
					  undo_takes_default(shape, i) ? "Rows that are inserted again get its default." :
					  "Rows that are inserted again get the value that existing rows got when it was added.");
	}
}

/* Can a row move between this table and a partition whose changes are not in WAL? */
static bool
has_unlogged_sibling(Relation relation)
{
	List	   *ancestors;
	ListCell   *cell;

	ancestors = relation->rd_rel->relispartition ?
		get_partition_ancestors(RelationGetRelid(relation)) : NIL;
	if (ancestors == NIL)
		return false;

	foreach(cell, find_all_inheritors(llast_oid(ancestors), NoLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE ||
			(get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION &&
			 get_rel_persistence(lfirst_oid(cell)) == RELPERSISTENCE_UNLOGGED))
			return true;
	}
	return false;
}

/* Warn of what may make the result wrong, but as often does not. */
static void
warn_of_doubts(const UndoTable *table, Relation relation)
{
	const TableDesc *desc = table->desc;

	if (desc->file_number != table->file_number)
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("table %s has been rewritten or truncated since the range", desc->sql_name),
				errdetail("Old values are restored as they were, without any conversion made since."));

	if ((table->inserts || table->deletes) && has_unlogged_sibling(relation))
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("partition %s belongs to a table with unlogged or foreign partitions",
					   desc->sql_name),
				errdetail("A row that an update moved to one of those ends up in both partitions, and one that it moved from there in neither."));
}

/* Lock a table in AccessShareLock mode.  False if it is gone, or has been turned into a view. */
bool
undo_table_lock(const UndoTable *table)
{
	char		kind;

	LockRelationOid(table->relid, AccessShareLock);
	kind = get_rel_relkind(table->relid);
	return kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE;
}

static void
describe_table(const Undo *undo, UndoTable *table)
{
	Relation	relation;
	int			ncolumns;

	if (!undo_table_lock(table))
		refuse_table(undo, table->name, "The table has been dropped since.");
	relation = table_open(table->relid, NoLock);
	table->desc = table_desc_build(relation);
	warn_of_doubts(table, relation);
	table_close(relation, NoLock);

	ncolumns = table->desc->ncolumns;
	table->ignored = palloc0(ncolumns * sizeof(bool));
	table->step = palloc0(sizeof(UndoStep));
	table->step->table = table;
	table->step->compared = palloc0(ncolumns * sizeof(bool));
	table->step->assigned = palloc0(ncolumns * sizeof(bool));
	row_image_create(&table->step->from, ncolumns);
	row_image_create(&table->step->to, ncolumns);

	for (int i = 0; i < ncolumns && !undo->request.is_redo; i++)
	{
		if (table->desc->columns[i].type.oid != OIDOID)
			continue;
		if (table->may_be_large_object == NULL)
			table->may_be_large_object = palloc0(ncolumns * sizeof(bool));
		table->may_be_large_object[i] = true;
	}
}

/*
 * Lock and describe the tables that the undo writes to, and list them in
 * undo->tables.  Raises an error if one has changed too much.
 */
void
undo_tables_describe(Undo *undo)
{
	int			level = push_writing_settings();
	List	   *warnings = NIL;
	ListCell   *cell;
	ListCell   *shape_cell;

	foreach(cell, undo->seen_tables)
	{
		if (!undo_writes_table(lfirst(cell)))
			continue;
		describe_table(undo, lfirst(cell));
		undo->tables = lappend(undo->tables, lfirst(cell));
	}
	AtEOXact_GUC(true, level);

	undo_ignore_columns(undo->tables, undo->request.ignore_columns);
	foreach(cell, undo->tables)
	{
		foreach(shape_cell, ((UndoTable *) lfirst(cell))->shapes)
		{
			UndoShape  *shape = lfirst(shape_cell);

			map_shape(shape);
			if (shape->used[DML_INSERT] || shape->used[DML_UPDATE] || shape->used[DML_DELETE])
				check_shape(undo, shape, &warnings);
		}
	}
}

/* Read one value of a PackedChange into an image, and advance *next past it. */
static inline void
unpack_value(RowImage *image, const UndoShape *shape, int i, bool isnull, const char **next)
{
	const PackedColumn *column = &shape->packed->columns[i];

	image->known[i] = shape->fits[i];
	image->isnull[i] = isnull;
	if (isnull)
		return;

	if (column->by_value)
	{
		memcpy(&image->values[i], *next, sizeof(Datum));
		*next += sizeof(Datum);
	}
	else
	{
		/* Padding is zero, which no short header is. */
		if (column->length != -1 || !VARATT_IS_SHORT(*next))
			*next = (const char *) MAXALIGN(*next);
		image->values[i] = PointerGetDatum(*next);
		*next += column->length == -1 ? VARSIZE_ANY(*next) : column->length;
	}
	if (shape->conversions[i] != NULL)
		image->values[i] = DirectFunctionCall1(shape->conversions[i], image->values[i]);
}

static void
unpack_values(UndoStep *step)
{
	const UndoShape *shape = step->shape;
	const uint8 *flags = step->change->columns;
	const char *next = (const char *) flags + shape->packed->ncolumns;

	for (int i = 0; i < shape->packed->ncolumns; i++)
	{
		step->from.known[i] = step->to.known[i] = false;
		if (flags[i] & PACKED_HAS_FROM)
			unpack_value(&step->from, shape, i, flags[i] & PACKED_FROM_NULL, &next);
		if (flags[i] & PACKED_HAS_TO)
			unpack_value(&step->to, shape, i, flags[i] & PACKED_TO_NULL, &next);
		else if (flags[i] & PACKED_UNCHANGED)
		{
			step->to.values[i] = step->from.values[i];
			step->to.isnull[i] = step->from.isnull[i];
			step->to.known[i] = step->from.known[i];
		}
	}

	/*
	 * In a column that was added since, a row has what all existing rows got.
	 * One that has been given another value must not be deleted.
	 */
	for (int i = shape->packed->ncolumns; i < step->table->desc->ncolumns; i++)
	{
		const Column *column = &step->table->desc->columns[i];

		step->from.values[i] = step->to.values[i] = column->missing.value;
		step->from.isnull[i] = step->to.isnull[i] = column->missing.isnull;
		step->from.known[i] = step->kind == DML_DELETE && column_is_insertable(column);
		step->to.known[i] = column_is_insertable(column) && !undo_takes_default(shape, i);
	}
}

/* Decide which columns the step compares and writes, and how it finds its row. */
static void
choose_columns(UndoStep *step)
{
	const UndoTable *table = step->table;
	const PackedShape *then = step->shape->packed;
	const PackedChange *change = step->change;
	bool		had_key = (change->flags & PACKED_BY_KEY) != 0;
	bool		ignores = step->kind == DML_UPDATE || (change->flags & PACKED_MOVE_IN);

	step->by_key = OidIsValid(table->desc->key_index);
	step->matches_all = !had_key;
	for (int i = 0; i < table->desc->ncolumns; i++)
	{
		const Column *column = &table->desc->columns[i];
		bool		changes = step->kind != DML_UPDATE ||
		(i < then->ncolumns && (change->columns[i] & PACKED_HAS_TO));
		bool		ignored = ignores && table->ignored[i];
		bool		was_key = i < then->ncolumns && then->columns[i].in_key;

		if (undo_is_key_column(column) && (!step->from.known[i] || step->from.isnull[i]))
			step->by_key = false;

		step->assigned[i] = step->kind != DML_DELETE && changes && !ignored &&
			step->to.known[i] && column_is_insertable(column);
		step->compared[i] = step->from.known[i] && !ignored &&
			(was_key ? changes || !step->shape->has_same_key : (changes || !had_key) && !column->is_generated);
		if (i < then->ncolumns && column_is_insertable(column) && !step->compared[i])
			step->matches_all = false;
	}
}

/*
 * Turn a change into a step for today's table.  The step is overwritten by the
 * next one for the same table, and its values point into the change.
 */
UndoStep *
undo_table_step(UndoShape *shape, const PackedChange *change)
{
	UndoStep   *step = shape->table->step;

	step->shape = shape;
	step->change = change;
	step->kind = change->dml_kind;
	step->address = (RowAddress)
	{
		TransactionIdIsValid(change->xmin) ? shape->packed->file_number : InvalidOid,
			change->xmin, change->tid
	};
	unpack_values(step);
	choose_columns(step);
	return step;
}
