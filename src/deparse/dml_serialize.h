/*
 * dml_serialize.h
 *	  Carrying a statement from a table as it was to the table as it is today.
 */
#ifndef SLOTCTL_DML_SERIALIZE_H
#define SLOTCTL_DML_SERIALIZE_H

#include "deparse/deparse_dml.h"

extern void statement_pack(StringInfo out, const Statement *statement);
extern Statement *statement_unpack(StringInfo in, const TableShape *today);

#endif							/* SLOTCTL_DML_SERIALIZE_H */
