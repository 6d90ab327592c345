/*
 * plugin_links.h
 *	  Making a walsender load this library in place of a slot's output plugin.
 */
#ifndef SLOTCTL_PLUGIN_LINKS_H
#define SLOTCTL_PLUGIN_LINKS_H

extern void plugin_links_install(void);
extern void plugin_links_enable(void);
extern void plugin_links_disable(void);
extern bool plugin_links_are_enabled(void);
extern const char *plugin_links_why_missed(const char *plugin);

#endif							/* SLOTCTL_PLUGIN_LINKS_H */
