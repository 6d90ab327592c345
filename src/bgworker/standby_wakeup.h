/*
 * standby_wakeup.h
 *	  How a primary wakes the launchers of its standbys.
 */
#ifndef SLOTCTL_STANDBY_WAKEUP_H
#define SLOTCTL_STANDBY_WAKEUP_H

typedef void (*DoorbellListener) (Oid database);

extern void doorbell_ring(void);
extern void doorbell_listen(DoorbellListener listener);

#endif							/* SLOTCTL_STANDBY_WAKEUP_H */
