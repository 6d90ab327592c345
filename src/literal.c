/*
 * literal.c
 *	  SQL string constants that fit on one line.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "append.h"
#include "literal.h"

/* False if these eight bytes may have a quote, a backslash or a line end. */
static inline bool
is_plain_word(const char *data)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	uint64		word;
	uint64		borrows;

	memcpy(&word, data, sizeof(word));
	borrows = ((word ^ ones * '\'') - ones) | ((word ^ ones * '\\') - ones) |
		(word - ones * ('\r' + 1));
	return (borrows & ~word & ones * 0x80) == 0;
}

/* So many bytes at the start surely need no escape. */
static inline int
plain_prefix(const char *data, int length)
{
	const int	word = sizeof(uint64);
	int			plain = 0;

	while (plain + word <= length && is_plain_word(data + plain))
		plain += word;
	if (plain > 0 && plain + word > length && is_plain_word(data + length - word))
		return length;
	return plain;
}

/*
 * Write a string constant that means the same whatever
 * standard_conforming_strings and backslash_quote are.
 */
void
literal_write(StringInfo out, const char *data, int length)
{
	/* The letter that stands for a byte after a backslash, or after a quote. */
	static const char escapes[256] = {
		['\''] = '\'',['\\'] = '\\',['\n'] = 'n',['\r'] = 'r'
	};
	int			nescapes = 0;
	char	   *next;

	for (int i = plain_prefix(data, length); i < length; i++)
		nescapes += escapes[(unsigned char) data[i]] != '\0';

	make_room(out, Min((Size) length + nescapes + 3, MaxAllocSize));
	next = out->data + out->len;

	if (nescapes == 0)
	{
		*next++ = '\'';
		memcpy(next, data, length);
		next += length;
	}
	else
	{
		if (memchr(data, '\\', length) || memchr(data, '\n', length) ||
			memchr(data, '\r', length))
			*next++ = 'E';
		*next++ = '\'';
		for (int i = 0; i < length; i++)
		{
			char		escape = escapes[(unsigned char) data[i]];

			if (escape != '\0')
				*next++ = escape == '\'' ? '\'' : '\\';
			*next++ = escape != '\0' ? escape : data[i];
		}
	}
	*next++ = '\'';
	*next = '\0';
	out->len = next - out->data;
}
