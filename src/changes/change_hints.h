/*
 * change_hints.h
 *	  Telling users why a query of changes gives less than they may expect.
 */
#ifndef SLOTCTL_CHANGE_HINTS_H
#define SLOTCTL_CHANGE_HINTS_H

#include "changes/change_query.h"

extern void change_hints_before_scan(const ChangeQuery *query, XLogRecPtr oldest, List *unknown_ops);
extern void change_hints_after_empty_scan(const ChangeQuery *query);
extern bool change_hints_find_similar(const char *typed, char **schema, char **table);

#endif							/* SLOTCTL_CHANGE_HINTS_H */
