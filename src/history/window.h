/*
 * window.h
 *	  The positions that history can serve.
 */
#ifndef SLOTCTL_WINDOW_H
#define SLOTCTL_WINDOW_H

#include "history/marks.h"

typedef struct Window
{
	bool		kept;			/* is there a usable keeper? */
	XLogRecPtr	held_lsn;		/* where its WAL starts */
	Mark		horizon;		/* the oldest mark it holds; lsn invalid if
								 * none */
	Mark		oldest;			/* the oldest position; lsn invalid if none
								 * yet */
	TransactionId awaited_xmin; /* else a mark with this xmin gets us further */
} Window;

extern Window window_read(void);
extern bool window_first_mark(XLogRecPtr lsn, TransactionId xmin, Mark *mark);

#endif							/* SLOTCTL_WINDOW_H */
