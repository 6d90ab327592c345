/*
 * keeper_watch.h
 *	  What the launcher itself does for keepers, without entering a database.
 */
#ifndef SLOTCTL_KEEPER_WATCH_H
#define SLOTCTL_KEEPER_WATCH_H

extern void keeper_watch_start(void);
extern void keeper_watch_stop(void);
extern void keeper_watch_tick(void);
extern void keeper_watch_shed_catalog(Oid database, bool is_bloated);

#endif							/* SLOTCTL_KEEPER_WATCH_H */
