/*
 * position.c
 *	  Arguments that name a position.
 *
 * Each SQL function that takes one exists for pg_lsn, timestamptz and text.
 * All its forms share one C function, which learns the type from the catalog.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/checks.h"
#include "position/position.h"
#include "position/timemap.h"
#include "wal/wal_segments.h"

#define MAX_POSITION_LENGTH 200
#define POSITION_HINT "Give an LSN such as '0/16B3748' or a time such as '2026-12-25 10:00+08'."

/* Allows white space around it.  False if it is no LSN. */
bool
position_parse_lsn(const char *text, XLogRecPtr *lsn)
{
	char		trimmed[MAX_POSITION_LENGTH + 1];
	size_t		length;
	bool		invalid;

	while (scanner_isspace(*text))
		text++;
	length = strlcpy(trimmed, text, sizeof(trimmed));
	if (length >= sizeof(trimmed))
		return false;
	while (length > 0 && scanner_isspace(trimmed[length - 1]))
		trimmed[--length] = '\0';

	*lsn = pg_lsn_in_internal(trimmed, &invalid);
	return !invalid;
}

/* Text that can be read as an LSN is one. */
PositionArg
position_parse(const char *text)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile TimestampTz time = 0;
	XLogRecPtr	lsn;

	if (strlen(text) > MAX_POSITION_LENGTH)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a position cannot be longer than %d bytes", MAX_POSITION_LENGTH),
				errhint(POSITION_HINT));
	if (position_parse_lsn(text, &lsn))
		return (PositionArg) {.lsn = lsn};

	PG_TRY();
	{
		time = DatumGetTimestampTz(DirectFunctionCall3(timestamptz_in, CStringGetDatum(text),
													   ObjectIdGetDatum(InvalidOid),
													   Int32GetDatum(-1)));
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" is neither an LSN nor a time", text),
				errhint(POSITION_HINT));
	}
	PG_END_TRY();
	return (PositionArg) {.is_time = true, .time = time};
}

static PositionArg
get_argument(FunctionCallInfo fcinfo, int argno)
{
	Oid		   *types;
	int			count;

	(void) get_func_signature(fcinfo->flinfo->fn_oid, &types, &count);
	if (types[argno] == PG_LSNOID)
		return (PositionArg) {.lsn = PG_GETARG_LSN(argno)};
	if (types[argno] == TIMESTAMPTZOID)
		return (PositionArg) {.is_time = true, .time = PG_GETARG_TIMESTAMPTZ(argno)};
	return position_parse(text_to_cstring(PG_GETARG_TEXT_PP(argno)));
}

/* A start is never moved: one in the future is an error. */
XLogRecPtr
position_start(PositionArg start)
{
	if (start.is_time)
		return time_to_position(start.time);
	if (wal_is_future(start.lsn))
	{
		XLogRecPtr	now = wal_now();

		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("position %X/%X is in the future", LSN_FORMAT_ARGS(start.lsn)),
				errdetail("This server's WAL ends at %X/%X.", LSN_FORMAT_ARGS(now)),
				errhint("Check that the LSN comes from this cluster and this timeline."));
	}
	return start.lsn;
}

XLogRecPtr
position_start_arg(FunctionCallInfo fcinfo, int argno)
{
	require_argument(fcinfo, argno, "start_at");
	return position_start(get_argument(fcinfo, argno));
}

/* A time stands for the next commit, but also for any LSN since the last one. */
static bool
is_before(XLogRecPtr lsn, PositionArg start)
{
	TimestampTz next_commit;

	return !start.is_time || !wal_is_readable(lsn) ||
		(position_to_time(lsn, &next_commit) && next_commit < start.time);
}

/* Resolves start_at, and end_at in the argument after it. */
void
position_range_args(FunctionCallInfo fcinfo, int argno, XLogRecPtr *start, XLogRecPtr *end)
{
	PositionArg first;
	PositionArg last = {.lsn = PG_UINT64_MAX};
	bool		reversed;

	require_argument(fcinfo, argno, "start_at");
	first = get_argument(fcinfo, argno);
	if (!PG_ARGISNULL(argno + 1))
		last = get_argument(fcinfo, argno + 1);
	*start = position_start(first);

	/* Two times can be the wrong way round and still name one position. */
	reversed = last.is_time && (last.time == DT_NOBEGIN || (first.is_time && last.time < first.time));
	if (last.is_time && !reversed)
		last.lsn = last.time > GetCurrentTimestamp() ? PG_UINT64_MAX : time_to_position(last.time);
	if (reversed || (last.lsn < *start && last.lsn < wal_now() && is_before(last.lsn, first)))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("end_at is before start_at"),
				errdetail("start_at is position %X/%X.", LSN_FORMAT_ARGS(*start)),
				errhint("Give the earlier position first."));
	*end = lsn_max(*start, lsn_min(last.lsn, wal_now()));
}
