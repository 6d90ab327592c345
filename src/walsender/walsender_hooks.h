/*
 * walsender_hooks.h
 *	  Standing between the server and its consumers around a failover.
 */
#ifndef SLOTCTL_WALSENDER_HOOKS_H
#define SLOTCTL_WALSENDER_HOOKS_H

extern void walsender_hooks_install(void);

#endif							/* SLOTCTL_WALSENDER_HOOKS_H */
