/*
 * file_replace.c
 *	  Giving a small file new contents in one step.
 *
 * The server's durable_rename() flushes four times where two are enough, and
 * does not leave it to the caller which failures to report.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "base/file_replace.h"

/* Writes a new file.  False, with errno set, if that fails. */
static bool
create_file(const char *path, const void *data, size_t size, bool durable)
{
	int			fd = OpenTransientFile(path, O_WRONLY | O_CREAT | O_TRUNC | PG_BINARY);
	bool		written;
	int			cause;

	if (fd < 0)
		return false;

	/* A short write sets no errno. */
	errno = ENOSPC;
	written = write(fd, data, size) == (ssize_t) size && (!durable || pg_fsync(fd) == 0);
	cause = errno;
	(void) CloseTransientFile(fd);
	errno = cause;
	return written;
}

/* Flushes the directory that has the file.  False, with errno set, if that fails. */
static bool
sync_directory_of(const char *path)
{
	char		directory[MAXPGPATH];
	int			fd;
	bool		synced;
	int			cause;

	strlcpy(directory, path, sizeof(directory));
	get_parent_directory(directory);
	fd = OpenTransientFile(directory[0] != '\0' ? directory : ".", O_RDONLY | PG_BINARY);
	if (fd < 0)
		return false;

	/* Some file systems cannot do it, and the server accepts that too. */
	synced = pg_fsync(fd) == 0 || errno == EBADF || errno == EINVAL;
	cause = errno;
	(void) CloseTransientFile(fd);
	errno = cause;
	return synced;
}

/*
 * Creates or replaces the file.  Readers find the old contents or the new, and
 * if "durable" is set, so does a restart after a crash.  Returns false, with
 * errno set, if that fails; the caller reports it.
 */
bool
file_replace(const char *path, const void *data, size_t size, bool durable)
{
	char		temporary[MAXPGPATH];
	int			cause;

	snprintf(temporary, sizeof(temporary), "%s.%d", path, MyProcPid);
	if (create_file(temporary, data, size, durable) && rename(temporary, path) == 0 &&
		(!durable || sync_directory_of(path)))
		return true;

	cause = errno;
	(void) unlink(temporary);
	errno = cause;
	return false;
}
