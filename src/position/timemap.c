/*
 * timemap.c
 *	  Between times and positions.
 *
 * A commit is stamped before it is written, so commit times are not in WAL
 * order, and one commit's time says nothing about the commits before it.  The
 * search for a time therefore starts from a point before which every commit
 * is known to be earlier, and reads forward.  A mark is such a point.  Without
 * one, the WAL is bisected for it.  Both assume that the clock has not been
 * set back across that point.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "miscadmin.h"
#include "replication/message.h"
#include "utils/timestamp.h"

#include "history/marks.h"
#include "position/timemap.h"
#include "restart/restart_point.h"
#include "wal/wal_archive.h"
#include "wal/wal_reader.h"

/* Less WAL than this is read through rather than bisected. */
#define BISECT_BETWEEN_MARKS (UINT64CONST(32) * 1024 * 1024)
#define BISECT_WITHOUT_MARKS (UINT64CONST(1) * 1024 * 1024)

#define RECENT_XIDS 256

/*
 * A time that is later than every commit before "from", found by reading up to
 * "to" or until it is no later than "wanted".  Infinity if there is none.
 *
 * A transaction that writes a record after "from" is stamped later still.  So
 * is a checkpoint that begins after it, though only to the second.
 */
static TimestampTz
time_after_all_before(XLogRecPtr from, XLogRecPtr to, TimestampTz wanted)
{
	XLogReaderState *reader = wal_open(from, to);
	TransactionId recent[RECENT_XIDS] = {0};
	TimestampTz bound = DT_NOEND;

	while (bound > wanted && wal_next(reader))
	{
		TransactionId xid = wal_is_commit(reader) ? wal_ended_xid(reader) : XLogRecGetXid(reader);

		if (wal_is_commit(reader) && recent[xid % RECENT_XIDS] == xid)
		{
			bound = Min(bound, wal_commit_time(reader) + 1);
			break;
		}
		if (TransactionIdIsValid(xid))
			recent[xid % RECENT_XIDS] = xid;

		if (wal_is_xlog(reader, XLOG_CHECKPOINT_ONLINE) || wal_is_xlog(reader, XLOG_CHECKPOINT_SHUTDOWN))
		{
			const CheckPoint *checkpoint = (const CheckPoint *) XLogRecGetData(reader);

			if (checkpoint->redo >= from)
				bound = Min(bound, time_t_to_timestamptz(checkpoint->time + 1));
		}
	}
	wal_close(reader);
	return bound;
}

/*
 * Without a mark: looks for a readable LSN before which every commit is earlier
 * than the time, and returns whether it found one.  Otherwise *low is the oldest
 * that it could read, and *problem is what the archive said, or NULL.
 *
 * Nobody tells how far back the archive goes.  So the steps double until a
 * segment is missing, and from then on they halve.
 */
static bool
search_backward(TimestampTz time, XLogRecPtr high, XLogRecPtr *low, const char **problem)
{
	uint64		step = wal_segment_size;
	bool		has_overshot = false;

	*low = wal_oldest();
	*problem = NULL;
	if (wal_archive_is_enabled())
		*low = Min(*low, wal_segment_start(high) + wal_segment_size);
	if (time_after_all_before(*low, high, time) <= time)
		return true;

	while (wal_archive_is_enabled() && *low > wal_oldest_readable() && step >= (uint64) wal_segment_size)
	{
		XLogRecPtr	probe = *low - Min(step, *low - wal_oldest_readable());
		const char *failure = wal_archive_check(probe, NO_TIMEOUT);

		if (failure != NULL)
		{
			*problem = failure;
			has_overshot = true;
		}
		else
		{
			*low = probe;
			if (time_after_all_before(probe, high, time) <= time)
				return true;
		}
		step = has_overshot ? step / 2 : step * 2;
	}
	return false;
}

/*
 * A readable position before which no commit has this time or a later one.
 * InvalidXLogRecPtr if none can be shown.
 */
XLogRecPtr
time_lower_bound(TimestampTz time)
{
	uint64		enough = BISECT_BETWEEN_MARKS;
	Mark		low = {0};
	Mark		high = {.lsn = wal_now()};

	if (time < DT_NOEND)
		(void) marks_first(marks_from_time(time + 1, ForwardScanDirection), &high);
	if (!marks_first(marks_from_time(time, BackwardScanDirection), &low) || !wal_is_readable(low.lsn))
	{
		const char *problem;

		enough = BISECT_WITHOUT_MARKS;
		if (!search_backward(time, high.lsn, &low.lsn, &problem))
			return InvalidXLogRecPtr;
	}

	while (high.lsn > low.lsn + enough)
	{
		XLogRecPtr	middle = low.lsn + (high.lsn - low.lsn) / 2;

		if (time_after_all_before(middle, high.lsn, time) <= time)
			low.lsn = middle;
		else
			high.lsn = middle;
	}
	return low.lsn;
}

/*
 * A position after which no commit has this time or an earlier one: the mark
 * by which all that ran at the time had ended, or else now.
 */
XLogRecPtr
time_upper_bound(TimestampTz time)
{
	MarkScan   *scan = marks_from_time(time < DT_NOEND ? time + 1 : time, ForwardScanDirection);
	Mark		after;
	Mark		mark;
	bool		found = false;

	/* The first mark's time is later, but its record may be earlier. */
	if (marks_next(scan, &mark) && marks_next(scan, &after))
	{
		mark = after;
		found = mark_is_quiet(&after);
		while (!found && marks_next(scan, &mark))
			found = mark_precedes(&after, &mark);
	}
	marks_end(scan);
	return found ? mark.lsn : wal_now();
}

/* Raises an error if the time is later than the server's clock. */
void
refuse_future_time(TimestampTz time)
{
	TimestampTz now = GetCurrentTimestamp();

	if (time > now)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time %s is in the future", timestamptz_to_str(time)),
				errhint("Check the time zone; this server's clock says %s.",
						timestamptz_to_str(now)));
}

static void
refuse_old_time(TimestampTz time)
{
	char	   *hint = restart_point_hint(InvalidXLogRecPtr, InvalidXLogRecPtr);
	char	   *wanted = pstrdup(timestamptz_to_str(time));
	XLogRecPtr	oldest_wal;
	TimestampTz oldest;
	const char *problem;
	StringInfoData detail;
	Mark		mark;

	(void) search_backward(time, wal_now(), &oldest_wal, &problem);
	oldest = time_after_all_before(oldest_wal, wal_now(), DT_NOBEGIN);
	if (marks_first(marks_from_lsn(oldest_wal, ForwardScanDirection), &mark))
		oldest = Min(oldest, mark.time);

	initStringInfo(&detail);
	appendStringInfo(&detail, "The WAL before segment %s %s", wal_segment_name(oldest_wal),
					 wal_archive_is_enabled() ? "is in neither pg_wal nor the archive" : "is no longer in pg_wal");
	if (oldest != DT_NOEND)
		appendStringInfo(&detail, "; the oldest time that can be found is %s", timestamptz_to_str(oldest));
	appendStringInfoChar(&detail, '.');
	if (problem != NULL || (problem = wal_archive_advice(oldest_wal - 1)) != NULL)
		appendStringInfo(&detail, " %s", problem);

	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("time %s is too old to be found exactly", wanted),
			errdetail_internal("%s", detail.data),
			errhint("%s slotctl.lsn_at(time, exact => false) answers from the marks alone.", hint));
}

/*
 * Returns the position of a time.  *quiet_since gets the LSN from which no
 * commit precedes that position, and before which all WAL is older than the time.
 */
static XLogRecPtr
find_time(TimestampTz time, XLogRecPtr *quiet_since)
{
	XLogRecPtr	from;
	XLogRecPtr	position;
	XLogReaderState *reader;

	refuse_future_time(time);
	from = time_lower_bound(time);
	if (XLogRecPtrIsInvalid(from))
		refuse_old_time(time);

	*quiet_since = from;
	position = wal_now();
	reader = wal_open(from, position);
	wal_skim(reader, SKIM_DATA);
	wal_report_progress(reader, "looking for the time");
	while (wal_next(reader))
	{
		if (!wal_is_commit(reader))
			continue;
		if (wal_commit_time(reader) >= time)
		{
			position = reader->ReadRecPtr;
			break;
		}
		*quiet_since = reader->EndRecPtr;
	}
	wal_close(reader);
	return position;
}

/*
 * The position of the first commit at or after the time, or now if there is
 * none yet.  Raises an error for a time in the future, or one that is too old.
 */
XLogRecPtr
time_to_position(TimestampTz time)
{
	XLogRecPtr	quiet_since;

	return find_time(time, &quiet_since);
}

/* The first non-transactional message of this database in [from, to), if any. */
static XLogRecPtr
first_message(XLogRecPtr from, XLogRecPtr to)
{
	XLogReaderState *reader = wal_open(from, to);
	XLogRecPtr	lsn = InvalidXLogRecPtr;

	wal_skim(reader, SKIM_INDEXES);
	wal_report_progress(reader, "looking for messages");
	while (XLogRecPtrIsInvalid(lsn) && wal_next(reader))
	{
		const xl_logical_message *message = (const xl_logical_message *) XLogRecGetData(reader);

		if (XLogRecGetRmid(reader) == RM_LOGICALMSG_ID && !message->transactional &&
			message->dbId == MyDatabaseId)
			lsn = reader->ReadRecPtr;
	}
	wal_close(reader);
	return lsn;
}

/*
 * Like time_to_position(), for where an output plugin's stream is to start.
 *
 * A non-transactional message has no time.  One that lies between the position
 * and the commit before it may have been written after the time asked for, and
 * will be left out, so the caller is warned.
 */
XLogRecPtr
time_to_stream_start(TimestampTz time)
{
	XLogRecPtr	quiet_since;
	XLogRecPtr	position = find_time(time, &quiet_since);
	XLogRecPtr	message = first_message(quiet_since, position);

	if (!XLogRecPtrIsInvalid(message))
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("non-transactional messages before position %X/%X are left out",
					   LSN_FORMAT_ARGS(position)),
				errdetail("A time stands for the next commit. Messages have no time, and those since the previous commit may have been written after %s.",
						  timestamptz_to_str(time)),
				errhint("Start at %X/%X to get them too, with the same transactions.",
						LSN_FORMAT_ARGS(message)));
	return position;
}

/* The time of the first commit after the position; false if there is none yet. */
bool
position_to_time(XLogRecPtr position, TimestampTz *time)
{
	XLogReaderState *reader = wal_open(position, wal_now());
	bool		found = false;

	wal_skim(reader, SKIM_DATA);
	wal_report_progress(reader, "looking for the next commit");
	while (!found && wal_next(reader))
		found = wal_is_commit(reader);
	if (found)
		*time = wal_commit_time(reader);
	wal_close(reader);
	return found;
}
