/*
 * dml_serialize.h
 *	  Carrying a statement from a table as it was to the table as it is today.
 */
#ifndef SLOTCTL_DML_SERIALIZE_H
#define SLOTCTL_DML_SERIALIZE_H

#include "deparse/deparse_dml.h"

extern void dml_serialize(StringInfo out, const DmlStatement *statement);
extern DmlStatement *dml_deserialize(StringInfo in, const TableDesc *today);

#endif							/* SLOTCTL_DML_SERIALIZE_H */
