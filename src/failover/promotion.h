/*
 * promotion.h
 *	  Keeping consumers out after a promotion, until the copies have been checked.
 */
#ifndef SLOTCTL_PROMOTION_H
#define SLOTCTL_PROMOTION_H

#include "base/shmem.h"

extern const ShmemArea promotion_check_area;

extern bool promotion_check_is_pending(void);
extern void promotion_check_end(void);
extern void promotion_check_wait(void);

#endif							/* SLOTCTL_PROMOTION_H */
