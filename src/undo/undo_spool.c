/*
 * undo_spool.c
 *	  A list of byte strings that spills to a file and is read in either direction.
 *
 * Items are gathered in chunks, which are written and read whole; the last
 * chunk stays in memory.  A tuplestore can be read backward too, but at several
 * system calls an item.
 *
 * Each item is followed by its padded size, so a chunk can be walked from its
 * end.  That is done once when it is loaded, to list the items.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/temp_file.h"
#include "undo/undo_spool.h"

/* Larger chunks gain nothing, and would not stay in the processor's cache. */
#define MAX_CHUNK_KB 256

typedef struct Chunk
{
	off_t		offset;
	int			size;
	int			nitems;
	Oid			tag;			/* valid if all items have it */
} Chunk;

struct UndoSpool
{
	MemoryContext context;
	List	   *chunks;			/* never empty */
	StringInfoData tail;		/* the content of the last chunk */
	File		file;			/* the other chunks; -1 if there are none */

	/* The state of a pass. */
	SpoolOrder	order;
	bool		is_last;
	int			unread;			/* the chunks before this one are still to
								 * come */
	int			run_next;		/* the chunks from here to run_end come first */
	int			run_end;
	StringInfoData loaded;
	const char **items;			/* of the current chunk, the next one last */
	int			nitems;
};

/* Make an empty spool, in a child of the current memory context. */
UndoSpool *
undo_spool_create(void)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl undo spool",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	UndoSpool  *spool = palloc0(sizeof(UndoSpool));

	spool->context = context;
	spool->chunks = list_make1(palloc0(sizeof(Chunk)));
	spool->file = -1;
	spool->items = palloc(sizeof(char *));
	initStringInfo(&spool->tail);
	initStringInfo(&spool->loaded);
	MemoryContextSwitchTo(caller);
	return spool;
}

/* Write the last chunk to the file, and return a new one. */
static Chunk *
spill(UndoSpool *spool)
{
	Chunk	   *full = llast(spool->chunks);
	Chunk	   *empty = MemoryContextAllocZero(spool->context, sizeof(Chunk));

	if (spool->file < 0)
	{
		PrepareTempTablespaces();
		spool->file = OpenTemporaryFile(false);
	}
	temp_file_write(spool->file, full->offset, spool->tail.data, full->size);
	resetStringInfo(&spool->tail);

	empty->offset = full->offset + full->size;
	spool->chunks = lappend(spool->chunks, empty);
	return empty;
}

/*
 * Add an item at the end.  Consecutive items with the same valid tag may be
 * read in any order.  This ends any pass.
 */
void
undo_spool_append(UndoSpool *spool, const void *data, int length, Oid tag)
{
	Chunk	   *chunk = llast(spool->chunks);
	int			size = MAXALIGN(length + sizeof(int));
	char	   *start;

	if (chunk->nitems > 0 && chunk->size + (Size) size >= Min(work_mem, MAX_CHUNK_KB) * 1024L)
		chunk = spill(spool);

	enlargeStringInfo(&spool->tail, size);
	start = spool->tail.data + spool->tail.len;
	memcpy(start, data, length);
	memset(start + length, 0, size - length);
	memcpy(start + size - sizeof(int), &size, sizeof(int));
	chunk->size = spool->tail.len += size;
	chunk->tag = chunk->nitems++ == 0 || chunk->tag == tag ? tag : InvalidOid;
}

/*
 * Start a pass over all items.  If no other will follow, a backward pass gives
 * up the file's space as it goes, to make room for what is made of the items.
 */
void
undo_spool_rewind(UndoSpool *spool, SpoolOrder order, bool is_last)
{
	spool->order = order;
	spool->is_last = is_last;
	spool->nitems = spool->run_next = 0;
	spool->run_end = order == SPOOL_FORWARD ? list_length(spool->chunks) : 0;
	spool->unread = list_length(spool->chunks) - spool->run_end;
}

static void
load_chunk(UndoSpool *spool, const Chunk *chunk, bool forward)
{
	const char *end = spool->tail.data + chunk->size;

	if (chunk != llast(spool->chunks))
	{
		enlargeStringInfo(&spool->loaded, chunk->size);
		temp_file_read(spool->file, chunk->offset, spool->loaded.data, chunk->size);
		end = spool->loaded.data + chunk->size;
	}

	spool->nitems = chunk->nitems;
	spool->items = repalloc(spool->items, (chunk->nitems + 1) * sizeof(char *));
	for (int i = 0; i < chunk->nitems; i++)
	{
		end -= ((const int *) end)[-1];
		spool->items[forward ? i : chunk->nitems - 1 - i] = end;
	}
}

static inline Chunk *
chunk_at(const UndoSpool *spool, int index)
{
	return list_nth(spool->chunks, index);
}

/* Load the next chunk of the pass; false if there is none. */
static bool
next_chunk(UndoSpool *spool)
{
	if (spool->run_next == spool->run_end)
	{
		Chunk	   *chunk;

		if (spool->unread == 0)
			return false;

		chunk = chunk_at(spool, --spool->unread);
		if (spool->is_last && chunk != llast(spool->chunks))
			temp_file_truncate(spool->file, chunk->offset + chunk->size);
		if (spool->order == SPOOL_BACKWARD || !OidIsValid(chunk->tag))
		{
			load_chunk(spool, chunk, false);
			return true;
		}

		spool->run_end = spool->unread + 1;
		while (spool->unread > 0 && chunk_at(spool, spool->unread - 1)->tag == chunk->tag)
			spool->unread--;
		spool->run_next = spool->unread;
	}
	load_chunk(spool, chunk_at(spool, spool->run_next++), true);
	return true;
}

/* The next item of the pass, or NULL.  It is MAXALIGNed, and valid until the next call. */
const void *
undo_spool_next(UndoSpool *spool)
{
	while (spool->nitems == 0)
	{
		if (!next_chunk(spool))
			return NULL;
	}
	return spool->items[--spool->nitems];
}

/* Release the spool's file and memory. */
void
undo_spool_free(UndoSpool *spool)
{
	if (spool->file >= 0)
		FileClose(spool->file);
	MemoryContextDelete(spool->context);
}
