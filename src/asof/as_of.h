/*
 * as_of.h
 *	  A table's rows as they were at a position.
 */
#ifndef SLOTCTL_AS_OF_H
#define SLOTCTL_AS_OF_H

#include "access/xlogdefs.h"
#include "utils/relcache.h"
#include "utils/tuplestore.h"

extern void as_of_read(Relation root, XLogRecPtr position, Tuplestorestate *result);

#endif							/* SLOTCTL_AS_OF_H */
