/*
 * snapshot_seed.h
 *	  Giving the server's snapshot builder the catalog snapshot of a restart point.
 */
#ifndef SLOTCTL_SNAPSHOT_SEED_H
#define SLOTCTL_SNAPSHOT_SEED_H

#include "replication/logical.h"

#include "restart/restart_plan.h"

extern void snapshot_seed_context(LogicalDecodingContext *context, const RestartPlan *plan, XLogRecPtr end);
extern LogicalDecodingContext *snapshot_seed_begin(const RestartPlan *plan, XLogRecPtr position,
												   XLogRecPtr end, bool fast_forward, List *options,
												   LogicalOutputPluginWriterWrite write);
extern void snapshot_seed_observe(LogicalDecodingContext *context);
extern void snapshot_seed_write(const RestartPlan *plan);

#endif							/* SLOTCTL_SNAPSHOT_SEED_H */
