/*
 * seek.h
 *	  Moving a user's slot, and telling those who have copies of it.
 */
#ifndef SLOTCTL_SEEK_H
#define SLOTCTL_SEEK_H

#include "place.h"

extern const char *seek_acquired(XLogRecPtr position, XLogRecPtr two_phase_at, bool force);

#endif							/* SLOTCTL_SEEK_H */
