/*
 * unreadable.h
 *	  Commands that make earlier WAL unreadable, although a slot holds it.
 */
#ifndef SLOTCTL_UNREADABLE_H
#define SLOTCTL_UNREADABLE_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

/* Kinds of events, as bits. */
#define UNREADABLE_DATABASE_MOVED 0x01	/* stops every reader */
#define UNREADABLE_TABLE_DROPPED 0x02	/* a user catalog table: stops slots */
#define UNREADABLE_CATALOG_REWRITTEN 0x04	/* stops readers that lack the
											 * rewrite's mapping files */

typedef struct UnreadableEvent
{
	int			kind;
	TransactionId xid;			/* has committed; may be a subtransaction */
	const char *detail;			/* a sentence for the user */
} UnreadableEvent;

extern List *unreadable_events(int kinds, TransactionId xmin);
extern const UnreadableEvent *unreadable_newest(int kinds, TransactionId xmin);
extern const char *unreadable_refusal(int kinds, TransactionId xmin, XLogRecPtr from,
									  XLogRecPtr position);

#endif							/* SLOTCTL_UNREADABLE_H */
