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

static inline ScratchAddress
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
static inline ScratchAddress
word_of(ScratchAddress node, int level, uint64 index)
{
	return node + (index >> (level * BITS_PER_LEVEL)) % SPARSE_ARRAY_FANOUT * sizeof(uint64);
}

static inline ScratchNote *
note_for(Scratch *scratch, SparseArray array, uint64 index)
{
	return scratch_note(scratch, array / NODE_SIZE + index / SPARSE_ARRAY_FANOUT);
}

static inline bool
has_leaf(const ScratchNote *note, SparseArray array, uint64 index)
{
	return note->owner == array && note->key == index / SPARSE_ARRAY_FANOUT;
}

static inline void
note_leaf(ScratchNote *note, SparseArray array, uint64 index, ScratchAddress leaf)
{
	note->owner = array;
	note->key = index / SPARSE_ARRAY_FANOUT;
	note->address = leaf;
}

uint64
sparse_array_get(Scratch *scratch, SparseArray array, uint64 index)
{
	ScratchNote *note = note_for(scratch, array, index);

	if (!reaches(array, index))
		return 0;
	if (!has_leaf(note, array, index))
	{
		ScratchAddress node = root_of(array);

		for (int level = height_of(array) - 1; level > 0 && node != 0; level--)
			node = scratch_get_word(scratch, word_of(node, level, index));
		if (node == 0)
			return 0;
		note_leaf(note, array, index, node);
	}
	return scratch_get_word(scratch, word_of(note->address, 0, index));
}

/* The leaf for an index that the array reaches, made if need be. */
static ScratchAddress
make_leaf(Scratch *scratch, SparseArray array, uint64 index)
{
	ScratchAddress node = root_of(array);

	for (int level = height_of(array) - 1; level > 0; level--)
	{
		ScratchAddress link = word_of(node, level, index);

		node = scratch_get_word(scratch, link);
		if (node == 0)
		{
			node = scratch_append_words(scratch, SPARSE_ARRAY_FANOUT);
			scratch_set_word(scratch, link, node);
		}
	}
	return node;
}

/* Set an element, whose index is below 2^60.  This may change *array. */
void
sparse_array_set(Scratch *scratch, SparseArray *array, uint64 index, uint64 value)
{
	ScratchNote *note;

	Assert(index >> (MAX_HEIGHT * BITS_PER_LEVEL) == 0);

	while (!reaches(*array, index))
	{
		ScratchAddress node = scratch_append_words(scratch, SPARSE_ARRAY_FANOUT);

		scratch_set_word(scratch, node, root_of(*array));
		*array = node + height_of(*array) + 1;
	}

	note = note_for(scratch, *array, index);
	if (!has_leaf(note, *array, index))
		note_leaf(note, *array, index, make_leaf(scratch, *array, index));
	scratch_set_word(scratch, word_of(note->address, 0, index), value);
}
