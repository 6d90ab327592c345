/*
 * spill_radix.c
 *	  Arrays of 64-bit words in scratch space, zero wherever nothing was set.
 *
 * An array is a radix tree, no higher than its largest index needs.  Unlike a
 * hash table it keeps neighbours together, so that a walk along a table or
 * along the WAL stays cheap after the space has spilled.
 *
 * Nodes are aligned to their size, which leaves the low bits of the root's
 * address free for the height.  They never move, so the way to a leaf that was
 * used lately is noted and not walked again.
 */
#include "postgres.h"

#include "oldrow/spill_radix.h"

#define BITS_PER_LEVEL 6
#define MAX_HEIGHT 10
#define NODE_SIZE (SPARSE_ARRAY_FANOUT * sizeof(uint64))

StaticAssertDecl(SPARSE_ARRAY_FANOUT == 1 << BITS_PER_LEVEL,
				 "a node has one word for each value of a level's bits");

static inline int
height_of(SparseArray array)
{
	return (int) (array % NODE_SIZE);
}

static inline SpillAddress
root_of(SparseArray array)
{
	return array - array % NODE_SIZE;
}

static inline bool
reaches(SparseArray array, uint64 index)
{
	return array != EMPTY_SPARSE_ARRAY &&
		index >> (height_of(array) * BITS_PER_LEVEL) == 0;
}

/* The word of a node that leads to the index.  Leaves are at level 0. */
static inline SpillAddress
word_of(SpillAddress node, int level, uint64 index)
{
	return node + (index >> (level * BITS_PER_LEVEL)) % SPARSE_ARRAY_FANOUT * sizeof(uint64);
}

static inline SpillNote *
note_for(SpillArea *spill, SparseArray array, uint64 index)
{
	return spill_area_note(spill, array / NODE_SIZE + index / SPARSE_ARRAY_FANOUT);
}

static inline bool
has_leaf(const SpillNote *note, SparseArray array, uint64 index)
{
	return note->owner == array && note->key == index / SPARSE_ARRAY_FANOUT;
}

static inline void
note_leaf(SpillNote *note, SparseArray array, uint64 index, SpillAddress leaf)
{
	note->owner = array;
	note->key = index / SPARSE_ARRAY_FANOUT;
	note->address = leaf;
}

uint64
spill_radix_get(SpillArea *spill, SparseArray array, uint64 index)
{
	SpillNote  *note = note_for(spill, array, index);

	if (!reaches(array, index))
		return 0;
	if (!has_leaf(note, array, index))
	{
		SpillAddress node = root_of(array);

		for (int level = height_of(array) - 1; level > 0 && node != 0; level--)
			node = spill_area_get_word(spill, word_of(node, level, index));
		if (node == 0)
			return 0;
		note_leaf(note, array, index, node);
	}
	return spill_area_get_word(spill, word_of(note->address, 0, index));
}

/* The leaf for an index that the array reaches, made if need be. */
static SpillAddress
make_leaf(SpillArea *spill, SparseArray array, uint64 index)
{
	SpillAddress node = root_of(array);

	for (int level = height_of(array) - 1; level > 0; level--)
	{
		SpillAddress link = word_of(node, level, index);

		node = spill_area_get_word(spill, link);
		if (node == 0)
		{
			node = spill_area_append_words(spill, SPARSE_ARRAY_FANOUT);
			spill_area_set_word(spill, link, node);
		}
	}
	return node;
}

/* Set an element, whose index is below 2^60.  This may change *array. */
void
spill_radix_set(SpillArea *spill, SparseArray *array, uint64 index, uint64 value)
{
	SpillNote  *note;

	Assert(index >> (MAX_HEIGHT * BITS_PER_LEVEL) == 0);

	while (!reaches(*array, index))
	{
		SpillAddress node = spill_area_append_words(spill, SPARSE_ARRAY_FANOUT);

		spill_area_set_word(spill, node, root_of(*array));
		*array = node + height_of(*array) + 1;
	}

	note = note_for(spill, *array, index);
	if (!has_leaf(note, *array, index))
		note_leaf(note, *array, index, make_leaf(spill, *array, index));
	spill_area_set_word(spill, word_of(note->address, 0, index), value);
}
