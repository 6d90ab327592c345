/*
 * window.h
 *	  The positions that history can serve.
 */
#ifndef SLOTCTL_WINDOW_H
#define SLOTCTL_WINDOW_H

#include "history/marks.h"
#include "history/window_state.h"

#define WINDOW_PG_XACT_DETAIL "The server has removed the commit status of earlier transactions from pg_xact."

typedef struct Window
{
	bool		kept;			/* is there a usable keeper? */
	XLogRecPtr	held_lsn;		/* where its WAL in pg_wal starts */
	Mark		horizon;		/* the window's first mark; lsn invalid if
								 * none */
	Mark		oldest;			/* the oldest position; lsn invalid if none
								 * yet */
	TransactionId awaited_xmin; /* else a mark with this xmin gets us further */
	WindowLimit limit;			/* why the window starts where it does */
	const char *detail;			/* a sentence about that; NULL if there is
								 * nothing to add */
} Window;

extern Window window_read(void);
extern Window window_read_for_slots(void);
extern Mark window_oldest_local(const Window *window);
extern bool window_protects(XLogRecPtr restart_lsn, TransactionId xmin, TransactionId *held);
extern bool window_first_mark(XLogRecPtr lsn, TransactionId xmin, Mark *mark);
extern XLogRecPtr window_position_after(TransactionId xid);
extern char *window_missing_wal_detail(void);

#endif							/* SLOTCTL_WINDOW_H */
