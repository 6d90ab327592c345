/*
 * slot_meta.c
 *	  What this server knows about a slot beyond the slot's own state.
 *
 * A standby cannot write to a table, so the note is a file in the slot's
 * directory.  There it shares the slot's fate: it is dropped with the slot,
 * and neither replication, pg_basebackup nor pg_rewind copies it.
 *
 * The file is one line: format version, role, timeline, 0 or 1 for "diverged",
 * and the "as of" LSN in hexadecimal.  Later versions may only append fields.
 */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "slot/slot_meta.h"

#define META_PATH "pg_replslot/%s/pg_slotctl"
#define META_LINE "1 %c %u %u %llX\n"

static SlotMeta
read_file(const char *slot_name, XLogRecPtr *as_of)
{
	char		path[MAXPGPATH];
	char		line[64];
	SlotMeta	meta = {.role = SLOT_UNKNOWN};
	FILE	   *file;

	*as_of = InvalidXLogRecPtr;
	snprintf(path, sizeof(path), META_PATH, slot_name);
	file = AllocateFile(path, PG_BINARY_R);
	if (file == NULL && errno == ENOENT)
		return meta;
	if (file == NULL)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not open file \"%s\": %m", path));

	if (fgets(line, sizeof(line), file) != NULL && strlen(line) >= strlen("1 o 1 0") &&
		(line[2] == SLOT_ORIGINAL || line[2] == SLOT_SYNCED || line[2] == SLOT_IMPORTED))
	{
		char	   *rest;

		meta.role = (SlotRole) line[2];
		meta.timeline = (TimeLineID) strtoul(line + 3, &rest, 10);
		meta.diverged = strtoul(rest, &rest, 10) != 0;
		*as_of = strtoull(rest, NULL, 16);
	}
	(void) FreeFile(file);
	return meta;
}

static void
write_file(const char *slot_name, SlotMeta meta, XLogRecPtr as_of)
{
	char		path[MAXPGPATH];
	char		temporary[MAXPGPATH];
	FILE	   *file;

	snprintf(path, sizeof(path), META_PATH, slot_name);
	snprintf(temporary, sizeof(temporary), META_PATH ".%d", slot_name, MyProcPid);
	file = AllocateFile(temporary, PG_BINARY_W);
	if (file == NULL && errno == ENOENT)
		return;
	if (file == NULL ||
		fprintf(file, META_LINE, (char) meta.role, meta.timeline, (unsigned) meta.diverged,
				(unsigned long long) as_of) < 0 ||
		FreeFile(file) != 0)
	{
		int			cause = errno;

		(void) unlink(temporary);
		errno = cause;
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", temporary));
	}
	(void) durable_rename(temporary, path, ERROR);
}

/* A note that is missing or unreadable has role SLOT_UNKNOWN. */
SlotMeta
slot_meta_read(const char *slot_name)
{
	XLogRecPtr	as_of;

	return read_file(slot_name, &as_of);
}

/* Durably replaces the note, unless it says so already or the slot is gone. */
void
slot_meta_write(const char *slot_name, SlotMeta meta)
{
	XLogRecPtr	as_of;
	SlotMeta	old = read_file(slot_name, &as_of);

	if (old.role != meta.role || old.timeline != meta.timeline || old.diverged != meta.diverged)
		write_file(slot_name, meta, as_of);
}

XLogRecPtr
slot_meta_as_of(const char *slot_name)
{
	XLogRecPtr	as_of;

	(void) read_file(slot_name, &as_of);
	return as_of;
}

/* Does nothing for a slot without a note. */
void
slot_meta_set_as_of(const char *slot_name, XLogRecPtr lsn)
{
	SlotMeta	meta = slot_meta_read(slot_name);

	if (meta.role != SLOT_UNKNOWN)
		write_file(slot_name, meta, lsn);
}
