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

#define NOTE_PATH "pg_replslot/%s/pg_slotctl"
#define NOTE_LINE "1 %c %u %u %llX\n"

static SlotNote
read_file(const char *slot_name, XLogRecPtr *as_of)
{
	char		path[MAXPGPATH];
	char		line[64];
	SlotNote	note = {.role = SLOT_UNKNOWN};
	FILE	   *file;

	*as_of = InvalidXLogRecPtr;
	snprintf(path, sizeof(path), NOTE_PATH, slot_name);
	file = AllocateFile(path, PG_BINARY_R);
	if (file == NULL && errno == ENOENT)
		return note;
	if (file == NULL)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not open file \"%s\": %m", path));

	if (fgets(line, sizeof(line), file) != NULL && strlen(line) >= strlen("1 o 1 0") &&
		(line[2] == SLOT_ORIGINAL || line[2] == SLOT_COPY || line[2] == SLOT_IMPORTED))
	{
		char	   *rest;

		note.role = (SlotRole) line[2];
		note.timeline = (TimeLineID) strtoul(line + 3, &rest, 10);
		note.diverged = strtoul(rest, &rest, 10) != 0;
		*as_of = strtoull(rest, NULL, 16);
	}
	(void) FreeFile(file);
	return note;
}

static void
write_file(const char *slot_name, SlotNote note, XLogRecPtr as_of)
{
	char		path[MAXPGPATH];
	char		temporary[MAXPGPATH];
	FILE	   *file;

	snprintf(path, sizeof(path), NOTE_PATH, slot_name);
	snprintf(temporary, sizeof(temporary), NOTE_PATH ".%d", slot_name, MyProcPid);
	file = AllocateFile(temporary, PG_BINARY_W);
	if (file == NULL && errno == ENOENT)
		return;
	if (file == NULL ||
		fprintf(file, NOTE_LINE, (char) note.role, note.timeline, (unsigned) note.diverged,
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
SlotNote
slot_note_read(const char *slot_name)
{
	XLogRecPtr	as_of;

	return read_file(slot_name, &as_of);
}

/* Durably replaces the note, unless it says so already or the slot is gone. */
void
slot_note_write(const char *slot_name, SlotNote note)
{
	XLogRecPtr	as_of;
	SlotNote	old = read_file(slot_name, &as_of);

	if (old.role != note.role || old.timeline != note.timeline || old.diverged != note.diverged)
		write_file(slot_name, note, as_of);
}

XLogRecPtr
slot_note_as_of(const char *slot_name)
{
	XLogRecPtr	as_of;

	(void) read_file(slot_name, &as_of);
	return as_of;
}

/* Does nothing for a slot without a note. */
void
slot_note_set_as_of(const char *slot_name, XLogRecPtr lsn)
{
	SlotNote	note = slot_note_read(slot_name);

	if (note.role != SLOT_UNKNOWN)
		write_file(slot_name, note, lsn);
}
