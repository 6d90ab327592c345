/*
 * slot_filter.h
 *	  The settings that list slots: synchronize_slot_names and standby_slot_names.
 */
#ifndef SLOTCTL_SLOT_FILTER_H
#define SLOTCTL_SLOT_FILTER_H

#include "nodes/pg_list.h"
#include "utils/guc.h"

typedef enum FilterKind
{
	FILTER_NAME,
	FILTER_NAME_LIKE,
	FILTER_PLUGIN
} FilterKind;

typedef struct FilterItem
{
	FilterKind	kind;
	char	   *value;
} FilterItem;

extern bool slot_filter_check(char **value, void **extra, GucSource source);
extern bool slot_filter_check_standbys(char **value, void **extra, GucSource source);

extern List *slot_filter_standbys(void);
extern bool slot_filter_matches(const FilterItem *item, const char *name, const char *plugin);
extern bool slot_is_chosen(const char *name, const char *plugin);

#endif							/* SLOTCTL_SLOT_FILTER_H */
