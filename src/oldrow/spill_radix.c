/*
 * spill_radix.c
 *	  Arrays of 64-bit words in a spill area, zero wherever nothing was set.
 *
 * An array is a radix tree, no higher than its largest index needs.  Unlike a
 * hash table it keeps neighbours together, so that a walk along a table or
 * along the WAL stays cheap after the space has spilled.
 *
 * Nodes are aligned to their size, which leaves the low bits of the root's
 * address free for the height.  They never move, so the address of a leaf
 * that was used lately is cached.
 */
#include "postgres.h"

#include "oldrow/spill_radix.h"

#define BITS_PER_LEVEL 6
#define MAX_HEIGHT 10
#define NODE_SIZE (SPILL_RADIX_FANOUT * sizeof(uint64))

StaticAssertDecl(SPILL_RADIX_FANOUT == 1 << BITS_PER_LEVEL,
				 "a node has one word for each value of a level's bits");

static inline int
height_of(SpillRadix array)
{
	return (int) (array % NODE_SIZE);
}

static inline SpillAddress
root_of(SpillRadix array)
{
	return array - array % NODE_SIZE;
}

static inline bool
reaches(SpillRadix array, uint64 index)
{
	return array != EMPTY_SPILL_RADIX &&
		index >> (height_of(array) * BITS_PER_LEVEL) == 0;
}

/* The word of a node that leads to the index.  Leaves are at level 0. */
static inline SpillAddress
word_of(SpillAddress node, int level, uint64 index)
{
	return node + (index >> (level * BITS_PER_LEVEL)) % SPILL_RADIX_FANOUT * sizeof(uint64);
}

static inline SpillShortcut *
shortcut_for(SpillArea *spill, SpillRadix array, uint64 index)
{
	return spill_area_shortcut(spill, array / NODE_SIZE + index / SPILL_RADIX_FANOUT);
}

static inline bool
has_leaf(const SpillShortcut *shortcut, SpillRadix array, uint64 index)
{
	return shortcut->owner == array && shortcut->key == index / SPILL_RADIX_FANOUT;
}

static inline void
remember_leaf(SpillShortcut *shortcut, SpillRadix array, uint64 index, SpillAddress leaf)
{
	shortcut->owner = array;
	shortcut->key = index / SPILL_RADIX_FANOUT;
	shortcut->address = leaf;
}

/* Read an element; zero if it was never set. */
uint64
spill_radix_get(SpillArea *spill, SpillRadix array, uint64 index)
{
	SpillShortcut *shortcut = shortcut_for(spill, array, index);

	if (!reaches(array, index))
		return 0;
	if (!has_leaf(shortcut, array, index))
	{
		SpillAddress node = root_of(array);

		for (int level = height_of(array) - 1; level > 0 && node != 0; level--)
			node = spill_area_get_word(spill, word_of(node, level, index));
		if (node == 0)
			return 0;
		remember_leaf(shortcut, array, index, node);
	}
	return spill_area_get_word(spill, word_of(shortcut->address, 0, index));
}

/* The leaf for an index that the array reaches, made if need be. */
static SpillAddress
make_leaf(SpillArea *spill, SpillRadix array, uint64 index)
{
	SpillAddress node = root_of(array);

	for (int level = height_of(array) - 1; level > 0; level--)
	{
		SpillAddress link = word_of(node, level, index);

		node = spill_area_get_word(spill, link);
		if (node == 0)
		{
			node = spill_area_append_words(spill, SPILL_RADIX_FANOUT);
			spill_area_set_word(spill, link, node);
		}
	}
	return node;
}

/* Set an element, whose index is below 2^60.  This may change *array. */
void
spill_radix_set(SpillArea *spill, SpillRadix *array, uint64 index, uint64 value)
{
	SpillShortcut *shortcut;

	Assert(index >> (MAX_HEIGHT * BITS_PER_LEVEL) == 0);

	while (!reaches(*array, index))
	{
		SpillAddress node = spill_area_append_words(spill, SPILL_RADIX_FANOUT);

		spill_area_set_word(spill, node, root_of(*array));
		*array = node + height_of(*array) + 1;
	}

	shortcut = shortcut_for(spill, *array, index);
	if (!has_leaf(shortcut, *array, index))
		remember_leaf(shortcut, *array, index, make_leaf(spill, *array, index));
	spill_area_set_word(spill, word_of(shortcut->address, 0, index), value);
}
