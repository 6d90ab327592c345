/*
 * statement_pack.h
 *	  Carrying a statement from a table as it was to the table as it is today.
 */
#ifndef SLOTCTL_STATEMENT_PACK_H
#define SLOTCTL_STATEMENT_PACK_H

#include "statement.h"

extern void statement_pack(StringInfo out, const Statement *statement);
extern Statement *statement_unpack(StringInfo in, const TableShape *today);

#endif							/* SLOTCTL_STATEMENT_PACK_H */
