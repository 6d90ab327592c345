/*
 * publications.h
 *	  Warning of publications, and of their tables, that are younger than a position.
 */
#ifndef SLOTCTL_PUBLICATIONS_H
#define SLOTCTL_PUBLICATIONS_H

#include "access/xlogdefs.h"

extern void publications_check(const char *plugin, XLogRecPtr position);
extern void publications_check_named(const char *option, XLogRecPtr position, bool is_resuming);

#endif							/* SLOTCTL_PUBLICATIONS_H */
