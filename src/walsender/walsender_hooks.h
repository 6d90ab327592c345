/*
 * walsender_hooks.h
 *	  Where the extension gets control in a logical walsender.
 */
#ifndef SLOTCTL_WALSENDER_HOOKS_H
#define SLOTCTL_WALSENDER_HOOKS_H

extern void walsender_hooks_install(void);
extern void walsender_hooks_assign_standbys(const char *names, void *extra);

#endif							/* SLOTCTL_WALSENDER_HOOKS_H */
