/*
 * history.h
 *	  Whether a database keeps history.
 */
#ifndef SLOTCTL_HISTORY_H
#define SLOTCTL_HISTORY_H

extern bool history_lock(void);
extern bool history_is_enabled(void);
extern void history_set_enabled(bool enabled);
extern const char *history_config_problem(void);

#endif							/* SLOTCTL_HISTORY_H */
