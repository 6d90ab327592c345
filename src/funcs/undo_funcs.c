/*
 * undo_funcs.c
 *	  The functions undo(), redo(), flashback() and conflicts().
 *
 * They share their arguments, in one order, but not all forms have all of them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "parser/scansup.h"
#include "tcop/utility.h"
#include "utils/builtins.h"

#include "base/audit.h"
#include "base/checks.h"
#include "base/compat.h"
#include "funcs/change_args.h"
#include "undo/flashback.h"
#include "undo/undo_script.h"

PG_FUNCTION_INFO_V1(slotctl_undo);
PG_FUNCTION_INFO_V1(slotctl_redo);
PG_FUNCTION_INFO_V1(slotctl_flashback);
PG_FUNCTION_INFO_V1(slotctl_conflicts);

#define MAX_IGNORED_COLUMNS 10000

enum
{
	ARG_START_AT,
	ARG_END_AT,
	ARG_TABLES,
	ARG_XIDS,
	ARG_IGNORE_COLUMNS,
	ARG_MATCHING,
	ARG_ON_CONFLICT
};

static List *
read_column_names(ArrayType *array)
{
	List	   *names = NIL;
	Datum	   *elements;
	bool	   *isnull;
	int			count;

	if (ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) > MAX_IGNORED_COLUMNS)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot ignore more than %d columns", MAX_IGNORED_COLUMNS));

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &elements, &isnull, &count);
	for (int i = 0; i < count; i++)
	{
		if (isnull[i])
			ereport(ERROR,
					errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("column name must not be null"));
		names = lappend(names, TextDatumGetCString(elements[i]));
	}
	return names;
}

static Jsonb *
read_matching(Jsonb *matching)
{
	if (!JB_ROOT_IS_OBJECT(matching))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("matching must be a JSON object"),
				errhint("Give columns and their values, as in '{\"customer\": 42}'."));
	return matching;
}

static OnConflict
read_on_conflict(const char *typed)
{
	static const char *const names[] = {
		[CONFLICT_ERROR] = "error",[CONFLICT_SKIP] = "skip",[CONFLICT_OVERWRITE] = "overwrite"
	};
	const char *word = typed;
	size_t		length;

	while (scanner_isspace(*word))
		word++;
	for (length = strlen(word); length > 0 && scanner_isspace(word[length - 1]);)
		length--;

	for (int i = 0; i < lengthof(names); i++)
	{
		if (length == strlen(names[i]) && pg_strncasecmp(word, names[i], length) == 0)
			return i;
	}
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for on_conflict: \"%s\"", typed),
			errhint("Use 'error', 'skip' or 'overwrite'."));
}

static UndoRequest *
read_request(FunctionCallInfo fcinfo)
{
	UndoRequest *request = palloc0(sizeof(UndoRequest));

	change_args_read(&request->query, fcinfo, ERROR);
	change_args_read_xids(&request->query, fcinfo, ARG_XIDS);
	change_args_check_end(&request->query, fcinfo);
	if (PG_NARGS() > ARG_IGNORE_COLUMNS && !PG_ARGISNULL(ARG_IGNORE_COLUMNS))
		request->ignore_columns = read_column_names(PG_GETARG_ARRAYTYPE_P(ARG_IGNORE_COLUMNS));
	if (PG_NARGS() > ARG_MATCHING && !PG_ARGISNULL(ARG_MATCHING))
		request->matching = read_matching(PG_GETARG_JSONB_P_COPY(ARG_MATCHING));
	if (PG_NARGS() > ARG_ON_CONFLICT)
	{
		require_argument(fcinfo, ARG_ON_CONFLICT, "on_conflict");
		request->on_conflict = read_on_conflict(text_to_cstring(PG_GETARG_TEXT_PP(ARG_ON_CONFLICT)));
	}
	return request;
}

/*
 * NULL means "no limit".  Where it is not written out but computed, as by a
 * subquery that found nothing, it probably meant the opposite.  "remedy" says
 * what the caller can do about the result.
 */
static void
warn_of_computed_nulls(FunctionCallInfo fcinfo, const char *remedy)
{
	static const struct
	{
		int			number;
		const char *name;
		const char *meaning;
	}			limits[] =
	{
		{ARG_END_AT, "end_at", "the range ends now"},
		{ARG_TABLES, "tables", "all tables are chosen"},
		{ARG_XIDS, "xids", "all transactions are chosen"},
		{ARG_MATCHING, "matching", "all rows are chosen"}
	};
	Node	   *call = fcinfo->flinfo->fn_expr;

	if (call == NULL || !IsA(call, FuncExpr))
		return;

	for (int i = 0; i < lengthof(limits) && limits[i].number < PG_NARGS(); i++)
	{
		if (PG_ARGISNULL(limits[i].number) && !IsA(list_nth(((FuncExpr *) call)->args, limits[i].number), Const))
			ereport(WARNING,
					errcode(ERRCODE_WARNING),
					errmsg("the expression for %s is null, so %s", limits[i].name, limits[i].meaning),
					errdetail("A subquery or an aggregate gives null if it finds no row, whereas ARRAY(SELECT ...) gives an empty list."),
					remedy != NULL ? errhint("%s", remedy) : 0);
	}
}

/* Also called by the executor, if the query ends before the script does. */
static void
close_script(Datum argument)
{
	undo_script_close((UndoScript *) DatumGetPointer(argument));
}

static Datum
next_script_line(FunctionCallInfo fcinfo, bool is_redo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	FuncCallContext *call;
	const char *line;

	if (SRF_IS_FIRSTCALL())
	{
		MemoryContext caller;
		UndoRequest *request;

		call = SRF_FIRSTCALL_INIT();
		caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		request = read_request(fcinfo);
		request->is_redo = is_redo;
		warn_of_computed_nulls(fcinfo, "If that was not meant, do not run the script.");
		call->user_fctx = undo_script_open(request);
		audit_log("asked for a script to %s changes that committed between %X/%X and %X/%X", is_redo ? "redo" : "undo",
				  LSN_FORMAT_ARGS(request->query.start), LSN_FORMAT_ARGS(request->query.end));
		RegisterExprContextCallback(result->econtext, close_script, PointerGetDatum(call->user_fctx));
		MemoryContextSwitchTo(caller);
	}

	call = SRF_PERCALL_SETUP();
	line = undo_script_next(call->user_fctx);
	if (line != NULL)
		SRF_RETURN_NEXT(call, CStringGetTextDatum(line));

	UnregisterExprContextCallback(result->econtext, close_script, PointerGetDatum(call->user_fctx));
	undo_script_close(call->user_fctx);
	SRF_RETURN_DONE(call);
}

/* undo(): the script, a line for each call. */
Datum
slotctl_undo(PG_FUNCTION_ARGS)
{
	return next_script_line(fcinfo, false);
}

/* redo(): the same, for making the changes again. */
Datum
slotctl_redo(PG_FUNCTION_ARGS)
{
	return next_script_line(fcinfo, true);
}

/* flashback(): undoes in the caller's transaction, and returns the number of changes. */
Datum
slotctl_flashback(PG_FUNCTION_ARGS)
{
	UndoRequest *request;
	XLogRecPtr	before;
	int64		count;

	PreventCommandIfReadOnly("flashback()");
	request = read_request(fcinfo);
	before = GetXLogInsertRecPtr();
	count = flashback_apply(request);

	warn_of_computed_nulls(fcinfo, count == 0 ? NULL :
						   psprintf("If that was not meant, roll back. Once committed, the undo is taken back by slotctl.flashback('%X/%X', xids => '{%u}').",
									LSN_FORMAT_ARGS(before), GetTopTransactionId()));
	audit_log("undid %lld changes that committed between %X/%X and %X/%X, in transaction %u", (long long) count,
			  LSN_FORMAT_ARGS(request->query.start), LSN_FORMAT_ARGS(request->query.end), GetTopTransactionIdIfAny());
	PG_RETURN_INT64(count);
}

/* conflicts(): what would stop that undo now.  It changes nothing. */
Datum
slotctl_conflicts(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	UndoRequest *request = read_request(fcinfo);

	InitMaterializedSRF(fcinfo, 0);
	warn_of_computed_nulls(fcinfo, NULL);
	flashback_preview(request, result->setResult, result->setDesc);
	return (Datum) 0;
}
