/*
 * append.h
 *	  Appending short pieces to a StringInfo without a function call.
 *
 * A row is made of dozens of pieces, and the server's functions for this took
 * a sixth of a worker's time.
 */
#ifndef SLOTCTL_APPEND_H
#define SLOTCTL_APPEND_H

#include "lib/stringinfo.h"

static inline void
make_room(StringInfo out, int length)
{
	if (unlikely(length >= out->maxlen - out->len))
		enlargeStringInfo(out, length);
}

/* Like memcpy(), but most pieces are copied as two blocks that may overlap. */
static inline void
copy_bytes(char *to, const char *from, int length)
{
	if (length > 16 || length < 2)
		memcpy(to, from, length);
	else if (length >= 8)
	{
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	}
	else if (length >= 4)
	{
		memcpy(to, from, 4);
		memcpy(to + length - 4, from + length - 4, 4);
	}
	else
	{
		memcpy(to, from, 2);
		memcpy(to + length - 2, from + length - 2, 2);
	}
}

/* Unlike the server's functions, this leaves the string unterminated. */
static inline void
append_bytes(StringInfo out, const void *data, int length)
{
	make_room(out, length);
	copy_bytes(out->data + out->len, data, length);
	out->len += length;
}

static inline void
append_string(StringInfo out, const char *string)
{
	append_bytes(out, string, strlen(string));
}

#define append_constant(out, string) append_bytes(out, "" string, sizeof(string) - 1)

#endif							/* SLOTCTL_APPEND_H */
