/*
 * catalog_churn.c
 *	  The launcher's estimate of the dead catalog rows that keepers hold.
 *
 * A keeper's catalog_xmin holds rows in every database of the cluster.  They
 * cost the host in two ways, and each has its limit:
 *
 * - Space.  Each catalog row that is deleted or replaced leaves a NEW_CID record
 *   in the WAL.  We add up a typical size for each, and keep the sums of the
 *   latest stretches of WAL within history_max_catalog_size.
 *
 * - Time.  Looking up a relation's name steps over all the dead rows of that
 *   name, so creating the same temporary table again and again gets slower long
 *   before space matters.  A commit record has an invalidation message for each
 *   name that the transaction changed, and we count those by the name's hash.
 *
 * The result is an LSN: keepers must let go of the rows that died before it.
 *
 * The launcher gets every invalidation message of the cluster, and reads WAL
 * when some have come.  Large objects cause none, and nor does a transaction that
 * is still running, so it also samples the WAL for catalog rows.  A workload
 * without either thus costs next to nothing.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_largeobject.h"
#include "catalog/pg_statistic.h"
#include "common/hashfn.h"
#include "pgstat.h"
#include "storage/sinval.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/state_file.h"
#include "bgworker/catalog_churn.h"
#include "history/keeper.h"
#include "wal/wal_reader.h"

#define CHURN_FILE PGSTAT_STAT_PERMANENT_DIRECTORY "/pg_slotctl_churn"

/* How far to look back for the rows of a transaction that has just committed. */
#define MAX_SCAN_BYTES (UINT64CONST(64) * 1024 * 1024)

/* After this much WAL that was not read, so much of its end is sampled. */
#define SAMPLE_DISTANCE (UINT64CONST(1024) * 1024)
#define SAMPLE_BYTES (UINT64CONST(32) * 1024)

/* Typical sizes with index entries; for statistics, with their TOAST rows too. */
#define ROW_BYTES 220
#define STATISTICS_ROW_BYTES 1600
#define LARGE_OBJECT_ROW_BYTES (BLCKSZ / 4)

/* The limit on space is divided into this many stretches. */
#define STRETCHES 32

/*
 * A name's versions are counted in batches.  Under a loop, keepers hold one or
 * two batches, which about doubles the cost of creating a table.  A burst that
 * ends within LOOP_BATCHES is no loop.  Nor is a batch that takes longer than
 * LOOP_BATCH_SECONDS: the cost of such a job is small, up to MAX_BATCHES.
 */
#define BATCH_VERSIONS 200
#define LOOP_BATCHES 5
#define LOOP_BATCH_SECONDS 40
#define MAX_BATCHES 60
#define NAME_BUCKETS 8192

typedef struct Stretch
{
	XLogRecPtr	end;			/* of its last record so far; invalid if
								 * unused */
	uint64		bytes;
} Stretch;

typedef struct NameBucket
{
	int			versions;		/* in the current batch */
	int			batches;		/* complete ones */
	XLogRecPtr	batch_lsn;
	TimestampTz batch_time;
	XLogRecPtr	last_lsn;		/* the commit that was last counted */
} NameBucket;

/* Newest first.  Twice as many as needed, in case the limit is raised. */
static Stretch stretches[2 * STRETCHES];

static NameBucket names[NAME_BUCKETS];

/* The result for names.  It lapses when the loop has stopped. */
static XLogRecPtr crowded_lsn = InvalidXLogRecPtr;
static TimestampTz crowded_at;

static XLogRecPtr scanned_lsn = InvalidXLogRecPtr;
static XLogRecPtr wanted_lsn = InvalidXLogRecPtr;	/* where to scan to */
static XLogRecPtr sampled_lsn = InvalidXLogRecPtr;
static uint64 messages_seen = 0;
static bool is_saved = true;

/* Reads the sums that the last launcher left. */
void
catalog_churn_load(void)
{
	scanned_lsn = wal_end();
	(void) state_file_read(CHURN_FILE, stretches, sizeof(stretches));
}

/* Stores the sums for the next launcher. */
void
catalog_churn_save(void)
{
	if (!is_saved)
		state_file_write(CHURN_FILE, stretches, sizeof(stretches), LOG);
	is_saved = true;
}

/* Goes by the file number, so a catalog that was rewritten gets the common size. */
static int
row_bytes(const xl_heap_new_cid *row)
{
	switch (locator_number(new_cid_locator(row)))
	{
		case StatisticRelationId:
			return STATISTICS_ROW_BYTES;
		case LargeObjectRelationId:
			return LARGE_OBJECT_ROW_BYTES;
		default:
			return ROW_BYTES;
	}
}

static void
count_row(XLogReaderState *record)
{
	const xl_heap_new_cid *row = (xl_heap_new_cid *) XLogRecGetData(record);

	if (row->cmax == InvalidCommandId)
		return;
	if (stretches[0].bytes >= history_max_catalog_bytes() / STRETCHES)
	{
		catalog_churn_save();
		memmove(&stretches[1], &stretches[0], sizeof(stretches) - sizeof(Stretch));
		stretches[0].bytes = 0;
	}
	stretches[0].end = record->EndRecPtr;
	stretches[0].bytes += row_bytes(row);
	is_saved = false;
}

static void
count_version(NameBucket *name, XLogRecPtr lsn, TimestampTz time)
{
	name->last_lsn = lsn;
	if (name->versions++ == 0)
	{
		name->batch_lsn = lsn;
		name->batch_time = time;
	}
	if (name->versions < BATCH_VERSIONS)
		return;
	name->versions = 0;
	if (++name->batches >= (time - name->batch_time < LOOP_BATCH_SECONDS * USECS_PER_SEC ? LOOP_BATCHES : MAX_BATCHES))
	{
		crowded_lsn = Max(crowded_lsn, name->batch_lsn);
		crowded_at = GetCurrentTimestamp();
		name->batches = LOOP_BATCHES;
	}
}

/* A name whose versions are all from before the horizon starts from nothing. */
static void
count_names(XLogReaderState *record, XLogRecPtr horizon)
{
	xl_xact_parsed_commit commit;

	ParseCommitRecord(XLogRecGetInfo(record), (xl_xact_commit *) XLogRecGetData(record), &commit);
	for (int i = 0; i < commit.nmsgs; i++)
	{
		const SharedInvalCatcacheMsg *message = &commit.msgs[i].cc;
		NameBucket *name;

		if (message->id != RELNAMENSP && message->id != STATRELATTINH)
			continue;
		name = &names[hash_combine(message->hashValue, murmurhash32(message->dbId)) % NAME_BUCKETS];
		if (name->last_lsn == record->ReadRecPtr)
			continue;
		if (name->last_lsn < horizon)
			*name = (NameBucket) {0};
		count_version(name, record->ReadRecPtr, commit.xact_time);
	}
}

/* The invalidation message that is being accepted is our own, and tells of no catalog change. */
void
catalog_churn_ignore_message(void)
{
	messages_seen++;
}

/* Is a sample of the WAL before "end" due, and does it change a catalog row? */
static bool
sample_finds_catalog_row(XLogRecPtr end)
{
	XLogReaderState *reader;
	bool		found = false;

	if (end < Max(sampled_lsn, scanned_lsn) + SAMPLE_DISTANCE || !wal_is_present(end - SAMPLE_BYTES))
		return false;
	sampled_lsn = end;
	reader = wal_open(end - SAMPLE_BYTES, end);
	wal_skim(reader, SKIM_DATA);
	while (!found && wal_next(reader))
		found = wal_is_heap2(reader, XLOG_HEAP2_NEW_CID);
	wal_close(reader);
	return found;
}

/*
 * Counts the catalog changes since the last call.  The caller has accepted
 * invalidation messages.  Without keepers, nothing needs to be counted.  The
 * oldest window starts at "horizon", if that is valid.
 */
void
catalog_churn_observe(bool has_keepers, XLogRecPtr horizon)
{
	XLogRecPtr	end = wal_end();
	XLogRecPtr	from;
	XLogReaderState *reader;

	/*
	 * After recovery to an earlier point, the stored sums tell of WAL that is
	 * not ours.
	 */
	if (!RecoveryInProgress() && stretches[0].end > wal_end())
		memset(stretches, 0, sizeof(stretches));

	/* An asynchronous commit sends its messages before its WAL can be read. */
	if (messages_seen != SharedInvalidMessageCounter)
		wanted_lsn = RecoveryInProgress() ? end + 1 : GetXLogInsertRecPtr();
	messages_seen = SharedInvalidMessageCounter;
	if (!has_keepers)
		scanned_lsn = end;
	if (scanned_lsn >= Min(wanted_lsn, end) && !sample_finds_catalog_row(end))
		return;

	from = lsn_max(scanned_lsn, end - lsn_min(end, lsn_min(MAX_SCAN_BYTES, keeper_limit() / 2)));
	scanned_lsn = end;
	if (!wal_is_present(from))
		return;
	reader = wal_open(from, end);
	wal_skim(reader, SKIM_DATA);
	while (wal_next(reader))
	{
		if (wal_is_heap2(reader, XLOG_HEAP2_NEW_CID))
			count_row(reader);
		else if (wal_is_commit(reader))
			count_names(reader, horizon);
	}
	wal_close(reader);
}

/*
 * Returns the LSN before which keepers must not hold dead catalog rows, or
 * InvalidXLogRecPtr if they may hold all.
 */
XLogRecPtr
catalog_churn_release_lsn(void)
{
	uint64		bytes = 0;

	if (TimestampDifferenceExceeds(crowded_at, GetCurrentTimestamp(), LOOP_BATCH_SECONDS * 1000))
		crowded_lsn = InvalidXLogRecPtr;
	for (size_t i = 0; i < lengthof(stretches); i++)
	{
		bytes += stretches[i].bytes;
		if (bytes > history_max_catalog_bytes())
			return Max(stretches[i].end, crowded_lsn);
	}
	return crowded_lsn;
}
