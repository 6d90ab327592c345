/*
 * undo.h
 *	  The steps that take back the changes of a range, or make them again.
 */
#ifndef SLOTCTL_UNDO_H
#define SLOTCTL_UNDO_H

#include "access/tupdesc.h"
#include "lib/bloomfilter.h"
#include "nodes/bitmapset.h"
#include "utils/hsearch.h"
#include "utils/jsonb.h"

#include "changes/output_undo.h"
#include "undo/undo_spool.h"

typedef enum OnConflict
{
	CONFLICT_ERROR,
	CONFLICT_SKIP,
	CONFLICT_OVERWRITE
} OnConflict;

/* What the caller asks for. */
typedef struct UndoRequest
{
	ChangeQuery query;			/* the range, tables and transactions */
	bool		is_redo;
	List	   *ignore_columns; /* names, as they were typed */
	Jsonb	   *matching;		/* an object, or NULL */
	OnConflict	on_conflict;
} UndoRequest;

/* The values of a row, or of part of one, by today's attribute numbers from zero. */
typedef struct RowImage
{
	Datum	   *values;
	bool	   *isnull;
	bool	   *known;
} RowImage;

/* A table that turned up in the range. */
typedef struct UndoTable
{
	Oid			relid;			/* hash key */
	const char *name;			/* when it first turned up */
	List	   *shapes;
	bool		was_created;
	bool		was_dropped;
	Oid			file_number;	/* at its last chosen change */
	XLogRecPtr	first_commit;	/* of a chosen change */
	int64		nchosen;
	int64		nsince;			/* all changes from first_commit to now, once
								 * they have been counted */
	int64		nobstacles;		/* changes that cannot be undone */
	List	   *obstacles;		/* descriptions of the first few */
	XLogRecPtr	first_obstacle; /* the commit of the first one */
	bool		inserts;		/* what the undo does to the table */
	bool		updates;
	bool		deletes;
	bool		reinserts;		/* may an update step insert its row instead? */

	/*
	 * The rest is about the table today, and set only if the undo writes to
	 * it.
	 */
	TableDesc  *desc;
	bool	   *ignored;		/* by column */
	bool		has_ignored;
	Bitmapset  *updated;		/* attribute numbers */
	Bitmapset  *compared;
	bool	   *may_be_large_object;	/* by column; NULL if there is none */
	const char *conflict_opening;	/* see undo_sql.c; NULL until needed */
	struct UndoStep *step;		/* reused for each change */
	struct TableAccess *access; /* see undo_access.h */
} UndoTable;

/* A definition that a table had in the range, and how it maps to today's. */
typedef struct UndoShape
{
	uint64		id;				/* hash key */
	const PackedShape *packed;
	UndoTable  *table;
	uint8	   *used[DML_DELETE + 1];	/* for each kind of step, the union of
										 * its column flags; NULL if none */
	bool		has_same_key;	/* has it a key today, and the same as then? */
	bool	   *fits;			/* by column: can today's take its values? */
	PGFunction *conversions;	/* by column; NULL where none is needed */
} UndoShape;

typedef enum ConflictKind
{
	ROW_CHANGED,				/* a column has another value */
	ROW_CHANGED_LATER,			/* a change that stays gave it another */
	ROW_GONE,
	ROW_AMBIGUOUS,				/* several rows could be the one */
	ROW_REPLACED,				/* its key has passed to another row */
	ROW_IN_THE_WAY,				/* another row has the key to be restored */
	ROW_LINKED					/* it trades keys with a row in conflict */
} ConflictKind;

typedef struct UndoConflict
{
	ConflictKind kind;
	const struct UndoStep *step;
	int			column;			/* from zero; -1 for the whole row */
	NullableDatum found;		/* the column's other value */
	TransactionId later_xid;	/* who wrote that or took the key, if known */
	const RowImage *found_row;	/* for a whole row, if there is one */
} UndoConflict;

/* One statement of an undo, for the table as it is today. */
typedef struct UndoStep
{
	UndoTable  *table;
	const UndoShape *shape;
	const PackedChange *change;
	DmlKind		kind;
	RowImage	from;			/* the row as the step expects it */
	RowImage	to;				/* and as it leaves it */
	bool	   *compared;		/* columns of "from" that must match exactly */
	bool	   *assigned;		/* columns of "to" that are written */

	/* How to find the row. */
	bool		by_key;			/* "from" has today's key, deferrable or not */
	bool		matches_all;	/* is one matching row as good as another? */
	RowAddress	address;		/* where the change left it */
	ItemPointerData own_tid;	/* where an earlier step left it, if known */
	RowSearch	search;

	/* If the step before was its other half, and undo_keeps_ignored(). */
	const UndoTable *moved_from;

	/* Set by undo_rows.c. */
	uint64		row_id;			/* the same for all steps of one row */
	bool		is_first;		/* of its row */
	List	   *conflicts;		/* UndoConflicts that the WAL already shows */
	ItemPointer new_tid;		/* if not NULL, store the written row's here */

	/*
	 * In PASS_CHECK, what the table must hold before the first step for this
	 * one to work: a row that "present" finds, and none that "absent" does.
	 * Either may be NULL.
	 */
	struct UndoStep *present;
	struct UndoStep *absent;
	bool		is_remainder;	/* is this the "present" of a row's later
								 * step? */
} UndoStep;

typedef enum UndoPass
{
	PASS_CHECK,					/* the steps, with what they require */
	PASS_SCRIPT,				/* the steps in strict order; the last pass */
	PASS_APPLY					/* the same, but a run of inserts may come in
								 * the order in which its rows were deleted */
} UndoPass;

typedef struct Undo
{
	UndoRequest request;
	const char *verb;			/* "undo" or "redo", for messages */
	MemoryContext context;
	MemoryContext step_context;
	HTAB	   *shapes;
	UndoShape  *latest_shape;
	HTAB	   *tables_by_oid;
	List	   *seen_tables;	/* in the order of the range */
	List	   *tables;			/* those that the undo writes to */
	bool	   *seen_xids;		/* parallel to the query's xids */
	bloom_filter *chosen_rows;	/* the row hashes of the chosen changes */
	bool		has_stayers;	/* are any staying changes in the spool? */
	bool		moves_keys;		/* does any update change a key? */
	bool		has_counted;	/* see UndoTable.nsince */
	UndoSpool  *spool;
	UndoPass	pass;
	const UndoTable *moving_from;	/* the next step's moved_from */
	struct UndoRows *rows;		/* see undo_rows.c */
} Undo;

extern Undo *undo_open(const UndoRequest *request);
extern void undo_begin_pass(Undo *undo, UndoPass pass);
extern UndoStep *undo_next(Undo *undo);
extern void undo_close(Undo *undo);

static inline bool
undo_writes_table(const UndoTable *table)
{
	/* A table that came and went within the range leaves nothing to undo. */
	return table->nchosen > 0 && !(table->was_created && table->was_dropped);
}

static inline bool
undo_is_key_column(const Column *column)
{
	return column->in_key || column->in_deferrable_key;
}

/* Allocate an image in which no value is known. */
static inline void
row_image_create(RowImage *image, int ncolumns)
{
	image->values = palloc0(ncolumns * sizeof(Datum));
	image->isnull = palloc0(ncolumns * sizeof(bool));
	image->known = palloc0(ncolumns * sizeof(bool));
}

/* May the step write its row whatever values that has?  It takes a key to be sure of the row. */
static inline bool
undo_overwrites(const Undo *undo, const UndoStep *step)
{
	return undo->request.on_conflict == CONFLICT_OVERWRITE && step->by_key && step->shape->has_same_key;
}

/* Does the step delete a row whose ignored columns the next inserts into another partition? */
static inline bool
undo_keeps_ignored(const UndoStep *step)
{
	return (step->change->flags & PACKED_MOVE_IN) && step->table->has_ignored;
}

static inline bool
undo_row_is_replaced(const UndoStep *step)
{
	return step->conflicts != NIL && ((UndoConflict *) linitial(step->conflicts))->kind == ROW_REPLACED;
}

/* Could the row that an update step leaves be inserted instead? */
static inline bool
undo_knows_old_row(const UndoStep *step)
{
	for (int i = 0; i < step->shape->packed->ncolumns; i++)
	{
		if (!step->to.known[i] && column_is_insertable(&step->table->desc->columns[i]))
			return false;
	}
	return true;
}

/* The shape of a change that has been read. */
static inline UndoShape *
undo_shape(Undo *undo, const PackedChange *change)
{
	if (undo->latest_shape == NULL || undo->latest_shape->id != change->shape)
		undo->latest_shape = hash_search(undo->shapes, &change->shape, HASH_FIND, NULL);
	if (undo->latest_shape == NULL)
		elog(ERROR, "change at %X/%X has an unknown shape", LSN_FORMAT_ARGS(change->lsn));
	return undo->latest_shape;
}

/* The row hash under which a staying change bears on chosen ones. */
static inline uint64
undo_staying_hash(const PackedChange *change)
{
	return (change->flags & PACKED_BY_KEY) ? change->from_hash : change->to_hash;
}

#endif							/* SLOTCTL_UNDO_H */
