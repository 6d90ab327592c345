/*
 * output_undo.h
 *	  What decoding workers send to an undo or a redo.
 *
 * TRUNCATE and DDL come as ordinary ChangeRows.  In every other row, the fixed
 * part is followed by a PackedChange.  Values travel in their
 * stored form, so no setting and no text format can alter them.
 */
#ifndef SLOTCTL_OUTPUT_UNDO_H
#define SLOTCTL_OUTPUT_UNDO_H

#include "access/tupdesc.h"

#include "changes/change_query.h"
#include "deparse/deparse_dml.h"

/* The query's mode_arguments. */
typedef struct UndoOutputOptions
{
	bool		is_redo;		/* describe each change, not its reverse */
	bool		whole_rows;		/* also send what an update left alone */
} UndoOutputOptions;

typedef enum PackedKind
{
	PACKED_CHOSEN,				/* a change by a transaction of the query */
	PACKED_STAYING				/* the new row of any other insert or update */
} PackedKind;

typedef struct PackedColumn
{
	NameData	name;			/* empty if the column was already dropped */
	Oid			type;			/* never a domain, but its base type */
	int32		typmod;
	TypeFingerprint fingerprint;
	int16		length;
	bool		by_value;
	bool		in_key;			/* deferrable or not */
} PackedColumn;

/* A table's definition.  It comes with the first change that refers to it. */
typedef struct PackedShape
{
	uint64		id;				/* a hash of all the rest */
	Oid			relid;
	Oid			file_number;
	NameData	schema;
	NameData	name;
	Oid			root;			/* invalid unless the table is a partition */
	NameData	root_schema;
	NameData	root_name;
	int			ncolumns;
	PackedColumn columns[FLEXIBLE_ARRAY_MEMBER];
} PackedShape;

#define packed_shape_size(ncolumns) \
	(offsetof(PackedShape, columns) + (ncolumns) * sizeof(PackedColumn))

/* PackedChange.flags */
#define PACKED_INCOMPLETE	0x0001	/* a needed value is unknown; see the note */
#define PACKED_BY_KEY		0x0002	/* row hashes are of keys, not addresses */
#define PACKED_MOVE_OUT		0x0004	/* the delete of a move between partitions */
#define PACKED_MOVE_IN		0x0008	/* the insert of the last such delete */
#define PACKED_STRAY_MOVE	0x0010	/* an insert that may complete a move out
									 * of a partition that is not chosen */
#define PACKED_TAKES_KEY	0x0020	/* the row gets a key that it did not have */
#define PACKED_FROM_SEEN	0x0040	/* set by the reader: an earlier chosen */
#define PACKED_TO_SEEN		0x0080	/* change may have the same row hash */
#define PACKED_HAS_SHAPE	0x0100	/* see packed_change_shape() */

/* PackedChange.columns */
#define PACKED_HAS_FROM		0x01
#define PACKED_FROM_NULL	0x02
#define PACKED_HAS_TO		0x04
#define PACKED_TO_NULL		0x08
#define PACKED_UNCHANGED	0x10	/* "to" is the same, and is not sent */

/*
 * A statement that turns a row "from" one version "to" another.  For an undo,
 * "from" is the new version.
 *
 * The column flags are followed by the values that are not null, in column
 * order and "from" before "to".  A value that is passed by value is an
 * unaligned Datum.  Any other is MAXALIGNed, unless it has a short header.
 */
typedef struct PackedChange
{
	uint8		kind;			/* a PackedKind */
	uint8		dml_kind;		/* a DmlKind */
	uint16		flags;
	uint32		size;			/* with the values */
	uint64		shape;
	XLogRecPtr	lsn;
	uint64		from_hash;		/* identifies the row; 0 if nothing does */
	uint64		to_hash;
	TransactionId xid;
	TransactionId xmin;			/* of the "from" version, or invalid */
	ItemPointerData tid;		/* its place, if xmin is valid */
	ItemPointerData old_tid;	/* that of the "to" version, unless the table
								 * has a key that is not deferrable */
	uint8		columns[FLEXIBLE_ARRAY_MEMBER];
} PackedChange;

#define change_row_packed(row) ((char *) (row) + sizeof(ChangeRow))
#define packed_change_shape(change) ((PackedShape *) ((char *) (change) + MAXALIGN((change)->size)))

#endif							/* SLOTCTL_OUTPUT_UNDO_H */
