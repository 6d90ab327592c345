/*
 * slot_watch.h
 *	  Noticing that the server has created, dropped or invalidated a slot.
 */
#ifndef SLOTCTL_SLOT_WATCH_H
#define SLOTCTL_SLOT_WATCH_H

#include "base/shmem.h"

extern const ShmemArea slot_watch_area;

extern void slot_watch_install(void);
extern void slot_watch_observe(void);
extern void slot_watch_adopt(void);
extern void slot_watch_command_end(const char *tag);

#endif							/* SLOTCTL_SLOT_WATCH_H */
