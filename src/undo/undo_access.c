/*
 * undo_access.c
 *	  Finding an undo's rows in today's tables.
 *
 * Rows are read under the active snapshot and are not locked.  A caller that
 * goes on to write them must have locked out all other writers of the table.
 *
 * Most rows are still where their change left them, and are fetched from there.
 * The others are found through an index, or else by a scan.  The order of
 * preference is the same as in the SQL of deparse_dml.c.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "undo/undo_access.h"

/* What a search has seen. */
typedef struct Candidates
{
	const UndoStep *step;
	bool		by_index_key;	/* does each row that it sees have the key? */
	int			nwith_key;
	int			nmatching;
	ItemPointerData best;		/* a matching row, or else one with the key */
} Candidates;

/* Loading the predicate would run the functions in it that have constant arguments. */
static bool
is_partial(Relation index)
{
	return !heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL);
}

static List *
open_indexes(Relation relation, Oid key_index)
{
	List	   *indexes = NIL;
	ListCell   *cell;

	foreach(cell, RelationGetIndexList(relation))
	{
		Relation	index = index_open(lfirst_oid(cell), AccessShareLock);

		if (lfirst_oid(cell) == key_index)
			indexes = lcons(index, indexes);
		else if (index->rd_index->indisvalid && !index->rd_index->indcheckxmin &&
				 index->rd_rel->relam == BTREE_AM_OID && !is_partial(index))
			indexes = lappend(indexes, index);
		else
			index_close(index, NoLock);
	}
	return indexes;
}

/* Open the tables that the undo writes to, which must exist. */
void
undo_access_open(const Undo *undo)
{
	MemoryContext caller = MemoryContextSwitchTo(undo->context);
	ListCell   *cell;

	foreach(cell, undo->seen_tables)
	{
		UndoTable  *table = lfirst(cell);
		TableAccess *access;

		if (!undo_writes_table(table))
			continue;
		table->access = access = palloc0(sizeof(TableAccess));
		access->relation = table_open(table->relid, AccessShareLock);
		access->nblocks = RelationGetNumberOfBlocks(access->relation);
		access->first_command = GetCurrentCommandId(false);
		access->found = table_slot_create(access->relation, NULL);
		if (table->desc != NULL)
			access->indexes = open_indexes(access->relation, table->desc->key_index);
	}
	MemoryContextSwitchTo(caller);
}

/* Close the tables, keeping their locks. */
void
undo_access_close(const Undo *undo)
{
	ListCell   *cell;
	ListCell   *index;

	foreach(cell, undo->seen_tables)
	{
		UndoTable  *table = lfirst(cell);

		if (table->access == NULL)
			continue;
		ExecDropSingleTupleTableSlot(table->access->found);
		foreach(index, table->access->indexes)
			index_close(lfirst(index), NoLock);
		table_close(table->access->relation, NoLock);
		table->access = NULL;
	}
}

static bool
fetch_row(const UndoTable *table, ItemPointerData tid)
{
	return table_tuple_fetch_row_version(table->access->relation, &tid, GetActiveSnapshot(),
										 table->access->found);
}

static TransactionId
found_xmin(const UndoTable *table)
{
	bool		isnull;

	return DatumGetTransactionId(slot_getsysattr(table->access->found, MinTransactionIdAttributeNumber,
												 &isnull));
}

/* Has this undo written the found row? */
static bool
found_is_own(const UndoTable *table)
{
	HeapTupleHeader header;

	if (!TransactionIdIsCurrentTransactionId(found_xmin(table)))
		return false;
	header = ExecFetchSlotHeapTuple(table->access->found, false, NULL)->t_data;
	return !HeapTupleHeaderXminFrozen(header) && HeapTupleHeaderGetCmin(header) >= table->access->first_command;
}

static bool
fetch_address(const UndoTable *table, const RowAddress *address)
{
	return address->file_number == table->access->relation->rd_rel->relfilenode &&
		ItemPointerGetBlockNumber(&address->tid) < table->access->nblocks &&
		fetch_row(table, address->tid) && found_xmin(table) == address->xmin;
}

/* Is this row version still the current one? */
bool
undo_access_is_at(const UndoTable *table, const RowAddress *address)
{
	bool		result = fetch_address(table, address);

	undo_access_release(table);
	return result;
}

static bool
texts_equal(Column *column, Datum a, Datum b)
{
	ValueText	left = value_text(&column->type, a);
	ValueText	right = value_text(&column->type, b);

	return left.length == right.length && memcmp(left.data, right.data, left.length) == 0;
}

/* Are these the very same value, and not only equal by the type's operator? */
bool
undo_values_equal(Column *column, NullableDatum a, NullableDatum b)
{
	int			level;
	bool		result;

	if (a.isnull || b.isnull)
		return a.isnull && b.isnull;
	if (datum_image_eq(a.value, b.value, column->type.by_value, column->type.length))
		return true;

	/* One value can be stored in several ways, as with a compressed field. */
	if (column->type.by_value || !texts_equal(column, a.value, b.value))
		return false;

	/*
	 * The caller's settings may hide a difference, as in a float's last
	 * digit.
	 */
	level = push_writing_settings();
	result = texts_equal(column, a.value, b.value);
	AtEOXact_GUC(true, level);
	return result;
}

static inline NullableDatum
found_value(const UndoTable *table, int i)
{
	NullableDatum value;

	value.value = slot_getattr(table->access->found, i + 1, &value.isnull);
	return value;
}

static inline bool
column_matches(const UndoStep *step, int i)
{
	return undo_values_equal(&step->table->desc->columns[i], row_image_value(&step->from, i),
							 found_value(step->table, i));
}

/* Does the found row have the step's values in the marked columns? */
static bool
row_matches(const UndoStep *step, const bool *columns)
{
	for (int i = 0; i < step->table->desc->ncolumns; i++)
	{
		if (columns[i] && !column_matches(step, i))
			return false;
	}
	return true;
}

static bool
key_matches(const UndoStep *step)
{
	for (int i = 0; i < step->table->desc->ncolumns; i++)
	{
		if (undo_is_key_column(&step->table->desc->columns[i]) && !column_matches(step, i))
			return false;
	}
	return true;
}

/* Consider the row in the table's slot.  Returns true if the search can stop. */
static bool
consider_row(Candidates *candidates)
{
	const UndoStep *step = candidates->step;
	const UndoTable *table = step->table;

	CHECK_FOR_INTERRUPTS();
	if ((step->search == SEARCH_OWN_ROWS || step->search == SEARCH_UNWRITTEN_ROWS) &&
		found_is_own(table) != (step->search == SEARCH_OWN_ROWS))
		return false;
	if (step->by_key)
	{
		if (!candidates->by_index_key && !key_matches(step))
			return false;
		if (candidates->nwith_key++ == 0)
			candidates->best = table->access->found->tts_tid;
	}
	else if (step->search == SEARCH_OTHER_WRITERS && step->address.file_number == table->desc->file_number &&
			 found_xmin(table) == step->address.xmin)
		return false;

	if (!row_matches(step, step->compared))
		return step->by_key && table->desc->has_key;

	candidates->best = table->access->found->tts_tid;
	candidates->nmatching++;
	if (!step->by_key)
		return step->matches_all || candidates->nmatching > 1;

	/*
	 * Of the rows that share a deferrable key, one with all known values
	 * wins.
	 */
	if (!table->desc->has_key && !row_matches(step, step->from.known))
		return false;
	candidates->nmatching = 1;
	return true;
}

/* Make scan keys for as many leading columns of the index as the step fixes. */
static int
make_scan_keys(const UndoStep *step, Relation index, ScanKey keys)
{
	int			count;

	for (count = 0; count < IndexRelationGetNumberOfKeyAttributes(index); count++)
	{
		int			i = index->rd_index->indkey.values[count] - 1;
		Oid			family = index->rd_opfamily[count];
		Oid			type = index->rd_opcintype[count];
		Oid			operator;

		if (i < 0 || !step->from.known[i] || step->from.isnull[i] ||
			!(step->compared[i] || (step->by_key && undo_is_key_column(&step->table->desc->columns[i]))))
			break;

		operator = index->rd_rel->relam == BTREE_AM_OID ?
			get_opfamily_member(family, type, type, BTEqualStrategyNumber) :
			get_opfamily_member(family, type, type, RTEqualStrategyNumber);
		if (!OidIsValid(operator))
			break;
		ScanKeyEntryInitialize(&keys[count], 0, count + 1, get_op_opfamily_strategy(operator, family),
							   InvalidOid, index->rd_indcollation[count], get_opcode(operator),
							   step->from.values[i]);
	}
	return count;
}

static void
search_table(Candidates *candidates)
{
	const UndoStep *step = candidates->step;
	TableAccess *access = step->table->access;
	ScanKeyData keys[INDEX_MAX_KEYS];
	TableScanDesc scan;
	MemoryContext context;
	MemoryContext caller;
	bool		done = false;
	ListCell   *cell;

	foreach(cell, access->indexes)
	{
		Relation	index = lfirst(cell);
		int			nkeys = make_scan_keys(step, index, keys);
		IndexScanDesc index_scan;

		if (nkeys == 0)
			continue;
		candidates->by_index_key = RelationGetRelid(index) == step->table->desc->key_index &&
			index->rd_rel->relam == BTREE_AM_OID;
		index_scan = index_beginscan(access->relation, index, GetActiveSnapshot(), NULL, nkeys, 0);
		index_rescan(index_scan, keys, nkeys, NULL, 0);
		while (!done && index_getnext_slot(index_scan, ForwardScanDirection, access->found))
			done = consider_row(candidates);
		index_endscan(index_scan);
		return;
	}

	context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl undo scan", ALLOCSET_DEFAULT_SIZES);
	scan = table_beginscan(access->relation, GetActiveSnapshot(), 0, NULL);
	while (!done && table_scan_getnextslot(scan, ForwardScanDirection, access->found))
	{
		caller = MemoryContextSwitchTo(context);
		done = consider_row(candidates);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	}
	ExecClearTuple(access->found);
	table_endscan(scan);
	MemoryContextDelete(context);
}

static UndoConflict *
make_conflict(const UndoStep *step, ConflictKind kind)
{
	UndoConflict *conflict = palloc(sizeof(UndoConflict));

	*conflict = (UndoConflict) {.kind = kind, .step = step, .column = -1};
	return conflict;
}

static NullableDatum
copy_found_value(const UndoTable *table, int i)
{
	const ValueType *type = &table->desc->columns[i].type;
	NullableDatum value = found_value(table, i);

	if (!value.isnull)
		value.value = datumCopy(value.value, type->by_value, type->length);
	return value;
}

/*
 * Find the row that a step expects, and return the UndoConflicts with it.  If
 * there are none, or they are of kind ROW_CHANGED, the row is in the table's
 * slot until undo_access_release().
 */
List *
undo_access_find(const UndoStep *step)
{
	const UndoTable *table = step->table;
	Candidates	candidates = {.step = step};
	List	   *conflicts = NIL;

	if (!fetch_address(table, &step->address) &&
		!(ItemPointerIsValid(&step->own_tid) && step->search != SEARCH_NOWHERE &&
		  fetch_row(table, step->own_tid) && (step->by_key || row_matches(step, step->compared))))
	{
		if (step->search != SEARCH_NOWHERE)
			search_table(&candidates);
		if (candidates.nmatching > 1)
			return list_make1(make_conflict(step, ROW_AMBIGUOUS));
		if (!ItemPointerIsValid(&candidates.best) || !fetch_row(table, candidates.best))
			return list_make1(make_conflict(step, ROW_GONE));
	}

	for (int i = 0; i < table->desc->ncolumns; i++)
	{
		UndoConflict *conflict;

		if (!step->compared[i] || column_matches(step, i))
			continue;
		conflict = make_conflict(step, ROW_CHANGED);
		conflict->column = i;
		conflict->found = copy_found_value(table, i);
		conflicts = lappend(conflicts, conflict);
	}
	return conflicts;
}

/* Add to the conflicts found in the table those of step->conflicts that tell more. */
List *
undo_access_merge(List *found, const UndoStep *step)
{
	Bitmapset  *columns = NULL;
	bool		is_gone = false;
	ListCell   *cell;

	foreach(cell, found)
	{
		const UndoConflict *conflict = lfirst(cell);

		if (conflict->column >= 0)
			columns = bms_add_member(columns, conflict->column);
		is_gone |= conflict->kind == ROW_GONE && step->by_key;
	}

	foreach(cell, step->conflicts)
	{
		UndoConflict *conflict = lfirst(cell);

		/* What another row holds is of no interest. */
		if (conflict->kind == ROW_REPLACED && !is_gone)
			return list_make1(conflict);
		if (conflict->column >= 0 && !step->by_key && found != NIL &&
			((UndoConflict *) linitial(found))->kind == ROW_GONE)
			found = list_delete_first(found);
		if (conflict->kind == ROW_IN_THE_WAY ||
			(!is_gone && (conflict->column < 0 || !bms_is_member(conflict->column, columns))))
			found = lappend(found, conflict);
	}
	return found;
}

/* A copy of the row that undo_access_find() has just found. */
const RowImage *
undo_access_copy_row(const UndoTable *table)
{
	RowImage   *image = palloc(sizeof(RowImage));

	row_image_create(image, table->desc->ncolumns);
	for (int i = 0; i < table->desc->ncolumns; i++)
	{
		NullableDatum value;

		if (table->desc->columns[i].is_dropped || table->desc->columns[i].is_virtual)
			continue;
		value = copy_found_value(table, i);
		image->values[i] = value.value;
		image->isnull[i] = value.isnull;
		image->known[i] = true;
	}
	return image;
}

/* All UndoConflicts of a step of PASS_CHECK with the tables as they are. */
List *
undo_access_check(const UndoStep *step)
{
	List	   *conflicts = step->present != NULL ? undo_access_find(step->present) : NIL;
	UndoConflict *first = conflicts != NIL ? linitial(conflicts) : NULL;

	/* The row's first step has reported that. */
	if (first != NULL && first->column < 0 && step->present->is_remainder)
		conflicts = NIL;

	conflicts = undo_access_merge(conflicts, step);
	if (first == NULL || first->column >= 0)
	{
		first = conflicts != NIL ? linitial(conflicts) : NULL;
		if (first != NULL && first->kind == ROW_REPLACED && step->present != NULL)
			first->found_row = undo_access_copy_row(step->table);
	}

	if (step->absent != NULL && undo_access_find(step->absent) == NIL)
	{
		UndoConflict *conflict = make_conflict(step, ROW_IN_THE_WAY);

		conflict->found_row = undo_access_copy_row(step->table);
		conflicts = lappend(conflicts, conflict);
	}
	undo_access_release(step->table);
	return conflicts;
}
