/*
 * holdback.h
 *	  Making a logical walsender wait for the standbys in standby_slot_names.
 */
#ifndef SLOTCTL_HOLDBACK_H
#define SLOTCTL_HOLDBACK_H

/* The protocol's message for all that is streamed. */
#define COPY_DATA 'd'

extern void holdback_message(const char *message, size_t length);

#endif							/* SLOTCTL_HOLDBACK_H */
