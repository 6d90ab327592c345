/*
 * range_callback.c
 *	  In a worker: having a function called in the midst of a transaction's replay.
 *
 * The call is queued as a transactional message.  So it comes back in order
 * with the transaction's changes, survives a spill, and does not come at all
 * from a subtransaction that was rolled back.  The plugin never sees it.
 *
 * Any user can write messages to the WAL.  Ours are told from those by a prefix
 * that is drawn at random in this process, after that WAL was written.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "range/range_callback.h"

#define PREFIX_BYTES 16

/* A message holds the function's address, and from this offset on its data. */
#define DATA_OFFSET MAXALIGN(sizeof(ReplayCallback))

static ReorderBuffer *reorder;
static ReorderBufferMessageCB pass_to_plugin;
static char own_prefix[2 * PREFIX_BYTES + 1];

static void
on_message(ReorderBuffer *buffer, ReorderBufferTXN *transaction, XLogRecPtr lsn,
		   bool transactional, const char *prefix, Size size, const char *message)
{
	ReplayCallback function;

	if (strcmp(prefix, own_prefix) != 0)
	{
		pass_to_plugin(buffer, transaction, lsn, transactional, prefix, size, message);
		return;
	}
	memcpy(&function, message, sizeof(function));
	function(transaction, lsn, message + DATA_OFFSET, size - DATA_OFFSET);
}

/* Call once, before any record of the range is decoded. */
void
range_callback_init(ReorderBuffer *buffer)
{
	char		bytes[PREFIX_BYTES];

	if (!pg_strong_random(bytes, sizeof(bytes)))
		elog(ERROR, "could not generate a random message prefix");
	(void) hex_encode(bytes, sizeof(bytes), own_prefix);

	reorder = buffer;
	pass_to_plugin = buffer->message;
	buffer->message = on_message;
}

/*
 * Has the function called, with a copy of the data, when the replay of a
 * transaction or subtransaction reaches lsn.  That must not precede the LSN of
 * anything queued for xid before.
 */
void
range_callback_queue(TransactionId xid, XLogRecPtr lsn, ReplayCallback function,
					 const void *data, Size size)
{
	char	   *message = palloc0(DATA_OFFSET + size);

	memcpy(message, &function, sizeof(function));
	memcpy(message + DATA_OFFSET, data, size);
	ReorderBufferQueueMessage(reorder, xid, NULL, lsn, true, own_prefix, DATA_OFFSET + size, message);
	pfree(message);
}
