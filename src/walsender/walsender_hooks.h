/*
 * walsender_hooks.h
 *	  Where the extension gets control in a logical walsender.
 */
#ifndef SLOTCTL_WALSENDER_HOOKS_H
#define SLOTCTL_WALSENDER_HOOKS_H

extern void walsender_hooks_install(void);

#endif							/* SLOTCTL_WALSENDER_HOOKS_H */
