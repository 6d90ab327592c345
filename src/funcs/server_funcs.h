/*
 * server_funcs.h
 *	  Taking over the server's functions that read a slot.
 */
#ifndef SLOTCTL_SERVER_FUNCS_H
#define SLOTCTL_SERVER_FUNCS_H

extern void server_funcs_install(void);

#endif							/* SLOTCTL_SERVER_FUNCS_H */
