/*
 * promotion.h
 *	  Keeping consumers out after a promotion, until the copies have been checked.
 */
#ifndef SLOTCTL_PROMOTION_H
#define SLOTCTL_PROMOTION_H

#include "base/shmem.h"

extern const SharedArea takeover_area;

extern bool takeover_is_pending(void);
extern void takeover_end(void);
extern void takeover_wait(void);

#endif							/* SLOTCTL_PROMOTION_H */
