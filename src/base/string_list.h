/*
 * string_list.h
 *	  Lists of C strings in the bytes that a caller sends to its workers.
 */
#ifndef SLOTCTL_STRING_LIST_H
#define SLOTCTL_STRING_LIST_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

extern void string_list_pack(StringInfo out, const List *strings);
extern List *string_list_unpack(StringInfo in);
extern bool string_list_has(const List *strings, const char *string);

#endif							/* SLOTCTL_STRING_LIST_H */
