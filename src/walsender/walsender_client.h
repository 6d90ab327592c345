/*
 * walsender_client.h
 *	  Keeping a walsender's client served where the walsender's own loop cannot.
 */
#ifndef SLOTCTL_WALSENDER_CLIENT_H
#define SLOTCTL_WALSENDER_CLIENT_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"

/* The message that carries a stream, and two kinds of its contents. */
#define COPY_DATA 'd'
#define WAL_DATA 'w'
#define KEEPALIVE 'k'

/* The timers of one wait. */
typedef struct ClientWait
{
	TimestampTz pinged_at;
	TimestampTz checked_at;
	bool		stopping;		/* was the server shutting down then? */
} ClientWait;

extern ClientWait walsender_client_begin_wait(void);
extern void walsender_client_serve(ClientWait *wait);
extern void walsender_client_keepalive(XLogRecPtr lsn, bool request_reply);

#endif							/* SLOTCTL_WALSENDER_CLIENT_H */
