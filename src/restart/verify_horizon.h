/*
 * verify_horizon.h
 *	  Showing that another slot has protected what a plan needs.
 */
#ifndef SLOTCTL_VERIFY_HORIZON_H
#define SLOTCTL_VERIFY_HORIZON_H

#include "replication/slot.h"

#include "restart/restart_plan.h"
#include "slot/held_horizon.h"

extern bool verify_slot_claim(const ReplicationSlot *slot, Horizon *claim);
extern bool verify_by_slot(const RestartPlan *plan);
extern void verify_limit_claims(TransactionId running_xmin);

extern bool verify_files_are_held(XLogRecPtr lsn);
extern bool verify_has_snapshot(XLogRecPtr restart_lsn);
extern XLogRecPtr verify_mappings_since(XLogRecPtr lsn);

#endif							/* SLOTCTL_VERIFY_HORIZON_H */
