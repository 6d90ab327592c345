/*
 * db_primary.h
 *	  A round on a primary: write a mark and move the keeper.
 */
#ifndef SLOTCTL_DB_PRIMARY_H
#define SLOTCTL_DB_PRIMARY_H

#include "history/worker_requests.h"

extern void lead_round(bool must_mark, XLogRecPtr active_lsn, RoundResult *result);

#endif							/* SLOTCTL_DB_PRIMARY_H */
