/*
 * hash_table.h
 *	  Making a hash table of the usual kind.
 */
#ifndef SLOTCTL_HASH_TABLE_H
#define SLOTCTL_HASH_TABLE_H

#include "utils/hsearch.h"

/* Keys are compared byte by byte, so they must have no padding. */
static inline HTAB *
hash_table_create(const char *name, Size key_size, Size entry_size, MemoryContext context)
{
	HASHCTL		control = {.keysize = key_size, .entrysize = entry_size, .hcxt = context};

	return hash_create(name, 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

#endif							/* SLOTCTL_HASH_TABLE_H */
