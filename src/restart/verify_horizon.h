/*
 * verify_horizon.h
 *	  Showing that the catalog rows and rewrite mappings of a restart point still exist.
 */
#ifndef SLOTCTL_VERIFY_HORIZON_H
#define SLOTCTL_VERIFY_HORIZON_H

#include "replication/slot.h"

#include "restart/restart_plan.h"

extern XLogRecPtr verify_held_since(const ReplicationSlot *slot);
extern bool verify_by_slot(const RestartPlan *plan, const ReplicationSlot *self);
extern bool verify_files_are_held(XLogRecPtr lsn, const ReplicationSlot *self);
extern bool verify_has_snapshot(XLogRecPtr restart_lsn);
extern XLogRecPtr verify_mappings_since(XLogRecPtr lsn);

#endif							/* SLOTCTL_VERIFY_HORIZON_H */
