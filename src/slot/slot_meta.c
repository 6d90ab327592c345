/*
 * slot_meta.c
 *	  What this server knows about a slot beyond the slot's own state.
 *
 * A standby cannot write to a table, so slot metadata lives in files in the
 * slot's directory.  There it shares the slot's fate: it is dropped with the
 * slot, and neither replication, pg_basebackup nor pg_rewind copies it.
 *
 * A writer need not have acquired the slot, so the directory may be gone.  That
 * is no error: the metadata would have gone with it.  But a file that appears
 * while the server is emptying the directory makes that fail.  So a writer holds
 * ReplicationSlotAllocationLock, as a checkpoint does when it saves the slots.
 *
 * Each file is one line, to which later versions may only append fields.
 *
 *	pg_slotctl			format version, role, timeline, 0 or 1 for "diverged",
 *						and the "as of" LSN in hexadecimal
 *	pg_slotctl_offered	format version and the "offered from" LSN
 *	pg_slotctl_placed	format version and the "placed at" LSN
 *
 * The last two are separate because other processes write them, also for slots
 * that have no role, and because losing them in a crash costs only a warning.
 */
#include "postgres.h"

#include "storage/fd.h"
#include "storage/lwlock.h"

#include "base/file_replace.h"
#include "slot/slot_meta.h"

#define META_FILE "pg_slotctl"
#define OFFERED_FILE "pg_slotctl_offered"
#define PLACED_FILE "pg_slotctl_placed"
#define LINE_SIZE 64

/* Reads the file's line into a buffer of LINE_SIZE.  False if there is none. */
static bool
read_line(const char *slot_name, const char *file_name, char *line)
{
	char		path[MAXPGPATH];
	FILE	   *file;
	bool		found;

	snprintf(path, sizeof(path), "pg_replslot/%s/%s", slot_name, file_name);
	file = AllocateFile(path, PG_BINARY_R);
	if (file == NULL && errno == ENOENT)
		return false;
	if (file == NULL)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not open file \"%s\": %m", path));
	found = fgets(line, LINE_SIZE, file) != NULL;
	(void) FreeFile(file);
	return found;
}

/* A failure is only logged unless the file is to be durable. */
static void
write_line(const char *slot_name, const char *file_name, const char *line, bool durable)
{
	char		path[MAXPGPATH];

	snprintf(path, sizeof(path), "pg_replslot/%s/%s", slot_name, file_name);
	LWLockAcquire(ReplicationSlotAllocationLock, LW_SHARED);
	if (!file_replace(path, line, strlen(line), durable) && errno != ENOENT)
		ereport(durable ? ERROR : LOG,
				errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", path));
	LWLockRelease(ReplicationSlotAllocationLock);
}

static SlotMeta
read_meta(const char *slot_name, XLogRecPtr *as_of)
{
	char		line[LINE_SIZE];
	SlotMeta	meta = {.role = SLOT_UNKNOWN};

	*as_of = InvalidXLogRecPtr;
	if (read_line(slot_name, META_FILE, line) && strlen(line) >= strlen("1 o 1 0") &&
		(line[2] == SLOT_ORIGINAL || line[2] == SLOT_SYNCED || line[2] == SLOT_IMPORTED))
	{
		char	   *rest;

		meta.role = (SlotRole) line[2];
		meta.timeline = (TimeLineID) strtoul(line + 3, &rest, 10);
		meta.diverged = strtoul(rest, &rest, 10) != 0;
		*as_of = strtoull(rest, NULL, 16);
	}
	return meta;
}

static void
write_meta(const char *slot_name, SlotMeta meta, XLogRecPtr as_of)
{
	char		line[LINE_SIZE];

	snprintf(line, sizeof(line), "1 %c %u %u %llX\n",
			 (char) meta.role, meta.timeline, (unsigned) meta.diverged, (unsigned long long) as_of);
	write_line(slot_name, META_FILE, line, true);
}

/* Metadata that is missing or unreadable has role SLOT_UNKNOWN. */
SlotMeta
slot_meta_read(const char *slot_name)
{
	XLogRecPtr	as_of;

	return read_meta(slot_name, &as_of);
}

/* Durably replaces the metadata, unless it is the same or the slot is gone. */
void
slot_meta_write(const char *slot_name, SlotMeta meta)
{
	XLogRecPtr	as_of;
	SlotMeta	old = read_meta(slot_name, &as_of);

	if (old.role != meta.role || old.timeline != meta.timeline || old.diverged != meta.diverged)
		write_meta(slot_name, meta, as_of);
}

/*
 * The LSN at which this server last set the slot itself, or InvalidXLogRecPtr.
 * What an older mark published for the slot is stale and must not be applied.
 */
XLogRecPtr
slot_meta_as_of(const char *slot_name)
{
	XLogRecPtr	as_of;

	(void) read_meta(slot_name, &as_of);
	return as_of;
}

/* Durably sets that LSN.  Does nothing for a slot that has no role. */
void
slot_meta_set_as_of(const char *slot_name, XLogRecPtr lsn)
{
	SlotMeta	meta = slot_meta_read(slot_name);

	if (meta.role != SLOT_UNKNOWN)
		write_meta(slot_name, meta, lsn);
}

static XLogRecPtr
read_lsn(const char *slot_name, const char *file_name)
{
	char		line[LINE_SIZE];

	if (!read_line(slot_name, file_name, line) || strncmp(line, "1 ", 2) != 0)
		return InvalidXLogRecPtr;
	return strtoull(line + 2, NULL, 16);
}

static void
write_lsn(const char *slot_name, const char *file_name, XLogRecPtr lsn)
{
	char		line[LINE_SIZE];

	snprintf(line, sizeof(line), "1 %llX\n", (unsigned long long) lsn);
	write_line(slot_name, file_name, line, false);
}

/*
 * The position from which the slot has offered every change to its consumer:
 * where it was created, or was last moved forward to.  InvalidXLogRecPtr if
 * that is not known.
 */
XLogRecPtr
slot_meta_offered_from(const char *slot_name)
{
	return read_lsn(slot_name, OFFERED_FILE);
}

/*
 * Sets that position, and raises no error.  An operating system crash can lose
 * it.
 */
void
slot_meta_set_offered_from(const char *slot_name, XLogRecPtr position)
{
	write_lsn(slot_name, OFFERED_FILE, position);
}

/*
 * The position at which a user last created, moved or restored the slot with our
 * functions, or InvalidXLogRecPtr.
 */
XLogRecPtr
slot_meta_placed_at(const char *slot_name)
{
	return read_lsn(slot_name, PLACED_FILE);
}

/* Sets that position, in the manner of slot_meta_set_offered_from(). */
void
slot_meta_set_placed_at(const char *slot_name, XLogRecPtr position)
{
	write_lsn(slot_name, PLACED_FILE, position);
}
