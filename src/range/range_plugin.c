/*
 * range_plugin.c
 *	  Reading a range through an output plugin.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"

#include "base/checks.h"
#include "base/compat.h"
#include "base/string_list.h"
#include "range/range_plugin.h"
#include "range/range_worker.h"

/* A row in the queue is this, followed by the data as a varlena. */
typedef struct PluginRow
{
	XLogRecPtr	lsn;
	TransactionId xid;
} PluginRow;

/*
 * Plugins whose output for a transaction is known not to depend on earlier
 * ones.  pgoutput's does: it describes each relation once.
 */
static const char *const stateless_plugins[] = {"test_decoding", "wal2json", "decoderbufs"};

PGDLLEXPORT void slotctl_produce_plugin_rows(StringInfo arguments);

static int64 rows_written;

/* Checks a VARIADIC options argument, and returns its elements as C strings. */
List *
range_plugin_options(ArrayType *array)
{
	List	   *options = NIL;
	Datum	   *elements;
	int			count;

	if (array_contains_nulls(array))
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("options must not be null"),
				errhint("Give each option as a name and a value."));
	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, &count);
	if (ARR_NDIM(array) > 1 || count % 2 != 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a flat list of pairs"),
				errhint("Give each option as a name and a value."));
	for (int i = 0; i < count; i++)
		options = lappend(options, TextDatumGetCString(elements[i]));
	return options;
}

static bool
is_stateless(const char *plugin)
{
	for (size_t i = 0; i < lengthof(stateless_plugins); i++)
	{
		if (strcmp(plugin, stateless_plugins[i]) == 0)
			return true;
	}
	return false;
}

/* Like range_open().  Read the rows with range_plugin_next(). */
RangeReader *
range_plugin_open(const PluginRequest *request)
{
	StringInfo	arguments = makeStringInfo();
	RangeRequest range = {
		.start = request->start,
		.end = request->end,
		.producer = "slotctl_produce_plugin_rows",
		.arguments = arguments,
		.parallel = request->max_rows == 0 && is_stateless(request->plugin),
	};

	require_plugin(request->plugin);
	pq_sendbyte(arguments, request->binary);
	pq_sendint64(arguments, request->two_phase_at);
	pq_sendint32(arguments, request->max_rows);
	appendStringInfo(arguments, "%s%c", request->plugin, '\0');
	string_list_pack(arguments, request->options);
	return range_open(&range);
}

/* Gives the next row's columns, valid until the next call.  False at the end. */
bool
range_plugin_next(RangeReader *reader, Datum *values)
{
	StringInfoData row;

	if (!range_next(reader, &row))
		return false;
	values[0] = LSNGetDatum(((PluginRow *) row.data)->lsn);
	values[1] = TransactionIdGetDatum(((PluginRow *) row.data)->xid);
	values[2] = PointerGetDatum(row.data + sizeof(PluginRow));
	return true;
}

static void
write_row(LogicalDecodingContext *context, XLogRecPtr lsn, TransactionId xid, bool last)
{
	StringInfo	row = range_begin_row();
	int			size = sizeof(PluginRow) + VARHDRSZ;
	char	   *start;

	enlargeStringInfo(row, size);
	start = row->data + row->len;
	row->len += size;
	*(PluginRow *) start = (PluginRow) {lsn, xid};
	SET_VARSIZE(start + sizeof(PluginRow), VARHDRSZ + context->out->len);
	appendBinaryStringInfoNT(row, context->out->data, context->out->len);
	range_end_row();
	rows_written++;
}

static RecordVerdict
stop_when_enough(XLogReaderState *record, TransactionId top, void *max_rows)
{
	return rows_written >= *(int32 *) max_rows ? RECORD_STOP : RECORD_DECODE;
}

/* The RangeProducer that answers a PluginRequest. */
void
slotctl_produce_plugin_rows(StringInfo arguments)
{
	bool		binary = pq_getmsgbyte(arguments) != 0;
	XLogRecPtr	two_phase_at = pq_getmsgint64(arguments);
	int32		max_rows = (int32) pq_getmsgint(arguments, sizeof(int32));
	const char *plugin = pq_getmsgrawstring(arguments);
	List	   *pairs = string_list_unpack(arguments);
	List	   *options = NIL;
	const LogicalDecodingContext *context;

	for (int i = 0; i < list_length(pairs); i += 2)
		options = lappend(options, makeDefElem(list_nth(pairs, i),
											   (Node *) makeString(list_nth(pairs, i + 1)), -1));

	context = range_use_plugin(plugin, options, two_phase_at, write_row);
	if (!binary && context->options.output_type != OUTPUT_PLUGIN_TEXTUAL_OUTPUT)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("output plugin \"%s\" produces binary output", plugin),
				errhint("Use the binary form of this function, such as slotctl.decode_binary()."));
	range_decode(max_rows != 0 ? stop_when_enough : NULL, &max_rows);
}
