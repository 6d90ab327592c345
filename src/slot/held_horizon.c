/*
 * held_horizon.c
 *	  The durable limit on what slots may be taken to have held.
 *
 * A slot that we place where no other slot protects it gets a restart_lsn and a
 * catalog_xmin that are older than anything it has really held.  The slot
 * cannot carry a flag that says so: pg_copy_logical_replication_slot() copies
 * those two fields and nothing of ours.  So there is one limit for the whole
 * cluster, which only rises.  restart/verify_horizon.c raises and applies it.
 *
 * The limit is a file, since it must be written on a standby and without
 * preloading.  It is one line: format version, LSN in hexadecimal, and the xmin
 * with its epoch.  Later versions may only append fields.  A base backup copies
 * the file, which does no harm, as a limit can only cause a refusal.
 */
#include "postgres.h"

#include "storage/fd.h"
#include "storage/lwlock.h"

#include "base/file_replace.h"
#include "slot/held_horizon.h"

#define HORIZON_PATH "pg_logical/pg_slotctl_horizon"
#define HORIZON_LINE "1 %llX %llu\n"

/* Returns the limit, with both fields invalid if it has never been raised. */
Horizon
held_horizon_read(void)
{
	FILE	   *file = AllocateFile(HORIZON_PATH, PG_BINARY_R);
	unsigned long long lsn;
	unsigned long long xmin;
	int			fields;

	if (file == NULL && errno == ENOENT)
		return (Horizon) {InvalidXLogRecPtr, InvalidTransactionId};
	if (file == NULL)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not open file \"%s\": %m", HORIZON_PATH));
	fields = fscanf(file, HORIZON_LINE, &lsn, &xmin);
	(void) FreeFile(file);
	if (fields != 2)
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("file \"%s\" is damaged", HORIZON_PATH),
				errhint("Let the consumer of every logical slot catch up, then remove the file."));

	/* An xmin that is too old to be compared is older than any slot's. */
	if (xmin + PG_INT32_MAX <= U64FromFullTransactionId(ReadNextFullTransactionId()))
		xmin = InvalidTransactionId;
	return (Horizon) {lsn, (TransactionId) xmin};
}

static void
write_horizon(Horizon horizon)
{
	uint64		next = U64FromFullTransactionId(ReadNextFullTransactionId());
	uint64		xmin = next - (int32) ((TransactionId) next - horizon.xmin);
	char	   *line = psprintf(HORIZON_LINE, (unsigned long long) horizon.lsn, (unsigned long long) xmin);

	if (!file_replace(HORIZON_PATH, line, strlen(line), true))
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", HORIZON_PATH));
}

/*
 * Durably raises each field of the limit to the given one, which must be valid.
 * Writers exclude each other with the lock under which slots are created;
 * readers need none.
 */
void
held_horizon_raise(Horizon horizon)
{
	Horizon		old;

	LWLockAcquire(ReplicationSlotAllocationLock, LW_EXCLUSIVE);
	old = held_horizon_read();
	horizon = horizon_max(old, horizon);
	if (horizon.lsn != old.lsn || horizon.xmin != old.xmin)
		write_horizon(horizon);
	LWLockRelease(ReplicationSlotAllocationLock);
}
