/*
 * slot_filter.h
 *	  Which slots synchronize_slot_names chooses.
 */
#ifndef SLOTCTL_SLOT_FILTER_H
#define SLOTCTL_SLOT_FILTER_H

#include "utils/guc.h"

extern bool slot_filter_check(char **value, void **extra, GucSource source);
extern bool slot_is_chosen(const char *name, const char *plugin);

#endif							/* SLOTCTL_SLOT_FILTER_H */
