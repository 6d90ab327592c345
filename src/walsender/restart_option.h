/*
 * restart_option.h
 *	  The plugin options restart-lsn and restart-time.
 */
#ifndef SLOTCTL_RESTART_OPTION_H
#define SLOTCTL_RESTART_OPTION_H

#include "position/position.h"

/* Start with one that is zeroed. */
typedef struct RestartOption
{
	bool		is_given;
	PositionArg position;
} RestartOption;

extern bool restart_option_is_named(const char *name);
extern void restart_option_set(RestartOption *option, const char *name, const char *value);
extern bool restart_option_time_is_lost(const RestartOption *option);

#endif							/* SLOTCTL_RESTART_OPTION_H */
