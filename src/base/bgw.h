/*
 * bgw.h
 *	  What all our background workers have in common.
 */
#ifndef SLOTCTL_BGW_H
#define SLOTCTL_BGW_H

#include <signal.h>

#include "postmaster/bgworker.h"
#include "utils/guc.h"

/* As pg_stat_activity shows them in backend_type. */
#define BGW_TYPE_WORKER "pg_slotctl worker"
#define BGW_TYPE_DECODER "pg_slotctl decoder"

/* In a decoder: has anyone called bgw_ask_for_worker() since it started? */
extern volatile sig_atomic_t bgw_was_asked_for;

extern BackgroundWorker bgw_define(const char *type, const char *function);
extern void bgw_set_option(const char *name, const char *value, GucSource source);
extern bool bgw_is_database_worker(void);
extern int	bgw_count(const char *type);
extern void bgw_listen_for_requests(void);
extern void bgw_ask_for_worker(void);

#endif							/* SLOTCTL_BGW_H */
