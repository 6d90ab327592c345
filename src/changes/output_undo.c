/*
 * output_undo.c
 *	  The output mode of undo() and flashback().
 *
 * A row's undo_sql is a serialized statement, and it has a note only where that
 * is null.  TRUNCATE and DDL can stand in an undo's way whoever ran them, so
 * they come from every transaction.
 *
 * If the query lists transactions, each update has a new_key.  For each key
 * that another transaction gave to a row, there is a row with a new_key and no
 * variable columns.
 */
#include "postgres.h"

#include "base/compat.h"
#include "changes/change_output.h"
#include "changes/row_writer.h"
#include "deparse/dml_serialize.h"

static void
write_change(const DecodedChange *decoded)
{
	const TableDesc *table = decoded->table->desc;
	ChangeOp	op = decoded->header->op;
	RowChange  *row = decoded->table->row;
	DmlStatement *undo;
	RowWriter	writer;

	row_change_load(row, decoded->relation, decoded->change);
	undo = row_change_undo(row);
	if (undo != NULL && op != OP_DELETE && !table->has_key)
		row_address_find(&undo->address, decoded->change);

	row_writer_begin(&writer, decoded->query, decoded->header, table->schema_name, table->table_name);
	if (decoded->query->nxids >= 0 && op == OP_UPDATE)
		row_writer_row(&writer)->new_key = row_change_key_hash(row);
	if (undo != NULL)
	{
		row_writer_begin_field(&writer, CHANGE_UNDO_SQL);
		dml_serialize(writer.out, undo);
		row_writer_end_field(&writer);
	}
	else
		row_writer_text(&writer, CHANGE_NOTE, row_change_note(row));
	row_writer_end(&writer);
}

/* Tell the undo that a transaction which stays gave a row a key. */
static void
write_taken_key(const DecodedChange *decoded)
{
	RowChange  *row = decoded->table->row;
	RowWriter	writer;

	row_change_load(row, decoded->relation, decoded->change);
	if (!row_change_takes_key(row))
		return;

	row_writer_begin(&writer, decoded->query, decoded->header, NULL, NULL);
	row_writer_row(&writer)->new_key = row_change_key_hash(row);
	row_writer_end(&writer);
}

/* An undo makes no promise about unlogged rows, dropped or not. */
static bool
wants_ddl(const DdlEvent *event)
{
	return event->kind != DDL_DROPPED || event->table.is_logged;
}

const ChangeOutput change_output_undo = {
	.write_change = write_change,
	.write_other_change = write_taken_key,
	.other_ops = OP_BIT(OP_INSERT) | OP_BIT(OP_UPDATE),
	.wants_all_events = true,
	.wants_ddl = wants_ddl
};
