/*
 * launcher.h
 *	  The process that decides when each database gets a cycle.
 */
#ifndef SLOTCTL_LAUNCHER_H
#define SLOTCTL_LAUNCHER_H

#include "base/compat.h"

extern void launcher_install(void);
extern PGDLLEXPORT void slotctl_launcher_main(Datum argument);

#endif							/* SLOTCTL_LAUNCHER_H */
