/*
 * row_stack.c
 *	  A stack of byte strings that spills to a temporary file.
 *
 * The top of the stack is in memory, each row followed by its length.  When
 * that outgrows work_mem it is written out as one chunk, to be read back whole.
 * A tuplestore can be read backward too, but at several system calls a row.
 *
 * All pushes come before the first pop.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "row_stack.h"

/* Larger chunks gain nothing. */
#define MAX_CHUNK_KB 4096

/* Where a chunk is.  Each chunk in the file starts with that of the one before. */
typedef struct ChunkAddress
{
	int			segment;
	int			length;			/* 0 if there is no such chunk */
	off_t		offset;
} ChunkAddress;

struct RowStack
{
	StringInfoData top;
	BufFile    *file;
	ChunkAddress below;			/* the chunk under the top */
};

RowStack *
row_stack_create(void)
{
	RowStack   *stack = palloc0(sizeof(RowStack));

	initStringInfo(&stack->top);
	return stack;
}

static void
spill(RowStack *stack)
{
	ChunkAddress address = {.length = stack->top.len};

	if (stack->file == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(stack));

		PrepareTempTablespaces();
		stack->file = BufFileCreateTemp(false);
		MemoryContextSwitchTo(caller);
	}

	BufFileTell(stack->file, &address.segment, &address.offset);
	BufFileWrite(stack->file, &stack->below, sizeof(ChunkAddress));
	BufFileWrite(stack->file, stack->top.data, stack->top.len);
	stack->below = address;
	resetStringInfo(&stack->top);
}

static void
reload(RowStack *stack)
{
	ChunkAddress address = stack->below;

	/* The buffer has held this chunk before, so it is large enough. */
	if (BufFileSeek(stack->file, address.segment, address.offset, SEEK_SET) != 0 ||
		BufFileRead(stack->file, &stack->below, sizeof(ChunkAddress)) != sizeof(ChunkAddress) ||
		BufFileRead(stack->file, stack->top.data, address.length) != address.length)
		ereport(ERROR,
				errcode(ERRCODE_IO_ERROR),
				errmsg("could not read changes back from a temporary file"));
	stack->top.len = address.length;
}

void
row_stack_push(RowStack *stack, const char *data, int length)
{
	int			size = MAXALIGN(length + sizeof(int));
	char	   *start;

	if (stack->top.len > 0 && stack->top.len + (Size) size >= Min(work_mem, MAX_CHUNK_KB) * 1024L)
		spill(stack);

	enlargeStringInfo(&stack->top, size);
	start = stack->top.data + stack->top.len;
	memcpy(start, data, length);
	memset(start + length, 0, size - length);
	memcpy(start + size - sizeof(int), &length, sizeof(int));
	stack->top.len += size;
}

/*
 * Point "row" at the last row pushed, which is MAXALIGNed and good until the
 * next call.  Returns false if the stack is empty.
 */
bool
row_stack_pop(RowStack *stack, StringInfo row)
{
	if (stack->top.len == 0)
	{
		if (stack->below.length == 0)
			return false;
		reload(stack);
	}

	memcpy(&row->len, stack->top.data + stack->top.len - sizeof(int), sizeof(int));
	stack->top.len -= MAXALIGN(row->len + sizeof(int));
	row->data = stack->top.data + stack->top.len;
	row->maxlen = row->cursor = 0;
	return true;
}

void
row_stack_free(RowStack *stack)
{
	if (stack->file != NULL)
		BufFileClose(stack->file);
	pfree(stack->top.data);
	pfree(stack);
}
