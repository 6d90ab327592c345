/*
 * publications.h
 *	  Warning of publications that are younger than a position.
 */
#ifndef SLOTCTL_PUBLICATIONS_H
#define SLOTCTL_PUBLICATIONS_H

#include "access/xlogdefs.h"

extern void publications_check(const char *plugin, XLogRecPtr position);

#endif							/* SLOTCTL_PUBLICATIONS_H */
