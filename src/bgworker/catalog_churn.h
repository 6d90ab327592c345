/*
 * catalog_churn.h
 *	  The launcher's estimate of the dead catalog rows that keepers hold.
 */
#ifndef SLOTCTL_CATALOG_CHURN_H
#define SLOTCTL_CATALOG_CHURN_H

#include "access/xlogdefs.h"

extern void catalog_churn_load(void);
extern void catalog_churn_save(void);
extern void catalog_churn_ignore_message(void);
extern void catalog_churn_observe(bool has_keepers, XLogRecPtr horizon);
extern XLogRecPtr catalog_churn_release_lsn(void);

#endif							/* SLOTCTL_CATALOG_CHURN_H */
