/*
 * store_refresh.h
 *	  Keeping REFRESH MATERIALIZED VIEW from emptying the storage relations.
 */
#ifndef SLOTCTL_STORE_REFRESH_H
#define SLOTCTL_STORE_REFRESH_H

extern void store_refresh_install(void);

#endif							/* SLOTCTL_STORE_REFRESH_H */
