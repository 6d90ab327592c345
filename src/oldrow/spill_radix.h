/*
 * spill_radix.h
 *	  Arrays of 64-bit words in a spill area, zero wherever nothing was set.
 */
#ifndef SLOTCTL_SPILL_RADIX_H
#define SLOTCTL_SPILL_RADIX_H

#include "oldrow/spill_area.h"

/* Space is taken for this many neighbouring elements at a time. */
#define SPILL_RADIX_FANOUT 64

/* One word stands for a whole array, so an array can hold arrays. */
typedef uint64 SpillRadix;

#define EMPTY_SPILL_RADIX ((SpillRadix) 0)

extern uint64 spill_radix_get(SpillArea *spill, SpillRadix array, uint64 index);
extern void spill_radix_set(SpillArea *spill, SpillRadix *array, uint64 index, uint64 value);

#endif							/* SLOTCTL_SPILL_RADIX_H */
