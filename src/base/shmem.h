/*
 * shmem.h
 *	  Getting shared memory for the files that keep state there.
 */
#ifndef SLOTCTL_SHMEM_H
#define SLOTCTL_SHMEM_H

#include "storage/lwlock.h"

/* Room for the sentences that explain a failure. */
#define PROBLEM_SIZE 512

/* One file's part of shared memory. */
typedef struct ShmemArea
{
	const char *name;
	Size		(*size) (void);

	/* Gets the memory, zeroed if it is new, and a lock of its own. */
	void		(*attach) (void *memory, LWLock *lock, bool is_new);
} ShmemArea;

extern void shmem_install(const ShmemArea *const *areas, int count);
extern bool shmem_is_available(void);
extern int	shmem_entry_count(void);

#endif							/* SLOTCTL_SHMEM_H */
