/*
 * scratch.c
 *	  Space that grows without bound in a bounded amount of memory.
 *
 * The space is a temporary file behind a direct-mapped cache.  Memory is taken
 * as the space grows, and the file is made only when two blocks first compete
 * for a frame.  Every block below nblocks is in its frame or in the file.
 *
 * The file outlives transactions, because decoding aborts one for each that it
 * replays.  It counts towards temp_file_limit and goes when the process exits.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "scratch.h"

#define MIN_FRAMES 4
#define MAX_FRAMES (128 * 1024)

typedef struct Frame
{
	char	   *data;			/* NULL until first used */
	uint64		block;
	bool		dirty;
} Frame;

struct Scratch
{
	MemoryContext context;		/* holds this struct and the frames */
	File		file;			/* -1 until something spills */
	ScratchAddress end;			/* the first byte not handed out */
	uint64		nblocks;
	uint32		nframes;		/* a power of two */
	Frame		frames[FLEXIBLE_ARRAY_MEMBER];
};

/*
 * Make an empty space, under the current memory context, that keeps at most
 * the given number of bytes in memory.
 */
Scratch *
scratch_create(Size memory)
{
	Size		wanted = Min(Max(memory / SCRATCH_BLOCK_SIZE, MIN_FRAMES), MAX_FRAMES);
	uint32		nframes = pg_prevpower2_32((uint32) wanted);
	MemoryContext context;
	Scratch    *scratch;

	context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl scratch",
									ALLOCSET_SMALL_SIZES);
	scratch = MemoryContextAllocZero(context,
									 offsetof(Scratch, frames) + nframes * sizeof(Frame));
	scratch->context = context;
	scratch->file = -1;
	scratch->end = sizeof(uint64);
	scratch->nframes = nframes;
	return scratch;
}

void
scratch_destroy(Scratch *scratch)
{
	if (scratch->file >= 0)
		FileClose(scratch->file);
	MemoryContextDelete(scratch->context);
}

static void
write_frame(Scratch *scratch, const Frame *frame)
{
	if (scratch->file < 0)
		scratch->file = OpenTemporaryFile(true);

	if (FileWrite(scratch->file, frame->data, SCRATCH_BLOCK_SIZE,
				  (off_t) (frame->block * SCRATCH_BLOCK_SIZE),
				  WAIT_EVENT_BUFFILE_WRITE) != SCRATCH_BLOCK_SIZE)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not write to file \"%s\": %m",
						FilePathName(scratch->file))));
}

static void
read_frame(const Scratch *scratch, const Frame *frame)
{
	int			nread = FileRead(scratch->file, frame->data, SCRATCH_BLOCK_SIZE,
								 (off_t) (frame->block * SCRATCH_BLOCK_SIZE),
								 WAIT_EVENT_BUFFILE_READ);

	if (nread < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not read file \"%s\": %m",
						FilePathName(scratch->file))));
	if (nread != SCRATCH_BLOCK_SIZE)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("could not read file \"%s\": read %d of %d",
						FilePathName(scratch->file), nread, SCRATCH_BLOCK_SIZE)));
}

/*
 * Give the frame to another block.  A block that is new starts as zeros.
 */
static pg_noinline void
load_frame(Scratch *scratch, Frame *frame, uint64 block)
{
	if (frame->data == NULL)
		frame->data = MemoryContextAlloc(scratch->context, SCRATCH_BLOCK_SIZE);
	else if (frame->dirty)
		write_frame(scratch, frame);

	frame->block = block;
	frame->dirty = (block >= scratch->nblocks);
	if (frame->dirty)
	{
		Assert(block == scratch->nblocks);
		scratch->nblocks++;
		memset(frame->data, 0, SCRATCH_BLOCK_SIZE);
	}
	else
		read_frame(scratch, frame);
}

/*
 * Where the byte at the address is in memory, until the next call.
 */
static inline char *
locate(Scratch *scratch, ScratchAddress address, bool for_writing)
{
	uint64		block = address / SCRATCH_BLOCK_SIZE;
	Frame	   *frame = &scratch->frames[block & (scratch->nframes - 1)];

	if (unlikely(frame->block != block || frame->data == NULL))
		load_frame(scratch, frame, block);
	if (for_writing)
		frame->dirty = true;
	return frame->data + address % SCRATCH_BLOCK_SIZE;
}

/*
 * How many of size bytes from the address lie in the address's block.
 */
static inline Size
part_in_block(ScratchAddress address, Size size)
{
	return Min(size, SCRATCH_BLOCK_SIZE - address % SCRATCH_BLOCK_SIZE);
}

/*
 * Add bytes directly after those added last, and return their address.
 */
ScratchAddress
scratch_append(Scratch *scratch, const void *data, Size size)
{
	ScratchAddress start = scratch->end;

	for (Size done = 0; done < size;)
	{
		Size		part = part_in_block(start + done, size - done);

		memcpy(locate(scratch, start + done, true), (const char *) data + done, part);
		done += part;
	}
	scratch->end += size;
	return start;
}

void
scratch_read(Scratch *scratch, ScratchAddress address, void *data, Size size)
{
	Assert(address + size <= scratch->end);

	for (Size done = 0; done < size;)
	{
		Size		part = part_in_block(address + done, size - done);

		memcpy((char *) data + done, locate(scratch, address + done, false), part);
		done += part;
	}
}

/*
 * Add words that are all zero, and return the address of the first.  Their
 * number is a power of two, and they fill less than a block.
 */
ScratchAddress
scratch_append_words(Scratch *scratch, int count)
{
	uint64		size = count * sizeof(uint64);
	ScratchAddress start = TYPEALIGN64(size, scratch->end);

	Assert(size < SCRATCH_BLOCK_SIZE && SCRATCH_BLOCK_SIZE % size == 0);

	(void) locate(scratch, start, true);
	scratch->end = start + size;
	return start;
}

uint64
scratch_get_word(Scratch *scratch, ScratchAddress address)
{
	uint64		word;

	memcpy(&word, locate(scratch, address, false), sizeof(word));
	return word;
}

void
scratch_set_word(Scratch *scratch, ScratchAddress address, uint64 word)
{
	memcpy(locate(scratch, address, true), &word, sizeof(word));
}
