/*
 * divergence.h
 *	  Stopping a consumer that has read past the fork.
 */
#ifndef SLOTCTL_DIVERGENCE_H
#define SLOTCTL_DIVERGENCE_H

extern void divergence_check(void);

#endif							/* SLOTCTL_DIVERGENCE_H */
