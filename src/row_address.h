/*
 * row_address.h
 *	  Where an INSERT or UPDATE put its row.
 */
#ifndef SLOTCTL_ROW_ADDRESS_H
#define SLOTCTL_ROW_ADDRESS_H

#include "replication/reorderbuffer.h"

/* These three are true of one row version only, ever. */
typedef struct RowAddress
{
	Oid			file_number;	/* invalid if the address is not known */
	TransactionId xmin;
	ItemPointerData tid;
} RowAddress;

extern void row_address_find(RowAddress *address, ReorderBufferChange *change);

#endif							/* SLOTCTL_ROW_ADDRESS_H */
