/*
 * verify_wal.h
 *	  Showing from the WAL alone that decoding needs no catalog row that may be gone.
 */
#ifndef SLOTCTL_VERIFY_WAL_H
#define SLOTCTL_VERIFY_WAL_H

#include "restart/proof_scope.h"
#include "restart/restart_plan.h"

typedef struct Obstacle
{
	const char *cause;			/* a sentence; NULL if there is no obstacle */
	XLogRecPtr	passed_at;		/* the first position past it; invalid if none
								 * yet */
} Obstacle;

extern Obstacle verify_wal(const RestartPlan *plan, XLogRecPtr position, XLogRecPtr end,
						   const ProofScope *scope, ProofLimits *limits);

#endif							/* SLOTCTL_VERIFY_WAL_H */
