/*
 * literal.h
 *	  SQL string constants that fit on one line.
 */
#ifndef SLOTCTL_LITERAL_H
#define SLOTCTL_LITERAL_H

#include "lib/stringinfo.h"

extern void literal_write(StringInfo out, const char *data, int length);

#endif							/* SLOTCTL_LITERAL_H */
