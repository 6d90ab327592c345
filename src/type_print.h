/*
 * type_print.h
 *	  A fingerprint of what a type's text form means.
 */
#ifndef SLOTCTL_TYPE_PRINT_H
#define SLOTCTL_TYPE_PRINT_H

typedef struct TypePrint
{
	uint32		hash;
	Oid			newest_label;	/* of those that it covers */
} TypePrint;

extern TypePrint type_print(Oid type, Oid newest_label);

#endif							/* SLOTCTL_TYPE_PRINT_H */
