/*
 * settings.h
 *	  The slotctl.* settings, which pg_slotctl.c defines.
 */
#ifndef SLOTCTL_SETTINGS_H
#define SLOTCTL_SETTINGS_H

typedef enum DivergedAction
{
	DIVERGED_ERROR,
	DIVERGED_WARNING
} DivergedAction;

typedef enum EarlierStartAction
{
	EARLIER_START_FORWARD,
	EARLIER_START_WARNING,
	EARLIER_START_ERROR,
	EARLIER_START_REWIND
} EarlierStartAction;

extern int	slotctl_history_retention;	/* seconds */
extern int	slotctl_history_max_size;	/* megabytes */
extern int	slotctl_history_max_catalog_size;	/* megabytes */
extern int	slotctl_mark_interval;	/* milliseconds */
extern int	slotctl_mark_distance;	/* kilobytes */
extern int	slotctl_time_map_retention; /* seconds */
extern char *slotctl_synchronize_slot_names;
extern char *slotctl_standby_slot_names;
extern int	slotctl_standby_slots_min_confirmed;
extern int	slotctl_on_diverged_consumer;	/* a DivergedAction */
extern int	slotctl_on_earlier_start;	/* an EarlierStartAction */
extern int	slotctl_max_parallel_decoders;
extern int	slotctl_decoder_idle_timeout;	/* milliseconds */
extern char *slotctl_restore_command;
extern int	slotctl_restore_prefetch;	/* segments */

static inline uint64
history_max_bytes(void)
{
	return (uint64) slotctl_history_max_size * 1024 * 1024;
}

static inline uint64
history_max_catalog_bytes(void)
{
	return (uint64) slotctl_history_max_catalog_size * 1024 * 1024;
}

static inline uint64
mark_distance_bytes(void)
{
	return (uint64) slotctl_mark_distance * 1024;
}

#endif							/* SLOTCTL_SETTINGS_H */
