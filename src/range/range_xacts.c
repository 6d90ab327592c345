/*
 * range_xacts.c
 *	  In a worker: which transaction a record belongs to, and how that ends.
 *
 * How a transaction ends is learned from the WAL ahead of the decoder, by a
 * second reader that skims.  pg_xact could not tell: it has no positions, may
 * have been truncated, and is updated only after the commit record is written.
 * The reader is opened at the first question and only moves forward, so all
 * answers together cost at most one more pass over the range.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/memutils.h"

#include "base/hash_table.h"
#include "range/range_xacts.h"
#include "wal/wal_reader.h"

typedef struct Subtransaction
{
	TransactionId xid;			/* hash key */
	TransactionId top;
} Subtransaction;

typedef enum Outcome
{
	OUTCOME_UNKNOWN,
	OUTCOME_OUTPUT,
	OUTCOME_NOT_OUTPUT
} Outcome;

#define OUTCOME_BITS 2
#define OUTCOMES_PER_BYTE (BITS_PER_BYTE / OUTCOME_BITS)

static XLogRecPtr range_start;
static XLogRecPtr range_stop;
static TransactionId first_xid; /* no record of the range has an older one */
static bool decodes_prepare;

static HTAB *subtransactions;
static XLogReaderState *lookahead;
static bool lookahead_is_done;
static uint8 *outcomes;			/* indexed from first_xid */
static Size outcomes_size;

/*
 * Call once.  Every transaction before xmin has ended where decoding begins.
 * With two_phase, a transaction is output when it is prepared.
 */
void
range_xacts_init(XLogRecPtr start, XLogRecPtr end, TransactionId xmin, bool two_phase)
{
	range_start = start;
	range_stop = end;
	first_xid = xmin;
	decodes_prepare = two_phase;
	subtransactions = hash_table_create("pg_slotctl subtransactions", sizeof(TransactionId),
										sizeof(Subtransaction), TopMemoryContext);
}

static TransactionId
look_up_top(TransactionId xid)
{
	const Subtransaction *known = hash_get_num_entries(subtransactions) == 0 ? NULL :
	hash_search(subtransactions, &xid, HASH_FIND, NULL);

	return known != NULL ? known->top : xid;
}

/*
 * The top-level transaction that a record belongs to or ends, if any.  Must be
 * called once for each record, in order.
 */
TransactionId
range_xacts_top(XLogReaderState *record)
{
	static Subtransaction latest = {InvalidTransactionId, InvalidTransactionId};
	TransactionId xid = XLogRecGetXid(record);
	TransactionId top = XLogRecGetTopXid(record);
	TransactionId ended = XLogRecGetRmid(record) == RM_XACT_ID ? wal_ended_xid(record) :
	InvalidTransactionId;

	/* A subtransaction names its top-level one in its first record only. */
	if (TransactionIdIsValid(top))
	{
		((Subtransaction *) hash_search(subtransactions, &xid, HASH_ENTER, NULL))->top = top;
		latest = (Subtransaction) {xid, top};
	}

	if (TransactionIdIsValid(ended))
	{
		TransactionId *subxids;

		top = look_up_top(ended);
		for (int i = wal_ended_subxids(record, &subxids) - 1; i >= 0; i--)
			(void) hash_search(subtransactions, &subxids[i], HASH_REMOVE, NULL);
		if (top != ended)
			(void) hash_search(subtransactions, &ended, HASH_REMOVE, NULL);
		return top;
	}

	/* Most records continue the transaction of the one before. */
	if (xid != latest.xid)
		latest = (Subtransaction) {xid, look_up_top(xid)};
	return latest.top;
}

static Outcome
get_outcome(TransactionId xid)
{
	uint32		index = xid - first_xid;

	if (index / OUTCOMES_PER_BYTE >= outcomes_size)
		return OUTCOME_UNKNOWN;
	return (outcomes[index / OUTCOMES_PER_BYTE] >> (index % OUTCOMES_PER_BYTE * OUTCOME_BITS)) &
		((1 << OUTCOME_BITS) - 1);
}

/* The first outcome stands: what was output when prepared may be rolled back. */
static void
set_outcome(TransactionId xid, Outcome outcome)
{
	uint32		index = xid - first_xid;
	Size		byte = index / OUTCOMES_PER_BYTE;

	if (TransactionIdPrecedes(xid, first_xid) || get_outcome(xid) != OUTCOME_UNKNOWN)
		return;

	if (byte >= outcomes_size)
	{
		Size		size = Max(2 * outcomes_size, byte + 1);

		outcomes = outcomes == NULL ? MemoryContextAllocHuge(TopMemoryContext, size) :
			repalloc_huge(outcomes, size);
		memset(outcomes + outcomes_size, 0, size - outcomes_size);
		outcomes_size = size;
	}
	outcomes[byte] |= outcome << (index % OUTCOMES_PER_BYTE * OUTCOME_BITS);
}

static void
set_outcomes(TransactionId xid, const TransactionId *subxids, int count, Outcome outcome)
{
	set_outcome(xid, outcome);
	for (int i = 0; i < count; i++)
		set_outcome(subxids[i], outcome);
}

static void
learn_outcomes(XLogReaderState *record)
{
	TransactionId ended = wal_ended_xid(record);

	if (TransactionIdIsValid(ended))
	{
		TransactionId *subxids;
		int			count = wal_ended_subxids(record, &subxids);

		set_outcomes(ended, subxids, count,
					 wal_is_commit(record) && record->ReadRecPtr >= range_start ?
					 OUTCOME_OUTPUT : OUTCOME_NOT_OUTPUT);
	}
	else if (decodes_prepare && wal_is_xact(record, XLOG_XACT_PREPARE))
	{
		xl_xact_parsed_prepare prepare;

		ParsePrepareRecord(XLogRecGetInfo(record), (xl_xact_prepare *) XLogRecGetData(record), &prepare);
		set_outcomes(prepare.twophase_xid, prepare.subxacts, prepare.nsubxacts, OUTCOME_OUTPUT);
	}
}

/*
 * Can the changes of a transaction or subtransaction that runs at the record at
 * lsn be in the range's output?  False if it is rolled back, or commits outside
 * the range.  lsn must not decrease from call to call.
 */
bool
range_xacts_is_output(TransactionId xid, XLogRecPtr lsn)
{
	if (TransactionIdPrecedes(xid, first_xid))
		return true;

	if (lookahead == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		lookahead = wal_open(lsn, range_stop);
		wal_skim(lookahead, SKIM_DATA);
		MemoryContextSwitchTo(caller);
	}
	else if (!lookahead_is_done && lookahead->ReadRecPtr < lsn)
		wal_seek(lookahead, lsn);

	while (get_outcome(xid) == OUTCOME_UNKNOWN && !lookahead_is_done)
	{
		if (wal_next(lookahead))
			learn_outcomes(lookahead);
		else
			lookahead_is_done = true;
	}
	return get_outcome(xid) == OUTCOME_OUTPUT;
}
