/*
 * state_file.c
 *	  Keeping a small struct in a file across restarts.
 *
 * The file holds the struct's bytes and their checksum.  One of another size,
 * such as another version's, counts as missing.  So this suits only state
 * whose loss is harmless.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"
#include "storage/fd.h"

#include "base/file_replace.h"
#include "base/state_file.h"

static pg_crc32c
checksum_of(const void *state, size_t size)
{
	pg_crc32c	checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, state, size);
	FIN_CRC32C(checksum);
	return checksum;
}

/* Reads *state.  If the file is missing or invalid, zeroes it and returns false. */
bool
state_file_read(const char *path, void *state, size_t size)
{
	FILE	   *file = AllocateFile(path, PG_BINARY_R);
	pg_crc32c	checksum;
	bool		valid = false;

	if (file != NULL)
	{
		valid = fread(state, size, 1, file) == 1 && fread(&checksum, sizeof(checksum), 1, file) == 1 &&
			fgetc(file) == EOF && EQ_CRC32C(checksum, checksum_of(state, size));
		(void) FreeFile(file);
	}
	if (!valid)
		memset(state, 0, size);
	return valid;
}

/* Replaces the file atomically and durably.  A failure is reported at elevel. */
void
state_file_write(const char *path, const void *state, size_t size, int elevel)
{
	pg_crc32c	checksum = checksum_of(state, size);
	char	   *bytes = palloc(size + sizeof(checksum));

	memcpy(bytes, state, size);
	memcpy(bytes + size, &checksum, sizeof(checksum));
	if (!file_replace(path, bytes, size + sizeof(checksum), true))
		ereport(elevel,
				errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", path));
	pfree(bytes);
}
