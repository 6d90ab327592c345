/*
 * standby_wakeup.h
 *	  How a primary wakes the launchers of its standbys.
 */
#ifndef SLOTCTL_STANDBY_WAKEUP_H
#define SLOTCTL_STANDBY_WAKEUP_H

typedef void (*WakeupListener) (Oid database);

extern void standby_wakeup_send(void);
extern void standby_wakeup_listen(WakeupListener listener);

#endif							/* SLOTCTL_STANDBY_WAKEUP_H */
