/*
 * window_state.h
 *	  What the worker remembers about a window beyond the keeper's own fields.
 */
#ifndef SLOTCTL_WINDOW_STATE_H
#define SLOTCTL_WINDOW_STATE_H

#include "access/xlogdefs.h"

#include "history/catalog_release.h"

/* Why a window starts where it does.  The values are stored on disk. */
typedef enum WindowLimit
{
	LIMIT_START,
	LIMIT_RETENTION,
	LIMIT_WAL_SIZE,
	LIMIT_CATALOG_SIZE,
	LIMIT_XID_AGE,
	LIMIT_UNREADABLE
} WindowLimit;

typedef struct WindowState
{
	WindowLimit limit;			/* what last moved the window's start */
	char		detail[256];	/* a sentence that tells more, or empty */
	CatalogRelease release;
	uint32		shared_files;	/* a hash of the shared catalogs' file
								 * numbers; 0 if not known */
	XLogRecPtr	shared_rewrite_lsn; /* after the last change to that */
} WindowState;

extern WindowState window_state_read(Oid database);
extern void window_state_set_limit(WindowState *state, WindowLimit limit, const char *detail);
extern void window_state_write(Oid database, const WindowState *state, int elevel);
extern TransactionId window_state_xmin(const WindowState *state, TransactionId held);

#endif							/* SLOTCTL_WINDOW_STATE_H */
