/*
 * bgw.h
 *	  What all our background workers have in common.
 */
#ifndef SLOTCTL_BGW_H
#define SLOTCTL_BGW_H

#include "postmaster/bgworker.h"
#include "utils/guc.h"

extern BackgroundWorker bgw_define(const char *type, const char *function);
extern void bgw_set_option(const char *name, const char *value, GucSource source);

#endif							/* SLOTCTL_BGW_H */
