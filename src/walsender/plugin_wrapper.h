/*
 * plugin_wrapper.h
 *	  Standing in for a slot's output plugin while a stream starts.
 */
#ifndef SLOTCTL_PLUGIN_WRAPPER_H
#define SLOTCTL_PLUGIN_WRAPPER_H

#include "replication/output_plugin.h"

extern bool plugin_wrapper_init(OutputPluginCallbacks *callbacks);
extern bool plugin_wrapper_is_active(void);
extern void plugin_wrapper_reset(void);

#endif							/* SLOTCTL_PLUGIN_WRAPPER_H */
