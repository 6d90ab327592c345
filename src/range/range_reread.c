/*
 * range_reread.c
 *	  In a worker: passing row changes from the WAL straight to the plugin.
 *
 * For the ordinary inserts, updates and deletes that range_defer.c picks, this
 * must give the plugin exactly what the server's decoder and reorder buffer
 * would.  Nothing is allocated for a change: its tuples are built in two buffers
 * that are used again for the next.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/catalog.h"
#include "utils/memutils.h"

#include "base/append.h"
#include "base/compat.h"
#include "range/range_reread.h"
#include "range/range_worker.h"
#include "range/row_record.h"
#include "wal/wal_reader.h"

typedef struct TupleSpace
{
	ChangeTuple tuple;
	StringInfoData bytes;
} TupleSpace;

/* The replay of one stretch. */
typedef struct Replay
{
	ReorderBuffer *buffer;
	ReorderBufferTXN *transaction;
	ReorderBufferChange change;
	Relation	relation;		/* of change's file; NULL if there is none */
	bool		is_shown;		/* do its changes go to the plugin? */
} Replay;

static XLogReaderState *reader = NULL;
static TupleSpace old_space;
static TupleSpace new_space;

/* The WAL has a tuple without its fixed header, of which it keeps three fields. */
static ChangeTuple *
build_tuple(TupleSpace *space, const xl_heap_header *logged, const char *data, Size length)
{
	HeapTuple	tuple = change_tuple_contents(&space->tuple);

	tuple->t_len = SizeofHeapTupleHeader + length;
	make_room(&space->bytes, tuple->t_len);
	tuple->t_data = (HeapTupleHeader) space->bytes.data;
	ItemPointerSetInvalid(&tuple->t_self);
	tuple->t_tableOid = InvalidOid;

	memset(tuple->t_data, 0, SizeofHeapTupleHeader);
	memcpy(space->bytes.data + SizeofHeapTupleHeader, data, length);
	tuple->t_data->t_infomask = logged->t_infomask;
	tuple->t_data->t_infomask2 = logged->t_infomask2;
	tuple->t_data->t_hoff = logged->t_hoff;
	return &space->tuple;
}

/* The same from bytes that open with an unaligned xl_heap_header. */
static ChangeTuple *
read_tuple(TupleSpace *space, const char *data, Size length)
{
	xl_heap_header logged;

	memcpy(&logged, data, SizeOfHeapHeader);
	return build_tuple(space, &logged, data + SizeOfHeapHeader, length - SizeOfHeapHeader);
}

static ChangeTuple *
read_new_tuple(void)
{
	Size		length;
	const char *data = XLogRecGetBlockData(reader, 0, &length);

	return read_tuple(&new_space, data, length);
}

/* An old tuple follows the record's own struct. */
static ChangeTuple *
read_old_tuple(Size offset)
{
	return read_tuple(&old_space, XLogRecGetData(reader) + offset, XLogRecGetDataLen(reader) - offset);
}

static void
close_relation(Replay *replay)
{
	if (replay->relation != NULL)
		RelationClose(replay->relation);
	replay->relation = NULL;
}

/* Opens the relation of the current record, unless it is that of the one before. */
static void
open_relation(Replay *replay)
{
	RelFileLocator locator;
	Relation	relation;
	Oid			relid;

	XLogRecGetBlockTag(reader, 0, &locator, NULL, NULL);
	if (memcmp(&locator, &change_locator(&replay->change), sizeof(locator)) == 0)
		return;

	close_relation(replay);
	change_locator(&replay->change) = locator;
	relid = RelidByRelfilenumber(locator_tablespace(locator), locator_number(locator));
	relation = replay->relation = OidIsValid(relid) ? RelationIdGetRelation(relid) : NULL;
	if (OidIsValid(relid) && relation == NULL)
		elog(ERROR, "could not open relation with OID %u", relid);

	replay->is_shown = relation != NULL && RelationIsLogicallyLogged(relation) &&
		!IsToastRelation(relation) && relation->rd_rel->relkind != RELKIND_SEQUENCE &&
		(!OidIsValid(relation->rd_rel->relrewrite) || replay->buffer->output_rewrites);
}

static void
show_change(Replay *replay, ChangeTuple *old_tuple, ChangeTuple *new_tuple)
{
	ReorderBufferChange *change = &replay->change;

	/* A catalog that has been rewritten has no relation, but logs no tuples. */
	if (replay->relation == NULL && (old_tuple != NULL || new_tuple != NULL))
		elog(ERROR, "could not find the relation that has file %u",
			 locator_number(change_locator(change)));
	if (!replay->is_shown)
		return;

	change->data.tp.oldtuple = old_tuple;
	change->data.tp.newtuple = new_tuple;
	replay->buffer->apply_change(replay->buffer, replay->transaction, replay->relation, change);
}

static void
show_multi_insert(Replay *replay, int count)
{
	const char *data = XLogRecGetBlockData(reader, 0, NULL);

	for (int i = 0; i < count; i++)
	{
		const xl_multi_insert_tuple *entry = (const xl_multi_insert_tuple *) SHORTALIGN(data);
		xl_heap_header logged = {
			.t_infomask2 = entry->t_infomask2,
			.t_infomask = entry->t_infomask,
			.t_hoff = entry->t_hoff
		};

		data = (const char *) entry + SizeOfMultiInsertTuple;
		show_change(replay, NULL, build_tuple(&new_space, &logged, data, entry->datalen));
		data += entry->datalen;
	}
}

static void
show_record(Replay *replay, const RowRecord *rows)
{
	open_relation(replay);
	replay->change.action = rows->action;
	replay->change.lsn = reader->ReadRecPtr;
	replay->change.origin_id = XLogRecGetOrigin(reader);

	if (rows->action == REORDER_BUFFER_CHANGE_UPDATE)
	{
		uint8		flags = ((xl_heap_update *) XLogRecGetData(reader))->flags;

		show_change(replay, flags & XLH_UPDATE_CONTAINS_OLD ? read_old_tuple(SizeOfHeapUpdate) : NULL,
					flags & XLH_UPDATE_CONTAINS_NEW_TUPLE ? read_new_tuple() : NULL);
	}
	else if (rows->action == REORDER_BUFFER_CHANGE_DELETE)
	{
		uint8		flags = ((xl_heap_delete *) XLogRecGetData(reader))->flags;

		show_change(replay, flags & XLH_DELETE_CONTAINS_OLD ? read_old_tuple(SizeOfHeapDelete) : NULL,
					NULL);
	}
	else if (XLogRecGetRmid(reader) == RM_HEAP2_ID)
		show_multi_insert(replay, rows->count);
	else
		show_change(replay, NULL, read_new_tuple());
}

static void
read_next(XLogRecPtr limit)
{
	if (!wal_next(reader) || reader->ReadRecPtr > limit)
		elog(ERROR, "could not read the record at %X/%X again", LSN_FORMAT_ARGS(limit));
}

/*
 * The record that starts at lsn, which the decoder has passed.  It is valid
 * until the next call.  A change callback may ask only for that of its change,
 * which costs nothing if the change comes from range_reread().
 */
XLogReaderState *
range_reread_record(XLogRecPtr lsn)
{
	if (reader == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		reader = wal_open(lsn, range_end());
		wal_skim(reader, SKIM_INDEXES);
		initStringInfo(&old_space.bytes);
		initStringInfo(&new_space.bytes);
		MemoryContextSwitchTo(caller);
	}

	if (reader->ReadRecPtr != lsn)
	{
		wal_seek(reader, lsn);
		read_next(lsn);
	}
	return reader;
}

/* Gives the plugin the changes of a stretch, during its transaction's replay. */
void
range_reread(ReorderBuffer *buffer, ReorderBufferTXN *transaction, const WalStretch *stretch)
{
	Replay		replay = {.buffer = buffer, .transaction = transaction, .change.txn = transaction};

	(void) range_reread_record(stretch->first);
	for (;;)
	{
		RowRecord	rows;

		if (XLogRecGetXid(reader) == stretch->xid && row_record_read(reader, &rows))
			show_record(&replay, &rows);
		if (reader->ReadRecPtr == stretch->last)
			break;
		read_next(stretch->last);
	}
	close_relation(&replay);
}
