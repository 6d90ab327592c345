/*
 * range_spill.c
 *	  In a worker: holding the reorder buffer's spill files to temp_file_limit.
 *
 * The server writes them into the slot's directory, applies no limit, and has
 * no hook.  We notice a spill afterwards, by the buffer having shrunk, so the
 * limit can be passed for a moment by one logical_decoding_work_mem.
 *
 * Measuring the directory takes a system call for each file, and there is a
 * file for each subtransaction.  So we keep an estimate that errs on the high
 * side, and measure only when that passes the limit.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "storage/fd.h"

#include "base/compat.h"
#include "range/range_spill.h"

/* A change takes less than this many times its memory on disk. */
#define DISK_PER_MEMORY 2

static uint64 estimate = 0;

static uint64
measure_spill_files(void)
{
	char	   *path = psprintf("pg_replslot/%s", NameStr(MyReplicationSlot->data.name));
	DIR		   *directory = AllocateDir(path);
	const struct dirent *entry;
	uint64		total = 0;

	while ((entry = ReadDir(directory, path)) != NULL)
	{
		char		file[2 * MAXPGPATH];
		struct stat status;

		snprintf(file, sizeof(file), "%s/%s", path, entry->d_name);
		if (strncmp(entry->d_name, "xid", 3) == 0 && stat(file, &status) == 0)
			total += status.st_size;
	}
	FreeDir(directory);
	pfree(path);
	return total;
}

/*
 * To be called after each record that does not end a transaction, with the
 * buffer's size before it, if temp_file_limit is set.  Raises an error if the
 * spill files are too large.
 */
void
range_spill_check(const ReorderBuffer *buffer, Size size_before, XLogReaderState *record)
{
	uint64		limit = (uint64) temp_file_limit * 1024;
	Size		length = XLogRecGetTotalLen(record);

	/* A large change can go straight to disk, and leave the size as it was. */
	if (buffer->size >= size_before && (length < BLCKSZ || buffer->size >= size_before + length))
		return;

	estimate += DISK_PER_MEMORY * (size_before + Max(length, BLCKSZ) - buffer->size);
	if (estimate > limit && (estimate = measure_spill_files()) > limit)
		ereport(ERROR,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("decoding the range needs more disk space than temp_file_limit allows (%dkB)",
					   temp_file_limit),
				errdetail("The transactions that are open at %X/%X do not fit in logical_decoding_work_mem.",
						  LSN_FORMAT_ARGS(record->ReadRecPtr)),
				errhint("Raise temp_file_limit or logical_decoding_work_mem."));
}
