/*
 * undo_spool.c
 *	  A stack of byte strings that spills to a temporary file.
 *
 * The top of the stack is in memory, each row followed by its length.  When
 * that outgrows work_mem it is appended to the file as one chunk, to be read
 * back whole.  The file shrinks as it is read, which makes room for whatever is
 * made of the rows.  A tuplestore can be read backward too, but at several
 * system calls a row.
 *
 * All pushes come before the first pop.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"

#include "base/temp_file.h"
#include "undo/undo_spool.h"

/* Larger chunks gain nothing. */
#define MAX_CHUNK_KB 4096

struct UndoSpool
{
	StringInfoData top;
	File		file;			/* -1 until something spills */
	off_t		file_size;
};

/* An empty stack, in the current memory context. */
UndoSpool *
undo_spool_create(void)
{
	UndoSpool  *stack = palloc0(sizeof(UndoSpool));

	initStringInfo(&stack->top);
	stack->file = -1;
	return stack;
}

/* In the file, a chunk too is followed by its length. */
static void
spill(UndoSpool *stack)
{
	int			length = stack->top.len;

	if (stack->file < 0)
	{
		PrepareTempTablespaces();
		stack->file = OpenTemporaryFile(false);
	}

	appendBinaryStringInfoNT(&stack->top, (char *) &length, sizeof(length));
	temp_file_write(stack->file, stack->file_size, stack->top.data, stack->top.len);
	stack->file_size += stack->top.len;
	resetStringInfo(&stack->top);
}

static void
reload(UndoSpool *stack)
{
	stack->file_size -= sizeof(int);
	temp_file_read(stack->file, stack->file_size, &stack->top.len, sizeof(int));

	/* The buffer has held this chunk before, so it is large enough. */
	stack->file_size -= stack->top.len;
	temp_file_read(stack->file, stack->file_size, stack->top.data, stack->top.len);
	temp_file_truncate(stack->file, stack->file_size);
}

void
undo_spool_push(UndoSpool *stack, const char *data, int length)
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
undo_spool_pop(UndoSpool *stack, StringInfo row)
{
	if (stack->top.len == 0)
	{
		if (stack->file_size == 0)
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
undo_spool_free(UndoSpool *stack)
{
	if (stack->file >= 0)
		FileClose(stack->file);
	pfree(stack->top.data);
	pfree(stack);
}
