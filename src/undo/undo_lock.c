/*
 * undo_lock.c
 *	  Locking an undo's tables without deadlocking with their writers.
 *
 * No order of row locks suits every application, so an undo takes none.  It
 * locks its tables in EXCLUSIVE mode, which admits only plain reads, and from
 * then on waits for nobody.
 *
 * Getting several such locks could itself deadlock with a transaction that
 * writes the same tables in another order.  So we wait for any lock but the
 * first only briefly: never beyond half of deadlock_timeout since the try began.
 * Then we give up all of them, before anyone who has queued behind us checks for
 * a deadlock, and start again with the table that we did not get.  That wait and
 * the pause after it are random, and mostly short.  Writers that we release
 * together would otherwise get in our way in the same manner every time.  If the
 * first lock alone took that long, as when an autovacuum had to be canceled, the
 * queued writers' checks may be due at any moment, and we do not wait at all.
 *
 * Writers queue behind us while we wait, so even the wait for the first lock is
 * limited, and we pause before the next try.  The limit is long enough for the
 * server to cancel an autovacuum that is in the way, and grows with each try.
 *
 * The method is here twice: in C, and in PL/pgSQL for scripts.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/pause.h"
#include "deparse/value_text.h"
#include "undo/undo_lock.h"

/* The wait for the first lock, in multiples of deadlock_timeout. */
#define FIRST_PATIENCE 2
#define MAX_PATIENCE 32

#define MIN_PAUSE_SPAN_MS 20

static char *
table_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid));
}

static int64
milliseconds_since(TimestampTz start)
{
	return TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());
}

static double
random_fraction(void)
{
	return random() / ((double) PG_INT32_MAX + 1);
}

static void
sleep_for(int64 milliseconds)
{
	TimestampTz start = GetCurrentTimestamp();

	while (milliseconds_since(start) < milliseconds)
		pause_for_latch(Max(milliseconds - milliseconds_since(start), 1), PAUSE_UNDO_RETRY);
}

static void
lock_at_once(Oid relid)
{
	if (!ConditionalLockRelationOid(relid, ExclusiveLock))
		ereport(ERROR,
				errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not obtain lock on table %s", table_name(relid)));
}

/* Lock a table, or raise an error after this many milliseconds, but at least one. */
static void
lock_within(Oid relid, int64 milliseconds)
{
	int			level = NewGUCNestLevel();

	(void) set_config_option("lock_timeout", psprintf("%d", (int) Min(Max(milliseconds, 1), INT_MAX)),
							 PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	LockRelationOid(relid, ExclusiveLock);

	/* The timer may have gone off just as the lock was granted. */
	CHECK_FOR_INTERRUPTS();
	AtEOXact_GUC(true, level);
}

/* Lock all tables and return InvalidOid, or lock none and return the one in the way. */
static Oid
try_locks(List *relids, int64 first_wait, int64 later_waits)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	TimestampTz start = GetCurrentTimestamp();
	volatile Oid waiting_for = InvalidOid;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		for (int i = 0; i < list_length(relids); i++)
		{
			waiting_for = list_nth_oid(relids, i);
			if (i == 0)
				lock_within(waiting_for, first_wait);
			else if (milliseconds_since(start) <= DeadlockTimeout / 2)
				lock_within(waiting_for, later_waits - milliseconds_since(start));
			else
				lock_at_once(waiting_for);
		}
		waiting_for = InvalidOid;
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		ErrorData  *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		CurrentResourceOwner = owner;
		if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
			ReThrowError(error);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	return waiting_for;
}

/*
 * Lock the tables with these OIDs until the end of the transaction.
 * lock_timeout limits the time for all of them together.
 */
void
undo_lock_tables(List *relids)
{
	TimestampTz start = GetCurrentTimestamp();
	int64		allowed = LockTimeout > 0 ? LockTimeout : PG_INT64_MAX;
	int			patience = FIRST_PATIENCE;

	while (relids != NIL)
	{
		TimestampTz tried = GetCurrentTimestamp();
		int64		left = allowed - milliseconds_since(start);
		Oid			busy = try_locks(relids, Min(left, (int64) patience * DeadlockTimeout),
									 Min(left, (int64) (pow(random_fraction(), 6) * DeadlockTimeout / 2)));
		int64		pause = random_fraction() * (2 * milliseconds_since(tried) + MIN_PAUSE_SPAN_MS);

		if (!OidIsValid(busy))
			return;

		if (busy == linitial_oid(relids))
		{
			pause = DeadlockTimeout;
			patience = Min(2 * patience, MAX_PATIENCE);
		}
		sleep_for(Min(pause, allowed - milliseconds_since(start)));
		if (milliseconds_since(start) >= allowed)
			ereport(ERROR,
					errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("canceling statement due to lock timeout"),
					errdetail("An undo waits until no other transaction is writing to table %s.",
							  table_name(busy)),
					errhint("pg_locks shows who holds locks on it."));
		relids = lcons_oid(busy, list_delete_oid(list_copy(relids), busy));
	}
}

/*
 * The body of a DO block that does the same.  Unless is_required, it leaves out
 * any table that its user may not lock, as one who can only insert may not.
 */
char *
undo_lock_block(List *relids, bool is_required)
{
	StringInfoData body;
	ListCell   *cell;

	initStringInfo(&body);
	appendStringInfoString(&body, "DECLARE\n"
						   "  tables text[] := ARRAY[");
	foreach(cell, relids)
	{
		const char *name = table_name(lfirst_oid(cell));

		if (foreach_current_index(cell) > 0)
			appendStringInfoString(&body, ", ");
		literal_write(&body, name, strlen(name));
	}

	appendStringInfo(&body, "];\n"
					 "  path text := current_setting('search_path'); timeout text := current_setting('lock_timeout');\n"
					 "  unit interval := current_setting('deadlock_timeout'); patience int := %d;\n"
					 "  deadline timestamptz; tried timestamptz; brief float8; pause interval; t text;\n"
					 "BEGIN\n"
					 "  SET LOCAL search_path = '';\n"
					 "  deadline := clock_timestamp() + nullif(timeout::interval, '0');\n"
					 "  LOOP BEGIN\n"
					 "    tried := clock_timestamp(); brief := random() ^ 6 / 2;\n"
					 "    FOREACH t IN ARRAY tables LOOP\n"
					 "%s"
					 "      PERFORM set_config('lock_timeout', greatest(1, 1000 * extract(epoch FROM\n"
					 "        least(deadline, tried + unit * CASE t WHEN tables[1] THEN patience ELSE brief END) - clock_timestamp()))::int::text, true);\n"
					 "      EXECUTE format('LOCK TABLE ONLY %%s IN EXCLUSIVE MODE %%s', t,\n"
					 "        CASE WHEN t <> tables[1] AND clock_timestamp() > tried + unit / 2 THEN 'NOWAIT' END);\n"
					 "    END LOOP;\n"
					 "    EXIT;\n"
					 "  EXCEPTION WHEN lock_not_available THEN\n"
					 "    pause := random() * (2 * (clock_timestamp() - tried) + '%d ms');\n"
					 "    IF t = tables[1] THEN pause := unit; patience := least(2 * patience, %d); END IF;\n"
					 "    PERFORM pg_sleep_until(least(deadline, clock_timestamp() + pause));\n"
					 "    IF clock_timestamp() >= deadline THEN RAISE; END IF;\n"
					 "    tables := t || array_remove(tables, t);\n"
					 "  END; END LOOP;\n"
					 "  PERFORM set_config('lock_timeout', timeout, true), set_config('search_path', path, true);\n"
					 "END",
					 FIRST_PATIENCE,
					 is_required ? "" : "      CONTINUE WHEN NOT has_table_privilege(t, 'UPDATE, DELETE, TRUNCATE');\n",
					 MIN_PAUSE_SPAN_MS, MAX_PATIENCE);
	return body.data;
}
