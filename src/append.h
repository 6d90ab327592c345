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

/* Unlike the server's functions, this leaves the string unterminated. */
static inline void
append_bytes(StringInfo out, const void *data, int length)
{
	make_room(out, length);
	memcpy(out->data + out->len, data, length);
	out->len += length;
}

#define append_constant(out, string) append_bytes(out, "" string, sizeof(string) - 1)

#endif							/* SLOTCTL_APPEND_H */
