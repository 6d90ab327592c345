/*
 * startup_cleanup.h
 *	  Removing our own slots when the server could not start or run with them.
 */
#ifndef SLOTCTL_STARTUP_CLEANUP_H
#define SLOTCTL_STARTUP_CLEANUP_H

extern void startup_cleanup_install(void);

#endif							/* SLOTCTL_STARTUP_CLEANUP_H */
