/*
 * slot_restore.h
 *	  Bringing back a slot that was dropped or invalidated.
 */
#ifndef SLOTCTL_SLOT_RESTORE_H
#define SLOTCTL_SLOT_RESTORE_H

#include "access/xlogdefs.h"

extern XLogRecPtr slot_restore(const char *name);

#endif							/* SLOTCTL_SLOT_RESTORE_H */
