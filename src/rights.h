/*
 * rights.h
 *	  Who may do what.
 */
#ifndef SLOTCTL_RIGHTS_H
#define SLOTCTL_RIGHTS_H

extern void require_replication(void);
extern void require_monitor(void);
extern void require_superuser(const char *action);
extern void require_plugin(const char *plugin);

#endif							/* SLOTCTL_RIGHTS_H */
