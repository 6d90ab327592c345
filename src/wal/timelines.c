/*
 * timelines.c
 *	  This server's timeline and its ancestors.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "wal/timelines.h"

/* The timeline being written, or on a standby the one being replayed. */
TimeLineID
timeline_current(void)
{
	TimeLineID	timeline;

	if (RecoveryInProgress())
		(void) GetXLogReplayRecPtr(&timeline);
	else
		(void) flushed_wal_end(&timeline);
	return timeline;
}

/*
 * The TimeLineHistoryEntry of the current timeline and of each ancestor,
 * newest first.  The list stays valid for the life of the process.
 */
List *
timeline_history(void)
{
	static List *history = NIL;
	TimeLineID	current = timeline_current();

	if (history == NIL || ((TimeLineHistoryEntry *) linitial(history))->tli != current)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		history = readTimeLineHistory(current);
		MemoryContextSwitchTo(caller);
	}
	return history;
}

/* The timeline that wrote the byte at lsn. */
TimeLineID
timeline_at(XLogRecPtr lsn)
{
	return tliOfPointInHistory(lsn, timeline_history());
}

/* The timeline that wrote the last byte before the position. */
TimeLineID
timeline_before(XLogRecPtr position)
{
	return timeline_at(XLogRecPtrIsInvalid(position) ? position : position - 1);
}

/* Where the current timeline begins; InvalidXLogRecPtr for the first. */
XLogRecPtr
timeline_begin(void)
{
	return ((TimeLineHistoryEntry *) linitial(timeline_history()))->begin;
}

/* Where we left a timeline; InvalidXLogRecPtr unless it is an ancestor. */
XLogRecPtr
timeline_switchpoint(TimeLineID ancestor)
{
	List	   *history = timeline_history();

	if (!tliInHistory(ancestor, history))
		return InvalidXLogRecPtr;
	return tliSwitchPoint(ancestor, history, NULL);
}
