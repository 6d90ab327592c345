/*
 * db_primary.h
 *	  A cycle on a primary: write a mark and move the keeper.
 */
#ifndef SLOTCTL_DB_PRIMARY_H
#define SLOTCTL_DB_PRIMARY_H

#include "bgworker/db_worker.h"
#include "history/worker_requests.h"

extern void db_primary_cycle(const CycleOrder *order, CycleResult *result);

#endif							/* SLOTCTL_DB_PRIMARY_H */
