/*
 * row_writer.h
 *	  Writing a ChangeRow straight into the buffer that goes to the caller.
 *
 * The buffer can move whenever it grows, so a writer keeps offsets.
 */
#ifndef SLOTCTL_ROW_WRITER_H
#define SLOTCTL_ROW_WRITER_H

#include "base/append.h"
#include "changes/change_query.h"
#include "changes/row_change.h"
#include "deparse/row_json.h"
#include "range/range_worker.h"

typedef struct RowWriter
{
	StringInfo	out;
	uint32		columns;		/* those that the query asks for */
	int			start;			/* offset of the ChangeRow in the buffer */
	int			field;			/* offset of the varlena being written */
} RowWriter;

/* The fixed part of the row, valid until more is appended. */
static inline ChangeRow *
row_writer_row(const RowWriter *writer)
{
	return (ChangeRow *) (writer->out->data + writer->start);
}

/* Start a column.  The caller then appends its content to writer->out. */
static inline void
row_writer_begin_field(RowWriter *writer, ChangeColumn column)
{
	StringInfo	out = writer->out;

	make_room(out, 2 * VARHDRSZ);
	memset(out->data + out->len, 0, VARHDRSZ);
	writer->field = INTALIGN(out->len);
	out->len = writer->field + VARHDRSZ;
	change_row_offset(row_writer_row(writer), column) = writer->field - writer->start;
}

static inline void
row_writer_end_field(RowWriter *writer)
{
	SET_VARSIZE(writer->out->data + writer->field, writer->out->len - writer->field);
}

/* Write a text column, unless the value is NULL or the query leaves it out. */
static inline void
row_writer_text(RowWriter *writer, ChangeColumn column, const char *value)
{
	if (value == NULL || (writer->columns & COLUMN_BIT(column)) == 0)
		return;

	row_writer_begin_field(writer, column);
	append_string(writer->out, value);
	row_writer_end_field(writer);
}

/* Write a jsonb column, unless the row has no such version or the query leaves it out. */
static inline void
row_writer_json(RowWriter *writer, ChangeColumn column, const JsonLayout *layout,
				const RowVersion *version)
{
	if (!version->exists || (writer->columns & COLUMN_BIT(column)) == 0)
		return;

	row_writer_begin_field(writer, column);
	row_json_write(writer->out, layout, version->values, version->isnull, version->known);
	row_writer_end_field(writer);
}

/* Start a row with its fixed part and the table's names, which may be NULL. */
static inline void
row_writer_begin(RowWriter *writer, const ChangeQuery *query, const ChangeRow *header,
				 const char *schema_name, const char *table_name)
{
	writer->out = range_begin_row();
	writer->columns = query->columns;
	writer->start = writer->out->len;
	Assert(writer->start == MAXALIGN(writer->start));

	append_bytes(writer->out, header, sizeof(ChangeRow));
	row_writer_text(writer, CHANGE_SCHEMA_NAME, schema_name);
	row_writer_text(writer, CHANGE_TABLE_NAME, table_name);
}

/* Hand the finished row to the caller. */
static inline void
row_writer_end(RowWriter *writer)
{
	range_end_row();
}

#endif							/* SLOTCTL_ROW_WRITER_H */
