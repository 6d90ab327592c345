/*
 * divergence.h
 *	  Stopping a consumer that has read past the switchpoint.
 */
#ifndef SLOTCTL_DIVERGENCE_H
#define SLOTCTL_DIVERGENCE_H

#include "access/xlogdefs.h"

extern void divergence_check_start(XLogRecPtr start);
extern void divergence_check_new_slot(XLogRecPtr start);
extern bool divergence_check_confirmation(void);
extern void divergence_note_read(const char *slot_name);

#endif							/* SLOTCTL_DIVERGENCE_H */
