/*
 * db_primary.h
 *	  A cycle on a primary: write a mark and move the keeper.
 */
#ifndef SLOTCTL_DB_PRIMARY_H
#define SLOTCTL_DB_PRIMARY_H

#include "history/worker_requests.h"

extern void db_primary_cycle(bool must_mark, XLogRecPtr active_lsn, CycleResult *result);

#endif							/* SLOTCTL_DB_PRIMARY_H */
