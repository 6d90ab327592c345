/*
 * slot_problems.h
 *	  Why the last cycle could not sync or revive a slot.
 */
#ifndef SLOTCTL_SLOT_PROBLEMS_H
#define SLOTCTL_SLOT_PROBLEMS_H

#include "base/shmem.h"

extern const ShmemArea slot_problems_area;

extern void slot_problems_clear(Oid database);
extern void slot_problems_add(const char *slot_name, const char *problem);
extern char *slot_problems_find(const char *slot_name);

#endif							/* SLOTCTL_SLOT_PROBLEMS_H */
