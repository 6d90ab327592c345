/*
 * wal_proof.h
 *	  Showing from the WAL alone that decoding needs no catalog row that may be gone.
 */
#ifndef SLOTCTL_WAL_PROOF_H
#define SLOTCTL_WAL_PROOF_H

#include "plan.h"

typedef struct Obstacle
{
	const char *cause;			/* a sentence; NULL if there is no obstacle */
	XLogRecPtr	passed_at;		/* the first position past it; invalid if none
								 * yet */
} Obstacle;

extern Obstacle wal_proof(const RestartPlan *plan, XLogRecPtr position, XLogRecPtr end);

#endif							/* SLOTCTL_WAL_PROOF_H */
