/*
 * time_funcs.c
 *	  lsn_at(), time_at() and consistent_point().
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/checks.h"
#include "base/compat.h"
#include "history/marks.h"
#include "position/timemap.h"
#include "restart/restart_plan.h"
#include "wal/wal_segments.h"

PG_FUNCTION_INFO_V1(slotctl_lsn_at);
PG_FUNCTION_INFO_V1(slotctl_time_at);
PG_FUNCTION_INFO_V1(slotctl_consistent_point);

static void
require_wal(XLogRecPtr lsn)
{
	if (!wal_is_readable(lsn))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the WAL at %X/%X is no longer in pg_wal", LSN_FORMAT_ARGS(lsn)),
				errdetail_internal("%s The oldest segment is %s.", wal_why_missing(lsn), wal_segment_name(wal_oldest())),
				errhint("The oldest position that works is %X/%X.", LSN_FORMAT_ARGS(wal_oldest())));
}

/* The first mark of a backward scan, which must have one. */
static Mark
require_mark(MarkScan *scan)
{
	Mark		mark;

	if (marks_first(scan, &mark))
		return mark;
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("there is no mark that old"),
			marks_first(marks_from_lsn(InvalidXLogRecPtr, ForwardScanDirection), &mark) ?
			errhint("The oldest mark is at %X/%X, from %s.",
					LSN_FORMAT_ARGS(mark.lsn), timestamptz_to_str(mark.time)) :
			errhint("There are no marks at all; slotctl.history tells why."));
	pg_unreachable();
}

/* lsn_at(at_time, exact).  Unless it is to be exact, no WAL is read. */
Datum
slotctl_lsn_at(PG_FUNCTION_ARGS)
{
	TimestampTz time;
	bool		exact;

	require_monitor();
	require_argument(fcinfo, 0, "at_time");
	exact = flag_argument(fcinfo, 1, "exact");
	time = PG_GETARG_TIMESTAMPTZ(0);
	if (exact)
		PG_RETURN_LSN(time_to_position(time));

	refuse_future_time(time);
	PG_RETURN_LSN(require_mark(marks_from_time(time, BackwardScanDirection)).lsn);
}

/* time_at(lsn, exact).  NULL if nothing has committed after the position. */
Datum
slotctl_time_at(PG_FUNCTION_ARGS)
{
	XLogRecPtr	position;
	TimestampTz time;
	bool		exact;

	require_monitor();
	require_argument(fcinfo, 0, "lsn");
	exact = flag_argument(fcinfo, 1, "exact");
	position = PG_GETARG_LSN(0);
	if (position >= wal_now())
		PG_RETURN_NULL();
	if (!exact)
		PG_RETURN_TIMESTAMPTZ(require_mark(marks_from_lsn(position, BackwardScanDirection)).time);

	require_wal(position);
	if (!position_to_time(position, &time))
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(time);
}

/* consistent_point(restart_lsn).  NULL if a decoder would not be consistent yet. */
Datum
slotctl_consistent_point(PG_FUNCTION_ARGS)
{
	XLogRecPtr	point;

	require_monitor();
	require_argument(fcinfo, 0, "restart_lsn");
	require_wal(PG_GETARG_LSN(0));
	point = restart_plan_consistent_point(PG_GETARG_LSN(0));
	if (XLogRecPtrIsInvalid(point))
		PG_RETURN_NULL();
	PG_RETURN_LSN(point);
}
