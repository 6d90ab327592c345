/*
 * change_args.c
 *	  Reading the arguments that the functions on changes have in common.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/checks.h"
#include "base/compat.h"
#include "failover/promotion.h"
#include "funcs/change_args.h"
#include "position/position.h"
#include "wal/wal_reader.h"

/*
 * Check the caller's rights, and initialize a query from a function's first
 * three arguments: start_at, end_at and tables.  A name that matches no table
 * is reported at unmatched_level once the range has been read.
 */
void
change_args_read(ChangeQuery *query, FunctionCallInfo fcinfo, int unmatched_level)
{
	require_replication();
	promotion_check_wait();

	change_query_init(query);
	position_range_args(fcinfo, 0, &query->start, &query->end);
	if (!PG_ARGISNULL(2))
		query->tables = table_filter_parse(PG_GETARG_ARRAYTYPE_P(2), unmatched_level);
}

/* Limit a query to the transactions in an argument of type xid[], unless NULL. */
void
change_args_read_xids(ChangeQuery *query, FunctionCallInfo fcinfo, int argument)
{
	ArrayType  *array;
	TransactionId *xids;
	int			count;

	if (PG_ARGISNULL(argument))
		return;

	array = PG_GETARG_ARRAYTYPE_P(argument);
	if (array_contains_nulls(array))
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("transaction ID must not be null"));

	count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	xids = palloc(count * sizeof(TransactionId));
	memcpy(xids, ARR_DATA_PTR(array), count * sizeof(TransactionId));
	change_query_set_xids(query, xids, count);
}

static void
warn_of_future_end(const char *end)
{
	ereport(WARNING,
			errcode(ERRCODE_WARNING),
			errmsg("end_at %s is in the future", end),
			errdetail("The range ends now, at %s, and so includes all later work.",
					  timestamptz_to_str(GetCurrentTimestamp())),
			errhint("Check end_at and its time zone. Pass NULL to mean now."));
}

/* Warns if the end is a commit's own time or LSN, as copied from change_log. */
static void
warn_of_commit_at_end(const ChangeQuery *query, PositionArg end)
{
	XLogReaderState *reader = wal_open(query->end, query->end + 1);

	if (wal_next(reader) && wal_is_commit(reader) && change_query_has_xid(query, wal_ended_xid(reader)) &&
		(end.is_time ? wal_commit_time(reader) == end.time : reader->ReadRecPtr == end.lsn))
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("transaction %u commits exactly at end_at, and is left out", wal_ended_xid(reader)),
				errdetail("A range includes its start, but not its end."),
				errhint("To include that transaction, pass '%X/%X' as end_at.",
						LSN_FORMAT_ARGS(reader->EndRecPtr)));
	wal_close(reader);
}

/*
 * For a function that acts on the changes: warn if its second argument, end_at,
 * probably does not mean what the caller thinks.  The query has been read from
 * the arguments, with any transactions.
 */
void
change_args_check_end(const ChangeQuery *query, FunctionCallInfo fcinfo)
{
	PositionArg end = position_end_arg(fcinfo, 1);

	if (end.is_time ? TIMESTAMP_IS_NOEND(end.time) : end.lsn == PG_UINT64_MAX)
		return;

	if (end.is_time && end.time > GetCurrentTimestamp())
		warn_of_future_end(pstrdup(timestamptz_to_str(end.time)));
	else if (!end.is_time && wal_is_future(end.lsn))
		warn_of_future_end(psprintf("%X/%X", LSN_FORMAT_ARGS(end.lsn)));
	else if (wal_is_readable(query->end))
		warn_of_commit_at_end(query, end);
}
