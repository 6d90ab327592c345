/*
 * string_list.c
 *	  Lists of C strings in the bytes that a caller sends to its workers.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "base/string_list.h"

/* Appends the list in the form that string_list_unpack() reads. */
void
string_list_pack(StringInfo out, const List *strings)
{
	const ListCell *cell;

	pq_sendint32(out, list_length(strings));
	foreach(cell, strings)
		pq_sendbytes(out, lfirst(cell), (int) strlen(lfirst(cell)) + 1);
}

/* The strings are copies, in the current memory context. */
List *
string_list_unpack(StringInfo in)
{
	List	   *strings = NIL;

	for (uint32 n = pq_getmsgint(in, sizeof(uint32)); n > 0; n--)
		strings = lappend(strings, pstrdup(pq_getmsgrawstring(in)));
	return strings;
}

/* Does the list have an equal string? */
bool
string_list_has(const List *strings, const char *string)
{
	const ListCell *cell;

	foreach(cell, strings)
	{
		if (strcmp(lfirst(cell), string) == 0)
			return true;
	}
	return false;
}
