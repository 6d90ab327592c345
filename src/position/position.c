/*
 * position.c
 *	  Arguments that name a position.
 *
 * Each SQL function that takes one exists for pg_lsn, timestamptz and text.
 * All its forms share one C function, which learns the type from the catalog.
 */
#include "postgres.h"

#include "access/xlog.h"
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
#define MAX_DATE_NUMBER 99991231
#define POSITION_HINT "Give an LSN such as '0/16B3748' or a time such as '2026-12-25 10:00+08'."

/* Returns a palloc'd copy of the text without the white space around it. */
static char *
trim(const char *text)
{
	size_t		length;

	while (scanner_isspace(*text))
		text++;
	for (length = strlen(text); length > 0 && scanner_isspace(text[length - 1]);)
		length--;
	return pnstrdup(text, length);
}

/* Parses an LSN, with any white space around it.  False if the text is none. */
bool
position_parse_lsn(const char *text, XLogRecPtr *lsn)
{
	bool		invalid;

	*lsn = pg_lsn_in_internal(trim(text), &invalid);
	return !invalid;
}

/*
 * Parses an LSN written as one decimal number, as connectors store their
 * offset. The WAL starts with segment 1, so a small number such as a year is
 * none.
 */
static bool
parse_offset(const char *text, XLogRecPtr *lsn)
{
	const char *digits = trim(text);
	char	   *end;

	errno = 0;
	*lsn = strtoull(digits, &end, 10);
	return isdigit((unsigned char) digits[0]) && *end == '\0' && errno == 0 &&
		*lsn >= (XLogRecPtr) wal_segment_size;
}

/* Parses a time in any form that the server accepts.  False if the text is none. */
static bool
parse_time(const char *text, TimestampTz *time)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile bool valid = true;

	PG_TRY();
	{
		*time = DatumGetTimestampTz(DirectFunctionCall3(timestamptz_in, CStringGetDatum(text),
														ObjectIdGetDatum(InvalidOid),
														Int32GetDatum(-1)));
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		valid = false;
	}
	PG_END_TRY();
	return valid;
}

/*
 * A number such as 20261225 is a date wherever that date would be valid.  If
 * it could also be a decimal offset, the caller is warned.
 */
static PositionArg
parse_position(const char *text, bool is_end)
{
	TimestampTz time = 0;
	bool		is_number;
	bool		is_time;
	XLogRecPtr	lsn;

	if (strlen(text) > MAX_POSITION_LENGTH)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a position cannot be longer than %d bytes", MAX_POSITION_LENGTH),
				errhint(POSITION_HINT));
	if (position_parse_lsn(text, &lsn))
		return (PositionArg) {.lsn = lsn};

	is_number = parse_offset(text, &lsn);
	is_time = parse_time(text, &time);
	if (is_number && (!is_time || lsn > MAX_DATE_NUMBER || (!is_end && time > GetCurrentTimestamp())))
		return (PositionArg) {.lsn = lsn};
	if (!is_time)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" is neither an LSN nor a time", text),
				errhint(POSITION_HINT));
	if (is_number && lsn <= wal_now() && wal_is_readable(lsn))
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("\"%s\" is taken for a date", text),
				errhint("If it is a decimal offset, write it as '%X/%X'.", LSN_FORMAT_ARGS(lsn)));
	return (PositionArg) {.is_time = true, .time = time};
}

/* Parses a start given as an LSN, a decimal offset or a time, or raises an error. */
PositionArg
position_parse(const char *text)
{
	return parse_position(text, false);
}

static PositionArg
get_argument(FunctionCallInfo fcinfo, int argno, bool is_end)
{
	Oid		   *types;
	int			count;
	Oid			type;
	Oid			output;
	bool		is_varlena;

	(void) get_func_signature(fcinfo->flinfo->fn_oid, &types, &count);
	type = types[argno];
	if (IsPolymorphicType(type))
		type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, argno));

	if (type == PG_LSNOID)
		return (PositionArg) {.lsn = PG_GETARG_LSN(argno)};
	if (type == TIMESTAMPTZOID)
		return (PositionArg) {.is_time = true, .time = PG_GETARG_TIMESTAMPTZ(argno)};
	if (type == DATEOID || type == TIMESTAMPOID)
	{
		Datum		time = DirectFunctionCall1(type == DATEOID ? date_timestamptz : timestamp_timestamptz,
											   PG_GETARG_DATUM(argno));

		return (PositionArg) {.is_time = true, .time = DatumGetTimestampTz(time)};
	}

	getTypeOutputInfo(type, &output, &is_varlena);
	return parse_position(OidOutputFunctionCall(output, PG_GETARG_DATUM(argno)), is_end);
}

/*
 * Resolves the position where a slot or a stream is to start.  A start is
 * never adjusted: one in the future is an error.
 */
XLogRecPtr
position_start(PositionArg start)
{
	if (start.is_time)
		return time_to_stream_start(start.time);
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

/* The same for the argument start_at. */
XLogRecPtr
position_start_arg(FunctionCallInfo fcinfo, int argno)
{
	require_argument(fcinfo, argno, "start_at");
	return position_start(get_argument(fcinfo, argno, false));
}

/* The argument end_at as it was given.  NULL stands for the greatest LSN. */
PositionArg
position_end_arg(FunctionCallInfo fcinfo, int argno)
{
	return PG_ARGISNULL(argno) ? (PositionArg) {.lsn = PG_UINT64_MAX} : get_argument(fcinfo, argno, true);
}

/* A time stands for the next commit, but also for any LSN since the last one. */
static bool
is_before(XLogRecPtr lsn, PositionArg start)
{
	TimestampTz next_commit;

	return !start.is_time || !wal_is_readable(lsn) ||
		(position_to_time(lsn, &next_commit) && next_commit < start.time);
}

static void
resolve_range(FunctionCallInfo fcinfo, int argno, bool has_messages, XLogRecPtr *start, XLogRecPtr *end)
{
	PositionArg first;
	PositionArg last;
	bool		reversed;

	require_argument(fcinfo, argno, "start_at");
	first = get_argument(fcinfo, argno, false);
	last = position_end_arg(fcinfo, argno + 1);
	*start = first.is_time && !has_messages ? time_to_position(first.time) : position_start(first);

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

/*
 * Resolves start_at, and end_at in the argument after it, for a range of row
 * changes.  An end that is null or in the future stands for now.
 */
void
position_range_args(FunctionCallInfo fcinfo, int argno, XLogRecPtr *start, XLogRecPtr *end)
{
	resolve_range(fcinfo, argno, false, start, end);
}

/* The same for an output plugin's stream, which can also hold messages. */
void
position_stream_args(FunctionCallInfo fcinfo, int argno, XLogRecPtr *start, XLogRecPtr *end)
{
	resolve_range(fcinfo, argno, true, start, end);
}
