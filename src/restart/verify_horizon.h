/*
 * verify_horizon.h
 *	  Showing that the catalog rows and rewrite mappings of a restart point still exist.
 */
#ifndef SLOTCTL_VERIFY_HORIZON_H
#define SLOTCTL_VERIFY_HORIZON_H

#include "replication/slot.h"

#include "restart/restart_plan.h"

extern XLogRecPtr proof_held_since(const ReplicationSlot *slot);
extern bool proof_by_slot(const RestartPlan *plan, const ReplicationSlot *self);
extern bool proof_files_are_held(XLogRecPtr lsn, const ReplicationSlot *self);
extern bool proof_has_snapshot(XLogRecPtr restart_lsn);
extern XLogRecPtr proof_mappings_since(XLogRecPtr lsn);
extern TransactionId proof_floor(const char **why_not);
extern bool proof_by_floor(const RestartPlan *plan, const ReplicationSlot *self);

#endif							/* SLOTCTL_VERIFY_HORIZON_H */
