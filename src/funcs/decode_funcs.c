/*
 * decode_funcs.c
 *	  decode() and decode_binary().
 *
 * They return a row at a time, so that in a select list or a cursor nothing
 * is stored.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "funcapi.h"

#include "base/checks.h"
#include "base/compat.h"
#include "failover/promotion.h"
#include "position/position.h"
#include "range/range_plugin.h"

PG_FUNCTION_INFO_V1(slotctl_decode);
PG_FUNCTION_INFO_V1(slotctl_decode_binary);

static void
close_reader(Datum reader)
{
	range_close((RangeReader *) DatumGetPointer(reader));
}

static void
first_call(FunctionCallInfo fcinfo, bool binary)
{
	PluginRequest request = {.binary = binary};
	FuncCallContext *call;
	MemoryContext caller;
	TupleDesc	columns;

	require_replication();
	promotion_check_wait();
	require_argument(fcinfo, 2, "plugin");
	request.plugin = NameStr(*PG_GETARG_NAME(2));
	if (PG_NARGS() > 3)
	{
		require_argument(fcinfo, 3, "options");
		request.options = range_plugin_options(PG_GETARG_ARRAYTYPE_P(3));
	}
	position_stream_args(fcinfo, 0, &request.start, &request.end);

	call = SRF_FIRSTCALL_INIT();
	caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
	(void) get_call_result_type(fcinfo, NULL, &columns);
	call->tuple_desc = BlessTupleDesc(columns);
	MemoryContextSwitchTo(caller);

	call->user_fctx = range_plugin_open(&request);
	RegisterExprContextCallback(((ReturnSetInfo *) fcinfo->resultinfo)->econtext,
								close_reader, PointerGetDatum(call->user_fctx));
}

static Datum
decode(FunctionCallInfo fcinfo, bool binary)
{
	Datum		values[PLUGIN_ROW_COLUMNS];
	bool		nulls[PLUGIN_ROW_COLUMNS] = {0};
	FuncCallContext *call;

	if (SRF_IS_FIRSTCALL())
		first_call(fcinfo, binary);
	call = SRF_PERCALL_SETUP();

	if (range_plugin_next(call->user_fctx, values))
		SRF_RETURN_NEXT(call, HeapTupleGetDatum(heap_form_tuple(call->tuple_desc, values, nulls)));

	UnregisterExprContextCallback(((ReturnSetInfo *) fcinfo->resultinfo)->econtext,
								  close_reader, PointerGetDatum(call->user_fctx));
	range_close(call->user_fctx);
	SRF_RETURN_DONE(call);
}

/* decode(start_at, end_at, plugin, options), in all its forms. */
Datum
slotctl_decode(PG_FUNCTION_ARGS)
{
	return decode(fcinfo, false);
}

/* The same for any plugin, with the data as bytea. */
Datum
slotctl_decode_binary(PG_FUNCTION_ARGS)
{
	return decode(fcinfo, true);
}
