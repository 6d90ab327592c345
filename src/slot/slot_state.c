/*
 * slot_state.c
 *	  The part of a slot that its consumer can observe.
 */
#include "postgres.h"

#include "base/compat.h"
#include "slot/slot_meta.h"
#include "slot/slot_state.h"
#include "wal/timelines.h"

/* The slot's state, with the timeline left at zero.  Reads no file. */
SlotState
slot_state_in_memory(const ReplicationSlot *slot)
{
	return (SlotState) {
		.name = slot->data.name,
		.plugin = slot->data.plugin,
		.confirmed_flush = slot->data.confirmed_flush,
		.two_phase = slot->data.two_phase,
		.two_phase_at = slot->data.two_phase ? slot_two_phase_at(slot) : InvalidXLogRecPtr,
		.failover = slot_has_failover(slot),
	};
}

/*
 * The slot's whole state.  The timeline comes from the slot's metadata; a slot
 * that has none is taken to have been read on the current timeline.
 */
SlotState
slot_state_of(const ReplicationSlot *slot)
{
	SlotMeta	meta = slot_meta_read(NameStr(slot->data.name));
	SlotState	state = slot_state_in_memory(slot);

	state.timeline = meta.role == SLOT_UNKNOWN ? timeline_current() : meta.timeline;
	return state;
}

/* Do the two states differ in nothing but position and timeline? */
bool
slot_state_same_kind(const SlotState *a, const SlotState *b)
{
	return strcmp(NameStr(a->name), NameStr(b->name)) == 0 &&
		strcmp(NameStr(a->plugin), NameStr(b->plugin)) == 0 &&
		a->two_phase == b->two_phase && a->two_phase_at == b->two_phase_at &&
		a->failover == b->failover;
}
