/*
 * slot_note.c
 *	  What this server knows about a slot beyond the slot's own state.
 *
 * A standby cannot write to a table, so the note is a file in the slot's
 * directory.  There it shares the slot's fate: it is dropped with the slot,
 * and neither replication, pg_basebackup nor pg_rewind copies it.
 *
 * The file is one line: format version, role, timeline, and 0 or 1 for
 * "diverged".  Later versions may only append fields.
 */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "slot_note.h"

#define NOTE_PATH "pg_replslot/%s/pg_slotctl"
#define NOTE_LINE "1 %c %u %u\n"

/* A note that is missing or unreadable has role SLOT_UNKNOWN. */
SlotNote
slot_note_read(const char *slot_name)
{
	char		path[MAXPGPATH];
	char		line[64];
	SlotNote	note = {.role = SLOT_UNKNOWN};
	FILE	   *file;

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
		note.diverged = strtoul(rest, NULL, 10) != 0;
	}
	(void) FreeFile(file);
	return note;
}

/* Durably replaces the note, unless it says so already or the slot is gone. */
void
slot_note_write(const char *slot_name, SlotNote note)
{
	SlotNote	old = slot_note_read(slot_name);
	char		path[MAXPGPATH];
	char		temporary[MAXPGPATH];
	FILE	   *file;

	if (old.role == note.role && old.timeline == note.timeline && old.diverged == note.diverged)
		return;

	snprintf(path, sizeof(path), NOTE_PATH, slot_name);
	snprintf(temporary, sizeof(temporary), NOTE_PATH ".%d", slot_name, MyProcPid);
	file = AllocateFile(temporary, PG_BINARY_W);
	if (file == NULL && errno == ENOENT)
		return;
	if (file == NULL ||
		fprintf(file, NOTE_LINE, (char) note.role, note.timeline, (unsigned) note.diverged) < 0 ||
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
