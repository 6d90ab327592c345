/*
 * store_cleanup.h
 *	  Reclaiming space in the storage relations without a recovery conflict.
 */
#ifndef SLOTCTL_STORE_CLEANUP_H
#define SLOTCTL_STORE_CLEANUP_H

extern void store_freeze(void);
extern void store_vacuum_if_due(void);

#endif							/* SLOTCTL_STORE_CLEANUP_H */
