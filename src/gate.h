/*
 * gate.h
 *	  Standing between the server and its consumers around a failover.
 */
#ifndef SLOTCTL_GATE_H
#define SLOTCTL_GATE_H

extern void gate_install(void);

#endif							/* SLOTCTL_GATE_H */
