/*
 * lead.h
 *	  A round on a primary: write a mark and move the keeper.
 */
#ifndef SLOTCTL_LEAD_H
#define SLOTCTL_LEAD_H

#include "requests.h"

extern void lead_round(bool must_mark, XLogRecPtr active_lsn, RoundResult *result);

#endif							/* SLOTCTL_LEAD_H */
