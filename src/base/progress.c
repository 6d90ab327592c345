/*
 * progress.c
 *	  The rows of the progress view.
 *
 * The server's own progress reporting has one row for each backend, and knows
 * only its own commands.  A backend can have several ranges open, even inside a
 * COPY, so we keep rows of our own in shared memory.
 *
 * Progress is only information.  Without preloading, or when all rows are in
 * use, the work goes on unreported.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "replication/walsender.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "base/progress.h"

/* The lock protects "row", whose current_lsn is not used. */
typedef struct SharedRow
{
	ProgressRow row;
	pg_atomic_uint64 current_lsn;
} SharedRow;

struct Progress
{
	MemoryContextCallback on_delete;
	SharedRow  *shared;			/* NULL if this work is not reported */
};

static SharedRow *shared_rows = NULL;
static LWLock *rows_lock;

static int
row_count(void)
{
	return 2 * (MaxConnections + max_worker_processes + max_wal_senders);
}

static Size
area_size(void)
{
	return mul_size(row_count(), sizeof(SharedRow));
}

static void
area_attach(void *memory, LWLock *lock, bool is_new)
{
	shared_rows = memory;
	rows_lock = lock;
	for (int i = 0; is_new && i < row_count(); i++)
		pg_atomic_init_u64(&shared_rows[i].current_lsn, InvalidXLogRecPtr);
}

const ShmemArea progress_area = {"pg_slotctl progress", area_size, area_attach};

/* Frees the given row, or with NULL all rows of this process. */
static void
free_rows(void *row)
{
	LWLockAcquire(rows_lock, LW_EXCLUSIVE);
	for (int i = 0; i < row_count(); i++)
	{
		if (shared_rows[i].row.pid == MyProcPid && (row == NULL || row == &shared_rows[i]))
			shared_rows[i].row.pid = 0;
	}
	LWLockRelease(rows_lock);
}

static void
free_rows_at_exit(int code, Datum argument)
{
	free_rows(NULL);
}

static SharedRow *
take_row(const ProgressRow *row)
{
	static bool frees_at_exit = false;
	SharedRow  *taken = NULL;

	if (!frees_at_exit)
		on_shmem_exit(free_rows_at_exit, 0);
	frees_at_exit = true;

	LWLockAcquire(rows_lock, LW_EXCLUSIVE);
	for (int i = 0; i < row_count() && taken == NULL; i++)
	{
		if (shared_rows[i].row.pid == 0)
		{
			taken = &shared_rows[i];
			taken->row = *row;
			pg_atomic_write_u64(&taken->current_lsn, row->start_lsn);
		}
	}
	LWLockRelease(rows_lock);
	return taken;
}

/*
 * Shows a row for work on the WAL between two LSNs.  The row goes with
 * progress_end(), or with the memory context "parent", so an error leaves none.
 */
Progress *
progress_begin(MemoryContext parent, const char *phase, XLogRecPtr start_lsn, XLogRecPtr end_lsn)
{
	MemoryContext context = AllocSetContextCreate(parent, "pg_slotctl progress", ALLOCSET_SMALL_SIZES);
	Progress   *progress = MemoryContextAllocZero(context, sizeof(Progress));
	ProgressRow row = {.pid = MyProcPid, .start_lsn = start_lsn, .end_lsn = end_lsn};

	strlcpy(row.phase, phase, sizeof(row.phase));
	if (shared_rows != NULL)
		progress->shared = take_row(&row);
	if (progress->shared != NULL)
	{
		progress->on_delete = (MemoryContextCallback) {.func = free_rows, .arg = progress->shared};
		MemoryContextRegisterResetCallback(context, &progress->on_delete);
	}
	return progress;
}

/* Records how far the work has come.  Cheap enough to call for each row. */
void
progress_update(Progress *progress, XLogRecPtr current_lsn)
{
	if (progress->shared != NULL)
		pg_atomic_write_u64(&progress->shared->current_lsn, current_lsn);
}

/* Removes the row and frees "progress", which may be NULL. */
void
progress_end(Progress *progress)
{
	if (progress != NULL)
		MemoryContextDelete(GetMemoryChunkContext(progress));
}

/* Returns copies of the ProgressRows of all processes. */
List *
progress_rows(void)
{
	List	   *rows = NIL;

	if (shared_rows == NULL)
		return NIL;

	LWLockAcquire(rows_lock, LW_SHARED);
	for (int i = 0; i < row_count(); i++)
	{
		ProgressRow *row;

		if (shared_rows[i].row.pid == 0)
			continue;
		row = palloc(sizeof(ProgressRow));
		*row = shared_rows[i].row;
		row->current_lsn = pg_atomic_read_u64(&shared_rows[i].current_lsn);
		row->current_lsn = Min(Max(row->current_lsn, row->start_lsn), row->end_lsn);
		rows = lappend(rows, row);
	}
	LWLockRelease(rows_lock);
	return rows;
}
