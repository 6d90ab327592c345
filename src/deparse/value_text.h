/*
 * value_text.h
 *	  A column's value as text that reads back the same in any session.
 */
#ifndef SLOTCTL_VALUE_TEXT_H
#define SLOTCTL_VALUE_TEXT_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "base/compat.h"
#include "deparse/fast_output.h"

/* What it takes to print the values of a type. */
typedef struct ValueType
{
	Oid			oid;			/* never a domain, but its base type */
	int16		length;
	bool		by_value;
	char		align;
	bool		is_composite;
	struct ValueType *element;	/* of an array, else NULL */
	FmgrInfo	output;
} ValueType;

/* Not terminated; data is NULL for a null value. */
typedef struct ValueText
{
	const char *data;
	int			length;
	bool		is_plain;		/* is it known that no byte needs an escape? */
} ValueText;

/* Where a short text can be put without allocating. */
typedef struct ValueRoom
{
	char		bytes[FAST_OUTPUT_SIZE];
} ValueRoom;

/* A setting, and the value that text is written and read under. */
typedef struct FixedSetting
{
	const char *name;
	const char *value;
} FixedSetting;

extern void fix_writing_settings(void);
extern int	push_writing_settings(void);

extern void value_type_init(ValueType *type, Oid oid);
extern ValueText value_text(ValueType *type, Datum value);
extern ValueText value_text_in(ValueType *type, Datum value, ValueRoom *room);

extern void literal_write(StringInfo out, const char *data, int length);

/* The characters of a text, or of a type that is stored like one. */
static inline ValueText
stored_text(Datum value)
{
	const text *stored = (text *) DatumGetPointer(value);

	if (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored))
		stored = DatumGetTextPP(value);
	return (ValueText) {VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored)};
}

#endif							/* SLOTCTL_VALUE_TEXT_H */
