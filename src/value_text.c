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
#include "utils/datetime.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "value_text.h"

/* These give forms that mean the same whatever the reader's styles are. */
static const FixedSetting writing_settings[] = {
	{"DateStyle", "ISO"},
	{"IntervalStyle", "postgres"},
	{"TimeZone", "UTC"},
	{"bytea_output", "hex"},
	{"extra_float_digits", "3"},
	{"lc_monetary", "C"},
	{"quote_all_identifiers", "off"},
	{"search_path", ""},
	{NULL, NULL}
};

/* What no way of writing a value, or of comparing two, can shield it from. */
const FixedSetting reading_settings[] = {
	{"array_nulls", "on"},
	{"extra_float_digits", "3"},
	{"lc_monetary", "C"},
	{"row_security", "off"},
	{"search_path", ""},
	{"xmloption", "content"},
	{NULL, NULL}
};

/* Make value_text() give the fixed forms for the rest of this process's life. */
void
fix_writing_settings(void)
{
	for (const FixedSetting *setting = writing_settings; setting->name; setting++)
		SetConfigOption(setting->name, setting->value, PGC_USERSET, PGC_S_SESSION);
}

static int
push_settings(const FixedSetting *settings)
{
	int			level = NewGUCNestLevel();

	for (const FixedSetting *setting = settings; setting->name; setting++)
		(void) set_config_option(setting->name, setting->value, PGC_USERSET,
								 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return level;
}

/* The same, until AtEOXact_GUC() is given the level that is returned. */
int
push_writing_settings(void)
{
	return push_settings(writing_settings);
}

/* Likewise for reading_settings. */
int
push_reading_settings(void)
{
	return push_settings(reading_settings);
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

static ValueText
integer_text(int64 value)
{
	char	   *digits = palloc(MAXINT8LEN + 1);

	return (ValueText)
	{
		digits, pg_lltoa(value, digits)
	};
}

/* What the output function gives in UTC, without looking the zone up. */
static ValueText
utc_text(ValueType *type, TimestampTz value)
{
	char	   *string = palloc(MAXDATELEN + 1);
	struct pg_tm fields;
	fsec_t		fraction;

	if (TIMESTAMP_NOT_FINITE(value) || timestamp2tm(value, NULL, &fields, &fraction, NULL, NULL) != 0)
		string = OutputFunctionCall(&type->output, TimestampTzGetDatum(value));
	else
	{
		fields.tm_isdst = 0;
		EncodeDateTime(&fields, fraction, true, 0, NULL, USE_ISO_DATES, string);
	}
	return (ValueText)
	{
		string, strlen(string)
	};
}

/* The text of a value that is not null.  It may point into the value. */
ValueText
value_text(ValueType *type, Datum value)
{
	const char *string;

	switch (type->oid)
	{
		case BOOLOID:
			string = DatumGetBool(value) ? "true" : "false";
			break;
		case INT2OID:
			return integer_text(DatumGetInt16(value));
		case INT4OID:
			return integer_text(DatumGetInt32(value));
		case INT8OID:
			return integer_text(DatumGetInt64(value));
		case TIMESTAMPTZOID:
			return utc_text(type, DatumGetTimestampTz(value));
		case BPCHAROID:
		case JSONOID:
		case TEXTOID:
		case VARCHAROID:
		case XMLOID:			/* its output function edits the declaration */
			{
				text	   *stored = DatumGetTextPP(value);

				return (ValueText)
				{
					VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored)
				};
			}
		default:
			string = OutputFunctionCall(&type->output, value);
			break;
	}
	return (ValueText)
	{
		string, strlen(string)
	};
}
