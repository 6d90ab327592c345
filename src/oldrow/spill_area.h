/*
 * spill_area.h
 *	  Space that grows without bound in a bounded amount of memory.
 */
#ifndef SLOTCTL_SPILL_AREA_H
#define SLOTCTL_SPILL_AREA_H

typedef struct Scratch Scratch;

/* The number of a byte in scratch space.  Nothing is ever stored at zero. */
typedef uint64 ScratchAddress;

/* Where a user of the space may note an address that took work to find. */
typedef struct ScratchNote
{
	uint64		owner;			/* zero at first */
	uint64		key;
	ScratchAddress address;
} ScratchNote;

extern Scratch *scratch_create(Size memory);
extern void scratch_destroy(Scratch *scratch);

extern ScratchAddress scratch_append(Scratch *scratch, const void *data, Size size);
extern void scratch_read(Scratch *scratch, ScratchAddress address, void *data, Size size);

extern ScratchAddress scratch_append_words(Scratch *scratch, int count);
extern uint64 scratch_get_word(Scratch *scratch, ScratchAddress address);
extern void scratch_set_word(Scratch *scratch, ScratchAddress address, uint64 word);

extern ScratchNote *scratch_note(Scratch *scratch, uint64 hash);

#endif							/* SLOTCTL_SPILL_AREA_H */
