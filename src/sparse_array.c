/*
 * sparse_array.c
 *	  Arrays of 64-bit words in scratch space, zero wherever nothing was set.
 *
 * An array is a radix tree, no higher than its largest index needs.  Unlike a
 * hash table it keeps neighbours together, so that a walk along a table or
 * along the WAL stays cheap after the space has spilled.
 *
 * Nodes are aligned to their size, which leaves the low bits of the root's
 * address free for the height.
 */
#include "postgres.h"

#include "sparse_array.h"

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

/*
 * The word of a node that leads to the index.  Leaves are at level 0.
 */
static inline ScratchAddress
word_of(ScratchAddress node, int level, uint64 index)
{
	return node + (index >> (level * BITS_PER_LEVEL)) % SPARSE_ARRAY_FANOUT * sizeof(uint64);
}

uint64
sparse_array_get(Scratch *scratch, SparseArray array, uint64 index)
{
	uint64		word = reaches(array, index) ? root_of(array) : 0;

	for (int level = height_of(array) - 1; level >= 0 && word != 0; level--)
		word = scratch_get_word(scratch, word_of(word, level, index));
	return word;
}

/*
 * Set an element, whose index is below 2^60.  This may change *array.
 */
void
sparse_array_set(Scratch *scratch, SparseArray *array, uint64 index, uint64 value)
{
	ScratchAddress node;

	Assert(index >> (MAX_HEIGHT * BITS_PER_LEVEL) == 0);

	while (!reaches(*array, index))
	{
		node = scratch_append_words(scratch, SPARSE_ARRAY_FANOUT);
		scratch_set_word(scratch, node, root_of(*array));
		*array = node + height_of(*array) + 1;
	}

	node = root_of(*array);
	for (int level = height_of(*array) - 1; level > 0; level--)
	{
		ScratchAddress link = word_of(node, level, index);

		node = scratch_get_word(scratch, link);
		if (node == 0)
		{
			node = scratch_append_words(scratch, SPARSE_ARRAY_FANOUT);
			scratch_set_word(scratch, link, node);
		}
	}
	scratch_set_word(scratch, word_of(node, 0, index), value);
}
