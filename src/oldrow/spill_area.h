/*
 * spill_area.h
 *	  Byte-addressed space that spills to disk beyond a given amount of memory.
 */
#ifndef SLOTCTL_SPILL_AREA_H
#define SLOTCTL_SPILL_AREA_H

typedef struct SpillArea SpillArea;

/* The number of a byte in a spill area.  Nothing is ever stored at zero. */
typedef uint64 SpillAddress;

/* An entry of a small cache, for addresses that took work to find. */
typedef struct SpillShortcut
{
	uint64		owner;			/* zero at first */
	uint64		key;
	SpillAddress address;
} SpillShortcut;

extern SpillArea *spill_area_create(Size memory);
extern void spill_area_destroy(SpillArea *spill);

extern SpillAddress spill_area_append(SpillArea *spill, const void *data, Size size);
extern void spill_area_read(SpillArea *spill, SpillAddress address, void *data, Size size);

extern SpillAddress spill_area_append_words(SpillArea *spill, int count);
extern uint64 spill_area_get_word(SpillArea *spill, SpillAddress address);
extern void spill_area_set_word(SpillArea *spill, SpillAddress address, uint64 word);

extern SpillShortcut *spill_area_shortcut(SpillArea *spill, uint64 hash);

#endif							/* SLOTCTL_SPILL_AREA_H */
