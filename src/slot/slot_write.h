/*
 * slot_write.h
 *	  Changing the fields of the acquired slot.
 */
#ifndef SLOTCTL_SLOT_WRITE_H
#define SLOTCTL_SLOT_WRITE_H

#include "slot/slot_state.h"

/* These change the slot in memory only. */
extern void slot_create_ephemeral(const char *name, const char *plugin);
extern void slot_set_plugin(const char *plugin, XLogRecPtr two_phase_at);
extern void slot_set_temporary(void);
extern void slot_confirm(XLogRecPtr position);
extern void slot_clear_invalidation(void);
extern void slot_forget_candidates(void);
extern void slot_roll_back(const ReplicationSlot *before);

/* These also write it to disk. */
extern void slot_write_state(const SlotState *state, XLogRecPtr restart_lsn,
							 TransactionId catalog_xmin);
extern void slot_write_keeper(XLogRecPtr restart_lsn, XLogRecPtr confirmed_flush,
							  TransactionId catalog_xmin);
extern void slot_revive_keeper(XLogRecPtr restart_lsn);
extern void slot_write_catalog_xmin(TransactionId catalog_xmin);
extern bool slot_shed_keeper(const char *name, XLogRecPtr restart_lsn, XLogRecPtr confirmed_flush,
							 TransactionId old_xmin, TransactionId catalog_xmin);
extern void slot_invalidate(void);

#endif							/* SLOTCTL_SLOT_WRITE_H */
