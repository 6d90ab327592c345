/*
 * temp_file.c
 *	  Unbuffered access to a temporary file, whole or with an error.
 *
 * A BufFile would take a system call for every 8kB, and cannot shrink.
 */
#include "postgres.h"

#include "utils/wait_event.h"

#include "base/temp_file.h"

/* A short write is taken for a full disk. */
void
temp_file_write(File file, off_t offset, void *data, int size)
{
	if (FileWrite(file, data, size, offset, WAIT_EVENT_BUFFILE_WRITE) != size)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", FilePathName(file)));
}

/* Reading past the end of the file is an error. */
void
temp_file_read(File file, off_t offset, void *data, int size)
{
	ssize_t		got = FileRead(file, data, size, offset, WAIT_EVENT_BUFFILE_READ);

	if (got < 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", FilePathName(file)));
	if (got != size)
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("could not read file \"%s\": read %zd of %d", FilePathName(file), got, size));
}

/* Cuts the file down to that size. */
void
temp_file_truncate(File file, off_t size)
{
	if (FileTruncate(file, size, WAIT_EVENT_BUFFILE_TRUNCATE) < 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not truncate file \"%s\": %m", FilePathName(file)));
}
