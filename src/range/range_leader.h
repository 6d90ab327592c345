/*
 * range_leader.h
 *	  Reading a range: background workers decode it, and the leader gives their
 *	  rows to its caller in commit order.
 */
#ifndef SLOTCTL_RANGE_LEADER_H
#define SLOTCTL_RANGE_LEADER_H

#include "access/xlogdefs.h"
#include "lib/stringinfo.h"

#include "restart/proof_scope.h"

/* What to read, and who turns it into rows. */
typedef struct RangeRequest
{
	XLogRecPtr	start;			/* the range is [start, end) */
	XLogRecPtr	end;
	const char *producer;		/* name of an exported RangeProducer */
	StringInfo	arguments;		/* bytes that only the producer understands */
	const ProofScope *scope;	/* NULL for an output plugin; otherwise the
								 * producer must keep to range_proven() */
	bool		parallel;		/* are a transaction's rows independent of
								 * which others the producer has seen? */
	bool		is_urgent;		/* may it take what is kept for an undo? */
} RangeRequest;

typedef struct RangeReader RangeReader;

extern RangeReader *range_open(const RangeRequest *request);
extern bool range_next(RangeReader *reader, StringInfo row);
extern XLogRecPtr range_reached(const RangeReader *reader);
extern void range_close(RangeReader *reader);

#endif							/* SLOTCTL_RANGE_LEADER_H */
