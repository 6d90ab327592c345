/*
 * output_columns.c
 *	  The output mode of changes() and change_log.
 *
 * Only the columns that the query asks for are built, and page images are
 * consulted only if one of those needs them.
 */
#include "postgres.h"

#include "base/compat.h"
#include "changes/change_output.h"
#include "changes/row_writer.h"

static void
write_statement(RowWriter *writer, ChangeColumn column, const DmlStatement *statement)
{
	if (statement == NULL)
		return;

	row_writer_begin_field(writer, column);
	dml_deparse(writer->out, statement);
	row_writer_end_field(writer);
}

static void
write_change(const DecodedChange *decoded)
{
	const CachedTable *table = decoded->table;
	uint32		columns = decoded->query->columns;
	RowChange  *row = table->row;
	DmlStatement *redo = NULL;
	DmlStatement *undo = NULL;
	RowWriter	writer;

	if (columns & VALUE_COLUMNS)
		row_change_load(row, decoded->relation, decoded->change);
	if (columns & COLUMN_BIT(CHANGE_REDO_SQL))
		redo = row_change_redo(row);
	if (columns & COLUMN_BIT(CHANGE_UNDO_SQL))
		undo = row_change_undo(row);
	if (columns & (COLUMN_BIT(CHANGE_OLD_ROW) | COLUMN_BIT(CHANGE_NOTE)))
		row_change_complete(row);
	else if (columns & COLUMN_BIT(CHANGE_NEW_ROW))
		row_change_complete_new(row);

	row_writer_begin(&writer, decoded->query, decoded->header,
					 table->desc->schema_name, table->desc->table_name);
	row_writer_json(&writer, CHANGE_OLD_ROW, table->layout, &row->before);
	row_writer_json(&writer, CHANGE_NEW_ROW, table->layout, &row->after);
	write_statement(&writer, CHANGE_REDO_SQL, redo);
	write_statement(&writer, CHANGE_UNDO_SQL, undo);
	if (columns & COLUMN_BIT(CHANGE_NOTE))
		row_writer_text(&writer, CHANGE_NOTE, row_change_note(row));
	row_writer_text(&writer, CHANGE_ROOT_TABLE, table->root_name);
	row_writer_end(&writer);
}

const ChangeOutput change_output_columns = {.write_change = write_change};
