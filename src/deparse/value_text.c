/*
 * value_text.c
 *	  A column's value as text that reads back the same in any session.
 *
 * Only output functions are called, never casts.  An output function belongs
 * to a base type, which takes a superuser to create, so printing a value runs
 * no code of an ordinary user's.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/append.h"
#include "base/compat.h"
#include "deparse/value_text.h"

/* These give forms that mean the same whatever the reader's styles are. */
static const FixedSetting writing_settings[] = {
	{"DateStyle", "ISO"},
	{"IntervalStyle", "postgres"},
	{"TimeZone", "UTC"},
	{"bytea_output", "hex"},
	{"extra_float_digits", "3"},
	{"quote_all_identifiers", "off"},
	{"search_path", ""},
	{NULL, NULL}
};

/* Make value_text() give the fixed forms for the rest of this process's life. */
void
fix_writing_settings(void)
{
	for (const FixedSetting *setting = writing_settings; setting->name; setting++)
		SetConfigOption(setting->name, setting->value, PGC_USERSET, PGC_S_SESSION);
	SetConfigOption("lc_monetary", "C", PGC_USERSET, PGC_S_SESSION);
}

/*
 * The same, until AtEOXact_GUC() is given the level that is returned.  This
 * leaves lc_monetary alone, so the reader must be told its value.
 */
int
push_writing_settings(void)
{
	int			level = NewGUCNestLevel();

	for (const FixedSetting *setting = writing_settings; setting->name; setting++)
		(void) set_config_option(setting->name, setting->value, PGC_USERSET,
								 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return level;
}

/* Describe a type, in the current memory context. */
void
value_type_init(ValueType *type, Oid oid)
{
	Oid			output;
	Oid			element;
	bool		is_varlena;

	type->oid = getBaseType(oid);
	get_typlenbyvalalign(type->oid, &type->length, &type->by_value, &type->align);
	type->is_composite = type_is_rowtype(type->oid);
	getTypeOutputInfo(type->oid, &output, &is_varlena);
	fmgr_info(output, &type->output);

	type->element = NULL;
	element = get_element_type(type->oid);
	if (OidIsValid(element))
	{
		type->element = palloc(sizeof(ValueType));
		value_type_init(type->element, element);
	}
}

/* Writes a value that needs no output function; returns its length, or 0. */
static inline int
fast_text(Oid type, Datum value, char *out)
{
	switch (type)
	{
		case INT2OID:
			return pg_ltoa(DatumGetInt16(value), out);
		case INT4OID:
			return pg_ltoa(DatumGetInt32(value), out);
		case INT8OID:
			return pg_lltoa(DatumGetInt64(value), out);
		case NUMERICOID:
			return fast_numeric_text(out, value);
		case TIMESTAMPOID:
			return fast_timestamp_text(out, DatumGetTimestamp(value), ' ');
		case TIMESTAMPTZOID:
			return fast_utc_text(out, DatumGetTimestampTz(value));
		default:
			return 0;
	}
}

/* The text of a value that is not null.  It may point into the value or into *room. */
ValueText
value_text_in(ValueType *type, Datum value, ValueRoom *room)
{
	ValueText	result = {room->bytes, fast_text(type->oid, value, room->bytes)};

	result.is_plain = result.length > 0;
	if (result.is_plain)
		return result;

	switch (type->oid)
	{
		case BOOLOID:
			return DatumGetBool(value) ? (ValueText) {"true", 4} : (ValueText) {"false", 5};
		case BPCHAROID:
		case JSONOID:
		case TEXTOID:
		case VARCHAROID:
		case XMLOID:			/* its output function edits the declaration */
			return stored_text(value);
		default:
			result.data = OutputFunctionCall(&type->output, value);
			result.length = strlen(result.data);
			return result;
	}
}

/* Like value_text_in(), but allocates in the current memory context. */
ValueText
value_text(ValueType *type, Datum value)
{
	return value_text_in(type, value, palloc(sizeof(ValueRoom)));
}

/* False if these eight bytes may have a quote, a backslash or a line end. */
static inline bool
is_plain_word(const char *data)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	uint64		word;
	uint64		borrows;

	memcpy(&word, data, sizeof(word));
	borrows = ((word ^ ones * '\'') - ones) | ((word ^ ones * '\\') - ones) |
		(word - ones * ('\r' + 1));
	return (borrows & ~word & ones * 0x80) == 0;
}

/* The number of bytes at the start that certainly need no escape. */
static inline int
plain_prefix(const char *data, int length)
{
	const int	word = sizeof(uint64);
	int			plain = 0;

	while (plain + word <= length && is_plain_word(data + plain))
		plain += word;
	if (plain > 0 && plain + word > length && is_plain_word(data + length - word))
		return length;
	return plain;
}

/*
 * Write a string constant that means the same whatever
 * standard_conforming_strings and backslash_quote are.
 */
void
literal_write(StringInfo out, const char *data, int length)
{
	/* The letter that stands for a byte after a backslash, or after a quote. */
	static const char escapes[256] = {
		['\''] = '\'',['\\'] = '\\',['\n'] = 'n',['\r'] = 'r'
	};
	int			nescapes = 0;
	char	   *next;

	for (int i = plain_prefix(data, length); i < length; i++)
		nescapes += escapes[(unsigned char) data[i]] != '\0';

	make_room(out, Min((Size) length + nescapes + 3, MaxAllocSize));
	next = out->data + out->len;

	if (nescapes == 0)
	{
		*next++ = '\'';
		copy_bytes(next, data, length);
		next += length;
	}
	else
	{
		if (memchr(data, '\\', length) || memchr(data, '\n', length) ||
			memchr(data, '\r', length))
			*next++ = 'E';
		*next++ = '\'';
		for (int i = 0; i < length; i++)
		{
			char		escape = escapes[(unsigned char) data[i]];

			if (escape != '\0')
				*next++ = escape == '\'' ? '\'' : '\\';
			*next++ = escape != '\0' ? escape : data[i];
		}
	}
	*next++ = '\'';
	*next = '\0';
	out->len = next - out->data;
}
