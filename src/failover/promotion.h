/*
 * promotion.h
 *	  Keeping readers away from slots that a promotion has left unchecked.
 */
#ifndef SLOTCTL_PROMOTION_H
#define SLOTCTL_PROMOTION_H

#include "base/shmem.h"

extern const ShmemArea promotion_check_area;

/* For the worker.  A slot_name of NULL stands for all slots of this database. */
extern bool promotion_check_is_due(void);
extern bool promotion_check_has_passed(const char *slot_name);
extern void promotion_check_pass(const char *slot_name);
extern void promotion_make_original(const char *slot_name);

/* For readers, with the same meaning of NULL. */
extern bool promotion_check_is_pending(const char *slot_name);
extern void promotion_check_wait(void);
extern void promotion_check_require(const char *slot_name);

#endif							/* SLOTCTL_PROMOTION_H */
