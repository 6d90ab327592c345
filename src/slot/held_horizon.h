/*
 * held_horizon.h
 *	  The durable limit on what slots may be taken to have held.
 */
#ifndef SLOTCTL_HELD_HORIZON_H
#define SLOTCTL_HELD_HORIZON_H

#include "access/transam.h"
#include "access/xlogdefs.h"

/*
 * Stands for the rewrite mappings written at or after lsn, and the catalog rows
 * that xmin or a later transaction has replaced since then.
 */
typedef struct Horizon
{
	XLogRecPtr	lsn;
	TransactionId xmin;
} Horizon;

/* What both horizons cover.  An invalid xmin precedes every other. */
static inline Horizon
horizon_max(Horizon a, Horizon b)
{
	return (Horizon) {Max(a.lsn, b.lsn), TransactionIdFollows(a.xmin, b.xmin) ? a.xmin : b.xmin};
}

extern Horizon held_horizon_read(void);
extern void held_horizon_raise(Horizon horizon);

#endif							/* SLOTCTL_HELD_HORIZON_H */
