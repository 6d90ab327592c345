/*
 * spill_area.c
 *	  Byte-addressed space that spills to disk beyond a given amount of memory.
 *
 * The space is a temporary file behind a direct-mapped cache.  Memory is taken
 * as the space grows, and the file is made only when two blocks first compete
 * for a frame.  Every block below nblocks is in its frame or in the file.
 *
 * Blocks are small, because most reads are of one row or one word.  Frames lie
 * side by side in extents, so that what was appended is written in large runs,
 * and can be read in such runs if it is all wanted again.
 *
 * Bytes are copied with memmove().  A compiler that knows a memcpy() to be at
 * most a block long may use a string instruction, which is slow for a row.
 *
 * The file outlives transactions, because decoding aborts one for each that it
 * replays.  It counts towards temp_file_limit and goes when the process exits.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "base/temp_file.h"
#include "oldrow/spill_area.h"

#define BLOCK_SIZE 1024
#define FRAMES_PER_EXTENT 32
#define EXTENT_SIZE (FRAMES_PER_EXTENT * BLOCK_SIZE)
#define MAX_EXTENTS (64 * 1024)

/* After so many reads in a row for one extent, all of it is read. */
#define READS_BEFORE_WHOLE_EXTENT 4

#define SHORTCUTS 256

#define NO_BLOCK PG_UINT64_MAX

typedef struct Extent
{
	uint64		blocks[FRAMES_PER_EXTENT];	/* what each frame holds */
	bool		dirty[FRAMES_PER_EXTENT];
	char		frames[FRAMES_PER_EXTENT][BLOCK_SIZE];
} Extent;

struct SpillArea
{
	MemoryContext context;		/* holds this struct and the frames */
	File		file;			/* -1 until something spills */
	SpillAddress end;			/* the first byte not handed out */
	uint64		nblocks;
	uint64		reading_from;	/* the first block of the extent read last */
	int			nreads;			/* in a row, for that extent */
	SpillShortcut shortcuts[SHORTCUTS];
	uint32		nextents;		/* a power of two */
	Extent	   *extents[FLEXIBLE_ARRAY_MEMBER]; /* NULL until first used */
};

/*
 * Make an empty space, under the current memory context, that keeps at most
 * the given number of its bytes in memory.
 */
SpillArea *
spill_area_create(Size memory)
{
	Size		wanted = Min(Max(memory / EXTENT_SIZE, 1), MAX_EXTENTS);
	uint32		nextents = pg_prevpower2_32((uint32) wanted);
	MemoryContext context;
	SpillArea  *spill;

	context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl spill area",
									ALLOCSET_SMALL_SIZES);
	spill = MemoryContextAllocZero(context,
								   offsetof(SpillArea, extents) + nextents * sizeof(Extent *));
	spill->context = context;
	spill->file = -1;
	spill->end = sizeof(uint64);
	spill->nextents = nextents;
	return spill;
}

/* Free the memory and remove the file. */
void
spill_area_destroy(SpillArea *spill)
{
	if (spill->file >= 0)
		FileClose(spill->file);
	MemoryContextDelete(spill->context);
}

/* Write a dirty frame, and those after it that continue it in the file. */
static void
write_frames(SpillArea *spill, Extent *extent, int first)
{
	uint64		block = extent->blocks[first];
	int			count = 0;

	while (first + count < FRAMES_PER_EXTENT && extent->dirty[first + count] &&
		   extent->blocks[first + count] == block + count)
		extent->dirty[first + count++] = false;

	if (spill->file < 0)
		spill->file = OpenTemporaryFile(true);
	temp_file_write(spill->file, (off_t) (block * BLOCK_SIZE),
					(char *) extent->frames + first * BLOCK_SIZE, count * BLOCK_SIZE);
}

static Extent *
create_extent(const SpillArea *spill)
{
	Extent	   *extent = MemoryContextAlloc(spill->context, sizeof(Extent));

	for (int i = 0; i < FRAMES_PER_EXTENT; i++)
	{
		extent->blocks[i] = NO_BLOCK;
		extent->dirty[i] = false;
	}
	return extent;
}

/* Give consecutive frames of an extent to these blocks, whose bytes the caller fills in. */
static char *
assign_frames(SpillArea *spill, Extent *extent, uint64 block, int count)
{
	int			first = block % FRAMES_PER_EXTENT;

	for (int i = 0; i < count; i++)
	{
		if (extent->dirty[first + i])
			write_frames(spill, extent, first + i);
		extent->blocks[first + i] = block + i;
	}
	return (char *) extent->frames + first * BLOCK_SIZE;
}

/* Read a block from the file, or its whole extent if that seems to be wanted. */
static void
read_block(SpillArea *spill, Extent *extent, uint64 block)
{
	uint64		first = block - block % FRAMES_PER_EXTENT;
	int			count = 1;
	char	   *frames;

	spill->nreads = spill->reading_from == first ? spill->nreads + 1 : 1;
	spill->reading_from = first;
	if (spill->nreads > READS_BEFORE_WHOLE_EXTENT)
	{
		block = first;
		count = (int) Min(FRAMES_PER_EXTENT, spill->nblocks - first);
		spill->nreads = 0;
	}
	frames = assign_frames(spill, extent, block, count);
	temp_file_read(spill->file, (off_t) (block * BLOCK_SIZE), frames, count * BLOCK_SIZE);
}

/* Bring a block into its frame.  A block that is new starts as zeros. */
static pg_noinline void
load_block(SpillArea *spill, Extent **place, uint64 block)
{
	if (*place == NULL)
		*place = create_extent(spill);

	if (block < spill->nblocks)
		read_block(spill, *place, block);
	else
	{
		Assert(block == spill->nblocks);
		spill->nblocks++;
		memset(assign_frames(spill, *place, block, 1), 0, BLOCK_SIZE);
		(*place)->dirty[block % FRAMES_PER_EXTENT] = true;
	}
}

/* Where the byte at the address is in memory, until the next call. */
static inline char *
locate(SpillArea *spill, SpillAddress address, bool for_writing)
{
	uint64		block = address / BLOCK_SIZE;
	Extent	  **place = &spill->extents[address / EXTENT_SIZE & (spill->nextents - 1)];
	int			frame = block % FRAMES_PER_EXTENT;

	if (unlikely(*place == NULL || (*place)->blocks[frame] != block))
		load_block(spill, place, block);
	if (for_writing)
		(*place)->dirty[frame] = true;
	return (*place)->frames[frame] + address % BLOCK_SIZE;
}

/* How many of size bytes from the address lie in the address's block. */
static inline Size
part_in_block(SpillAddress address, Size size)
{
	return Min(size, BLOCK_SIZE - address % BLOCK_SIZE);
}

/* Add bytes directly after those added last, and return their address. */
SpillAddress
spill_area_append(SpillArea *spill, const void *data, Size size)
{
	SpillAddress start = spill->end;

	for (Size done = 0; done < size;)
	{
		Size		part = part_in_block(start + done, size - done);

		memmove(locate(spill, start + done, true), (const char *) data + done, part);
		done += part;
	}
	spill->end += size;
	return start;
}

/* Copy out bytes that were appended. */
void
spill_area_read(SpillArea *spill, SpillAddress address, void *data, Size size)
{
	Assert(address + size <= spill->end);

	for (Size done = 0; done < size;)
	{
		Size		part = part_in_block(address + done, size - done);

		memmove((char *) data + done, locate(spill, address + done, false), part);
		done += part;
	}
}

/*
 * Add words that are all zero, and return the address of the first.  Their
 * number is a power of two, and they take at most half a kilobyte.
 */
SpillAddress
spill_area_append_words(SpillArea *spill, int count)
{
	uint64		size = count * sizeof(uint64);
	SpillAddress start = TYPEALIGN64(size, spill->end);

	Assert(size < BLOCK_SIZE && BLOCK_SIZE % size == 0);

	(void) locate(spill, start, true);
	spill->end = start + size;
	return start;
}

/* Read one of the words from spill_area_append_words(). */
uint64
spill_area_get_word(SpillArea *spill, SpillAddress address)
{
	uint64		word;

	memcpy(&word, locate(spill, address, false), sizeof(word));
	return word;
}

/* Overwrite such a word. */
void
spill_area_set_word(SpillArea *spill, SpillAddress address, uint64 word)
{
	memcpy(locate(spill, address, true), &word, sizeof(word));
}

/* The shortcut for a hash value.  It may hold what was stored for another. */
SpillShortcut *
spill_area_shortcut(SpillArea *spill, uint64 hash)
{
	return &spill->shortcuts[hash % SHORTCUTS];
}
