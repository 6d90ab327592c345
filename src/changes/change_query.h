/*
 * change_query.h
 *	  What a caller asks of the workers that decode changes, and their answer.
 */
#ifndef SLOTCTL_CHANGE_QUERY_H
#define SLOTCTL_CHANGE_QUERY_H

#include "datatype/timestamp.h"

#include "changes/table_filter.h"
#include "range/range_leader.h"

/* The columns of change_log, in order. */
typedef enum ChangeColumn
{
	CHANGE_COMMIT_LSN,
	CHANGE_COMMIT_TIME,
	CHANGE_XID,
	CHANGE_NUMBER,
	CHANGE_LSN,
	CHANGE_SCHEMA_NAME,
	CHANGE_TABLE_NAME,
	CHANGE_OP,
	CHANGE_OLD_ROW,
	CHANGE_NEW_ROW,
	CHANGE_REDO_SQL,
	CHANGE_UNDO_SQL,
	CHANGE_NOTE,
	CHANGE_ROOT_TABLE
} ChangeColumn;

#define CHANGE_COLUMNS (CHANGE_ROOT_TABLE + 1)
#define COLUMN_BIT(column) (1U << (column))

/* changes() has no root_table, nor has change_log in version 1.0. */
#define CHANGE_BASIC_COLUMNS CHANGE_ROOT_TABLE
#define BASIC_COLUMNS (COLUMN_BIT(CHANGE_BASIC_COLUMNS) - 1)

/* The columns that depend on the values in the changed row. */
#define VALUE_COLUMNS (COLUMN_BIT(CHANGE_NOTE + 1) - COLUMN_BIT(CHANGE_OLD_ROW))

typedef enum ChangeOp
{
	OP_INSERT,
	OP_UPDATE,
	OP_DELETE,
	OP_TRUNCATE,
	OP_DDL
} ChangeOp;

#define CHANGE_OPS (OP_DDL + 1)
#define OP_BIT(op) (1U << (op))
#define ALL_OPS (OP_BIT(CHANGE_OPS) - 1)

extern const char *const change_op_names[CHANGE_OPS];

/* What the workers make of each change.  See change_output.h. */
typedef enum ChangeMode
{
	CHANGE_MODE_COLUMNS,		/* output_columns.c */
	CHANGE_MODE_AS_OF,			/* output_as_of.c */
	CHANGE_MODE_UNDO			/* output_undo.c */
} ChangeMode;

typedef struct ChangeQuery
{
	ChangeMode	mode;
	StringInfo	mode_arguments; /* bytes for the output mode, or NULL */

	XLogRecPtr	start;			/* the range */
	XLogRecPtr	end;
	bool		is_window;		/* is the start only where the window starts? */
	XLogRecPtr	lowest_asked;	/* by a condition on commit_lsn, or invalid */
	XLogRecPtr	highest_asked;	/* the same, or the greatest LSN */
	bool		has_root_table; /* could the user name that column? */
	uint32		columns;		/* which are built; the others may be null */

	/* A row must pass all of these. */
	uint32		ops;
	TimestampTz earliest;		/* commit times, inclusive */
	TimestampTz latest;
	int			nxids;			/* -1 for any */
	TransactionId *xids;		/* sorted */
	List	   *schema_names;	/* NIL for any */
	List	   *table_names;	/* NIL for any */
	List	   *root_names;		/* NIL for any */
	TableFilter *tables;		/* NULL for any */
} ChangeQuery;

/* A row as it is sent.  Columns of variable length follow, as varlenas. */
typedef struct ChangeRow
{
	XLogRecPtr	commit_lsn;
	XLogRecPtr	lsn;
	TimestampTz commit_time;
	int64		number;
	uint64		new_key;		/* a hash, or 0; see output_undo.c */
	TransactionId xid;
	Oid			relid;
	Oid			file_number;	/* the table's, if a row changed */
	uint8		op;				/* a ChangeOp */
	uint8		ddl_kind;		/* a DdlKind, if op is OP_DDL */
	uint32		offsets[CHANGE_COLUMNS - CHANGE_SCHEMA_NAME];	/* 0 if null */
} ChangeRow;

#define change_row_offset(row, column) ((row)->offsets[(column) - CHANGE_SCHEMA_NAME])

/* A column of variable length other than op; NULL if it is null. */
static inline text *
change_row_field(const ChangeRow *row, ChangeColumn column)
{
	uint32		offset = change_row_offset(row, column);

	return offset != 0 ? (text *) ((char *) row + offset) : NULL;
}

extern void change_query_init(ChangeQuery *query);
extern void change_query_set_xids(ChangeQuery *query, TransactionId *xids, int count);
extern int	change_query_find_xid(const ChangeQuery *query, TransactionId xid);
extern bool change_query_has_xid(const ChangeQuery *query, TransactionId xid);
extern bool change_query_has_name(const ChangeQuery *query, const char *schema, const char *table);
extern bool change_query_needs_root(const ChangeQuery *query);
extern bool change_query_has_root(const ChangeQuery *query, const char *root);
extern bool change_query_has_table(const ChangeQuery *query, Oid relid,
								   const char *schema, const char *table);
extern RangeReader *change_query_open(const ChangeQuery *query);
extern void change_query_unpack(ChangeQuery *query, StringInfo in);

extern void change_row_values(const ChangeRow *row, int ncolumns, Datum *values, bool *isnull);
extern void change_row_check_descriptor(TupleDesc descriptor, int ncolumns);

#endif							/* SLOTCTL_CHANGE_QUERY_H */
