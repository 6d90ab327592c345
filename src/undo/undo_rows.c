/*
 * undo_rows.c
 *	  Following each row through the steps of an undo.
 *
 * A row is known by a hash of its key or, if it has none, of its address.  As
 * the steps go by, a RowState under that hash says what the undo has made of
 * the row so far, and what the changes that stay did to it afterwards.  That
 * gives three things without looking at any table:
 *
 * - a row ID that all steps of a row share, so they can be skipped together;
 * - the conflicts that only WAL shows, such as a value that was changed and
 *   changed back, or a key that passed to another row;
 * - what the table must hold before the first step for all steps to work.
 *
 * Within a transaction, rows can share a deferrable key.  There a state is put
 * under the address of the row's previous version, and returns to its key when
 * the steps leave that transaction.
 *
 * A state is kept only while an older change with its hash may be to come, so
 * rows that were changed once take no memory.
 *
 * Nothing here makes a step write a row: each step still finds and compares its
 * own.  If two rows are confused or one is lost track of, the result is a
 * conflict or a skipped row, never a wrong value.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "base/hash_table.h"
#include "undo/undo_access.h"
#include "undo/undo_rows.h"

typedef enum Presence
{
	NOT_STEPPED,				/* only changes that stay have had the hash */
	UPDATED,					/* a row of the table, after some steps */
	INSERTED,					/* a row that a step inserted */
	VACATED						/* a step deleted the row or changed its key */
} Presence;

/* A value that a change which stays left in a column. */
typedef struct LaterValue
{
	int			column;
	TransactionId xid;
	NullableDatum value;
} LaterValue;

typedef struct RowState
{
	uint64		hash;			/* hash key */
	uint64		row_id;
	uint8		presence;
	ItemPointerData tid;		/* where flashback put it, if it has no key */
	TransactionId taken_by;		/* a staying change gave the key to a row */
	Bitmapset  *written;		/* columns that steps have set, from zero */
	RowImage   *key_in_table;	/* if steps have changed the key */
	List	   *later;			/* at most two LaterValues for each column */
} RowState;

/* The state of a row whose key may not be its alone. */
typedef struct VersionState
{
	uint64		version;		/* hash key; see version_id() */
	const TableDesc *table;
	RowState	state;
} VersionState;

/* A row that needs a key which another gives up is skipped with that one. */
typedef struct RowLink
{
	uint64		row_id;			/* hash key */
	uint64		parent;
} RowLink;

typedef struct UndoRows
{
	MemoryContext context;		/* reset for each pass */
	HTAB	   *states;
	HTAB	   *versions;		/* VersionStates, or NULL if there are none */
	TransactionId versions_xid; /* whose steps left them */
	HTAB	   *links;			/* kept from pass to pass */
	uint64		moving_row;		/* between the halves of a move; else 0 */
} UndoRows;

/* Forget all states.  Row IDs and groups come out the same in every pass. */
void
undo_rows_begin_pass(Undo *undo)
{
	UndoRows   *rows = undo->rows;

	if (rows == NULL)
	{
		rows = undo->rows = MemoryContextAllocZero(undo->context, sizeof(UndoRows));
		rows->context = AllocSetContextCreate(undo->context, "pg_slotctl undo rows", ALLOCSET_DEFAULT_SIZES);
		rows->links = hash_table_create("pg_slotctl undo links", sizeof(uint64), sizeof(RowLink),
										undo->context);
	}
	MemoryContextReset(rows->context);
	rows->states = hash_table_create("pg_slotctl undo rows", sizeof(uint64), sizeof(RowState), rows->context);
	rows->versions = NULL;
	rows->moving_row = 0;
}

/* The ID of the rows that are skipped together with this one.  Final after one PASS_CHECK. */
uint64
undo_rows_group(Undo *undo, uint64 row_id)
{
	HTAB	   *links = undo->rows->links;
	uint64		group = row_id;
	RowLink    *link;

	while ((link = hash_search(links, &group, HASH_FIND, NULL)) != NULL)
		group = link->parent;

	/* Shorten the path for next time. */
	while (row_id != group)
	{
		link = hash_search(links, &row_id, HASH_FIND, NULL);
		row_id = link->parent;
		link->parent = group;
	}
	return group;
}

static void
join_groups(Undo *undo, uint64 row_id, uint64 other_id)
{
	uint64		group = undo_rows_group(undo, row_id);
	uint64		other = undo_rows_group(undo, other_id);

	if (group != other)
		((RowLink *) hash_search(undo->rows->links, &group, HASH_ENTER, NULL))->parent = other;
}

static NullableDatum
copy_value(const Column *column, NullableDatum value)
{
	if (!value.isnull)
		value.value = datumCopy(value.value, column->type.by_value, column->type.length);
	return value;
}

/* Of any two different values, one differs from whatever an older step expects. */
static void
add_later_value(UndoRows *rows, RowState *state, const UndoStep *staying, int i)
{
	Column	   *column = &staying->table->desc->columns[i];
	MemoryContext caller;
	LaterValue *later;
	int			count = 0;
	ListCell   *cell;

	foreach(cell, state->later)
	{
		later = lfirst(cell);
		if (later->column != i)
			continue;
		if (undo_values_equal(column, later->value, row_image_value(&staying->from, i)))
		{
			/* We go backward, so this is nearer to the change that wrote it. */
			later->xid = staying->change->xid;
			return;
		}
		if (++count == 2)
			return;
	}

	caller = MemoryContextSwitchTo(rows->context);
	later = palloc(sizeof(LaterValue));
	later->column = i;
	later->xid = staying->change->xid;
	later->value = copy_value(column, row_image_value(&staying->from, i));
	state->later = lappend(state->later, later);
	MemoryContextSwitchTo(caller);
}

/* Drop the later values of the columns that "columns" marks, or of all if it is NULL. */
static void
forget_later_values(RowState *state, const TableDesc *table, const bool *columns)
{
	ListCell   *cell;

	foreach(cell, state->later)
	{
		LaterValue *later = lfirst(cell);

		if (columns != NULL && !columns[later->column])
			continue;
		if (!later->value.isnull && !table->columns[later->column].type.by_value)
			pfree(DatumGetPointer(later->value.value));
		pfree(later);
		state->later = foreach_delete_current(state->later, cell);
	}
}

static void
free_state(RowState *state, const TableDesc *table)
{
	forget_later_values(state, table, NULL);
	bms_free(state->written);
}

/* Store a state under a hash if "keep" is set, in place of any that is there. */
static RowState *
replace_state(UndoRows *rows, const TableDesc *table, uint64 hash, RowState *state, bool keep)
{
	bool		found;
	RowState   *entry = hash_search(rows->states, &hash, keep ? HASH_ENTER : HASH_REMOVE, &found);

	if (found)
		free_state(entry, table);
	if (!keep)
	{
		free_state(state, table);
		return NULL;
	}
	*entry = *state;
	entry->hash = hash;
	return entry;
}

static bool
may_share_key(const UndoStep *step)
{
	return (step->change->flags & PACKED_BY_KEY) && !step->table->desc->has_key;
}

static uint64
version_id(const UndoStep *step, const ItemPointerData *tid)
{
	return hash_bytes_extended((const unsigned char *) tid, sizeof(ItemPointerData), step->table->relid);
}

/* Store a state under the version that the step restores. */
static RowState *
store_version(UndoRows *rows, const UndoStep *step, const RowState *state)
{
	uint64		version = version_id(step, &step->change->old_tid);
	VersionState *entry;

	if (rows->versions == NULL)
		rows->versions = hash_table_create("pg_slotctl undo versions", sizeof(uint64), sizeof(VersionState),
										   rows->context);
	rows->versions_xid = step->change->xid;
	entry = hash_search(rows->versions, &version, HASH_ENTER, NULL);
	entry->table = step->table->desc;
	entry->state = *state;
	entry->state.hash = step->change->to_hash;
	return &entry->state;
}

/* Between transactions no rows share a key, so put all states under their keys. */
static void
settle_versions(UndoRows *rows)
{
	HASH_SEQ_STATUS scan;
	VersionState *entry;

	if (rows->versions == NULL)
		return;
	hash_seq_init(&scan, rows->versions);
	while ((entry = hash_seq_search(&scan)) != NULL)
		(void) replace_state(rows, entry->table, entry->state.hash, &entry->state, true);
	hash_destroy(rows->versions);
	rows->versions = NULL;
}

/* Remove and return the state of the row that the step expects. */
static RowState
take_state(UndoRows *rows, const UndoStep *step)
{
	RowState   *state;

	if (rows->versions != NULL && step->kind != DML_INSERT)
	{
		uint64		version = version_id(step, &step->change->tid);
		VersionState *entry = hash_search(rows->versions, &version, HASH_REMOVE, NULL);

		if (entry != NULL)
			return entry->state;
	}
	state = hash_search(rows->states, &step->change->from_hash, HASH_REMOVE, NULL);
	return state != NULL ? *state : (RowState) {0};
}

/* Take note of a change that stays, whose new row is in staying->from. */
void
undo_rows_see_staying(Undo *undo, const UndoStep *staying)
{
	const PackedChange *change = staying->change;
	uint64		hash = undo_staying_hash(change);
	bool		found;
	RowState   *state;

	settle_versions(undo->rows);
	state = hash_search(undo->rows->states, &hash, HASH_ENTER, &found);
	if (!found)
		*state = (RowState) {.hash = hash};

	/* Whatever was at this address later is another row. */
	if (!(change->flags & PACKED_BY_KEY))
	{
		forget_later_values(state, staying->table->desc, NULL);
		*state = (RowState) {.hash = hash};
	}
	else if (change->flags & PACKED_TAKES_KEY)
		state->taken_by = change->xid;

	for (int i = 0; i < staying->shape->packed->ncolumns; i++)
	{
		if (staying->from.known[i] && bms_is_member(i + 1, staying->table->compared))
			add_later_value(undo->rows, state, staying, i);
	}
}

static UndoConflict *
add_conflict(UndoStep *step, ConflictKind kind, TransactionId later_xid)
{
	UndoConflict *conflict = palloc(sizeof(UndoConflict));

	*conflict = (UndoConflict) {.kind = kind, .step = step, .column = -1, .later_xid = later_xid};
	step->conflicts = lappend(step->conflicts, conflict);
	return conflict;
}

/* May two rows have the step's key while a transaction runs? */
static bool
has_loose_key(const UndoStep *step)
{
	return !(step->change->flags & PACKED_BY_KEY) || (step->by_key && !step->table->desc->has_key) ||
		!step->shape->has_same_key;
}

/* Add the conflicts with what happened to the step's row afterwards. */
static void
find_later_conflicts(UndoStep *step, const RowState *state)
{
	Bitmapset  *reported = NULL;
	ListCell   *cell;

	if (TransactionIdIsValid(state->taken_by))
		(void) add_conflict(step, ROW_REPLACED, state->taken_by);
	else if (state->presence == VACATED && !has_loose_key(step))
		(void) add_conflict(step, ROW_GONE, InvalidTransactionId);
	if (step->conflicts != NIL)
		return;

	foreach(cell, state->later)
	{
		const LaterValue *later = lfirst(cell);
		Column	   *column = &step->table->desc->columns[later->column];
		UndoConflict *conflict;

		if (!step->compared[later->column] || bms_is_member(later->column, reported) ||
			undo_values_equal(column, later->value, row_image_value(&step->from, later->column)))
			continue;

		conflict = add_conflict(step, ROW_CHANGED_LATER, later->xid);
		conflict->column = later->column;
		conflict->found = copy_value(column, later->value);
		reported = bms_add_member(reported, later->column);
	}
}

static RowImage *
copy_key(const TableDesc *table, const RowImage *image)
{
	RowImage   *copy = palloc(sizeof(RowImage));

	row_image_create(copy, table->ncolumns);
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (!undo_is_key_column(&table->columns[i]))
			continue;
		copy->values[i] = copy_value(&table->columns[i], row_image_value(image, i)).value;
		copy->known[i] = true;
	}
	return copy;
}

/* A step that finds the row with this key and compares nothing. */
static UndoStep *
key_lookup(const UndoStep *step, const RowImage *key)
{
	const TableDesc *table = step->table->desc;
	UndoStep   *lookup = palloc(sizeof(UndoStep));

	*lookup = *step;
	lookup->from = *copy_key(table, key);
	lookup->compared = palloc0(table->ncolumns * sizeof(bool));
	lookup->by_key = true;
	lookup->search = SEARCH_EVERYWHERE;
	lookup->address.file_number = InvalidOid;
	return lookup;
}

/* What must still be compared in the table, if newer steps have had the row. */
static UndoStep *
remaining_check(UndoStep *step, const RowState *state)
{
	UndoStep   *check;
	bool		any = false;

	if (state->presence != UPDATED || !step->by_key || !(step->change->flags & PACKED_BY_KEY))
		return NULL;

	check = key_lookup(step, state->key_in_table != NULL ? state->key_in_table : &step->from);
	check->is_remainder = true;
	for (int i = 0; i < step->table->desc->ncolumns; i++)
	{
		if (!step->compared[i] || bms_is_member(i, state->written))
			continue;
		check->from.values[i] = step->from.values[i];
		check->from.isnull[i] = step->from.isnull[i];
		check->from.known[i] = check->compared[i] = any = true;
	}
	return any ? check : NULL;
}

/* The step gives a row a key: see that no other has it then. */
static void
claim_key(Undo *undo, UndoStep *step)
{
	RowState   *holder = hash_search(undo->rows->states, &step->change->to_hash, HASH_FIND, NULL);
	Presence	presence = holder != NULL ? holder->presence : NOT_STEPPED;
	bool		is_checked = undo->pass == PASS_CHECK && step->shape->has_same_key;
	bool		is_deferrable = !step->table->desc->has_key;

	if (presence == VACATED && step->is_first && step->kind == DML_INSERT)
	{
		/* A row that was deleted and inserted again counts as one. */
		step->row_id = holder->row_id;
		step->is_first = false;
	}
	else if (presence == VACATED && undo->pass == PASS_CHECK)
		join_groups(undo, step->row_id, holder->row_id);

	/* Rows can share a deferrable key until an older step parts them. */
	if (is_checked && presence == NOT_STEPPED && !(is_deferrable && (step->change->flags & PACKED_TO_SEEN)))
		step->absent = key_lookup(step, &step->to);
	else if (is_checked && (presence == UPDATED || presence == INSERTED) && !is_deferrable)
		(void) add_conflict(step, ROW_IN_THE_WAY, InvalidTransactionId);
}

/* Compare no column that newer steps have left other than the change did. */
static void
relax_comparison(UndoStep *step, const RowState *state)
{
	const UndoTable *table = step->table;

	for (int i = 0; i < table->desc->ncolumns; i++)
	{
		if (table->ignored[i] && step->compared[i])
			step->compared[i] = step->matches_all = false;
		if (state->presence == INSERTED && i >= step->shape->packed->ncolumns)
			step->compared[i] = false;
	}
}

/* Record what the step makes of the row that had this state. */
static void
advance_state(UndoRows *rows, UndoStep *step, RowState *state)
{
	const PackedChange *change = step->change;
	const TableDesc *table = step->table->desc;
	bool		by_key = (change->flags & PACKED_BY_KEY) != 0;
	bool		keep = change->to_hash != 0 && (change->flags & PACKED_TO_SEEN);
	MemoryContext caller = MemoryContextSwitchTo(rows->context);
	RowState   *stored;

	if (by_key && change->from_hash != change->to_hash && (change->flags & PACKED_FROM_SEEN))
	{
		RowState	vacated = {.row_id = step->row_id, .presence = VACATED};

		(void) replace_state(rows, table, change->from_hash, &vacated, true);
	}

	state->row_id = step->row_id;
	state->taken_by = InvalidTransactionId;
	if (state->presence != INSERTED)
		state->presence = step->kind == DML_INSERT ? INSERTED : UPDATED;
	forget_later_values(state, table, by_key && step->kind == DML_UPDATE ? step->assigned : NULL);
	if (keep && state->presence == UPDATED && step->by_key)
	{
		for (int i = 0; i < table->ncolumns; i++)
		{
			if (step->assigned[i])
				state->written = bms_add_member(state->written, i);
		}
		if (change->from_hash != change->to_hash && state->key_in_table == NULL)
			state->key_in_table = copy_key(table, &step->from);
	}

	if (keep && may_share_key(step) && ItemPointerIsValid(&change->old_tid))
		stored = store_version(rows, step, state);
	else
		stored = replace_state(rows, table, change->to_hash, state, keep);
	if (stored != NULL && !step->table->desc->has_key)
		step->new_tid = &stored->tid;
	MemoryContextSwitchTo(caller);
}

/* Does anything depend on knowing which steps have the same row? */
static bool
follows_rows(const Undo *undo, const UndoStep *step)
{
	const UndoTable *table = step->table;

	return undo->pass == PASS_CHECK || undo->request.on_conflict != CONFLICT_ERROR || undo->has_stayers ||
		table->has_ignored || !table->desc->has_key || step->shape->packed->ncolumns < table->desc->ncolumns;
}

/* Where to look for the step's row, if it may be looked for anywhere. */
static RowSearch
choose_search(const Undo *undo, const UndoStep *step, Presence presence)
{
	bool		is_own = presence == UPDATED || presence == INSERTED;

	if (!step->by_key || step->table->desc->has_key)
		return is_own ? SEARCH_OWN_ROWS_FIRST : SEARCH_EVERYWHERE;

	/* A redo has no addresses by which to follow rows that share a key. */
	if (undo->request.is_redo)
		return SEARCH_EVERYWHERE;
	return is_own ? SEARCH_OWN_ROWS : SEARCH_UNWRITTEN_ROWS;
}

/* Fill in the fields of a step that depend on the steps before it. */
void
undo_rows_link(Undo *undo, UndoStep *step)
{
	UndoRows   *rows = undo->rows;
	const PackedChange *change = step->change;
	RowState	state;

	step->is_first = true;
	step->conflicts = NIL;
	step->present = step->absent = NULL;
	step->new_tid = NULL;
	ItemPointerSetInvalid(&step->own_tid);
	if (!follows_rows(undo, step))
		return;

	if (change->xid != rows->versions_xid)
		settle_versions(rows);
	state = take_state(rows, step);

	/* The rows of one record differ in their hashes. */
	step->is_first = state.presence == NOT_STEPPED && rows->moving_row == 0;
	step->row_id = step->is_first ? hash_combine64(change->from_hash ^ change->lsn, change->to_hash) | 1 :
		rows->moving_row != 0 ? rows->moving_row : state.row_id;
	rows->moving_row = (change->flags & PACKED_MOVE_IN) && !undo->request.is_redo ? step->row_id : 0;

	if (state.presence == UPDATED || state.presence == INSERTED)
	{
		relax_comparison(step, &state);
		step->own_tid = state.tid;
	}
	if (step->search == SEARCH_EVERYWHERE)
		step->search = choose_search(undo, step, state.presence);
	find_later_conflicts(step, &state);

	if (undo->pass == PASS_CHECK && step->kind != DML_INSERT)
	{
		step->present = state.presence == NOT_STEPPED ? step : remaining_check(step, &state);

		/* Rows that the same transaction left alike have steps of their own. */
		if (step->search == SEARCH_EVERYWHERE && !(change->flags & PACKED_BY_KEY))
			step->search = SEARCH_OTHER_WRITERS;
	}
	if ((change->flags & PACKED_BY_KEY) && change->to_hash != 0 && change->to_hash != change->from_hash)
		claim_key(undo, step);

	advance_state(rows, step, &state);
}
