/*
 * row_json.c
 *	  A row as a jsonb object.
 *
 * Values take the forms that to_jsonb() gives them, except that casts to json
 * are not used, since any owner of a type can define one.
 *
 * The stored format of jsonb is written straight into the output: building a
 * tree of values first, and sorting its keys for every row, would cost more
 * than all the rest of decoding.  utils/jsonb.h describes the format.  Padding
 * is relative to the start of the buffer, which is aligned.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/numeric.h"
#include "utils/typcache.h"

#include "base/append.h"
#include "base/compat.h"
#include "deparse/row_json.h"

typedef struct JsonField
{
	const char *name;
	int			name_length;
	int			position;		/* in the arrays of values */
	ValueType  *type;
} JsonField;

struct JsonLayout
{
	pg_tz	   *zone;			/* that times are shown in */
	StringInfoData opening;		/* of an object with all fields; may be empty */
	int			nfields;
	JsonField	fields[FLEXIBLE_ARRAY_MEMBER];
};

/* An array or object that is being written. */
typedef struct Container
{
	StringInfo	out;
	int			entries;		/* offset of its entries */
	int			data;			/* offset of its first child */
	int			child;			/* offset of the child being written */
	int			count;			/* children so far */
} Container;

static pg_attribute_always_inline JEntry write_value(StringInfo out, ValueType *type, Datum value);

static inline void
align_to_int(StringInfo out)
{
	make_room(out, sizeof(int));
	memset(out->data + out->len, 0, sizeof(int));
	out->len = INTALIGN(out->len);
}

static inline void
begin_container(Container *container, StringInfo out, uint32 header, int nchildren)
{
	align_to_int(out);
	make_room(out, sizeof(header) + nchildren * sizeof(JEntry));
	memcpy(out->data + out->len, &header, sizeof(header));

	container->out = out;
	container->entries = out->len + sizeof(header);
	out->len = container->entries + nchildren * sizeof(JEntry);
	container->data = container->child = out->len;
	container->count = 0;
}

/* Make a child of all that was appended since the last one. */
static inline void
end_child(Container *container, JEntry kind)
{
	StringInfo	out = container->out;
	JEntry	   *entries = (JEntry *) (out->data + container->entries);
	int			total = out->len - container->data;

	if (unlikely(total > JENTRY_OFFLENMASK))
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("row is too large to show as jsonb"),
				errdetail("A jsonb value holds at most %d bytes.", JENTRY_OFFLENMASK),
				errhint("Select redo_sql or undo_sql, and neither old_row nor new_row."));

	if (container->count % JB_OFFSET_STRIDE == 0)
		entries[container->count] = kind | JENTRY_HAS_OFF | total;
	else
		entries[container->count] = kind | (out->len - container->child);
	container->count++;
	container->child = out->len;
}

/*
 * Each of the following appends one child, and returns its kind.
 */

static inline JEntry
write_string(StringInfo out, ValueText string)
{
	append_bytes(out, string.data, string.length);
	return JENTRY_ISSTRING;
}

static JEntry
write_numeric(StringInfo out, Numeric number)
{
	align_to_int(out);
	append_bytes(out, number, VARSIZE(number));
	return JENTRY_ISNUMERIC;
}

static JEntry
write_text(StringInfo out, ValueType *type, Datum value)
{
	ValueRoom	room;

	return write_string(out, value_text_in(type, value, &room));
}

static inline JEntry
write_integer(StringInfo out, int64 value)
{
	align_to_int(out);
	make_room(out, FAST_OUTPUT_SIZE);
	out->len += fast_integer_numeric(out->data + out->len, value);
	return JENTRY_ISNUMERIC;
}

/* JSON has no NaN or infinity, so those become strings. */
static JEntry
write_fraction(StringInfo out, ValueType *type, Datum value)
{
	Numeric		number;

	if (type->oid == NUMERICOID)
		number = DatumGetNumeric(value);
	else
	{
		char	   *digits = OutputFunctionCall(&type->output, value);

		number = DatumGetNumeric(DirectFunctionCall3(numeric_in, CStringGetDatum(digits),
													 ObjectIdGetDatum(InvalidOid),
													 Int32GetDatum(-1)));
	}

	if (numeric_is_nan(number) || numeric_is_inf(number))
		return write_text(out, type, value);
	return write_numeric(out, number);
}

static JEntry
write_decimal(StringInfo out, ValueType *type, Datum value)
{
	int			unaligned = out->len;
	int			size;

	align_to_int(out);
	make_room(out, FAST_OUTPUT_SIZE);
	size = fast_numeric_copy(out->data + out->len, value);
	out->len = size > 0 ? out->len + size : unaligned;
	return size > 0 ? JENTRY_ISNUMERIC : write_fraction(out, type, value);
}

static JEntry
write_datetime(StringInfo out, Oid type, Datum value)
{
	char		buffer[MAXDATELEN + 1];
	int			length = 0;

	make_room(out, FAST_OUTPUT_SIZE);
	if (type == TIMESTAMPOID)
		length = fast_timestamp_text(out->data + out->len, DatumGetTimestamp(value), 'T');
	else if (type == TIMESTAMPTZOID)
		length = fast_zoned_json(out->data + out->len, DatumGetTimestampTz(value), session_timezone);
	out->len += length;
	if (length > 0)
		return JENTRY_ISSTRING;

	JsonEncodeDateTime(buffer, value, type, NULL);
	return write_string(out, (ValueText) {buffer, strlen(buffer)});
}

static JEntry
write_jsonb(StringInfo out, Jsonb *jsonb)
{
	JsonbValue	scalar;

	if (!JsonbExtractScalar(&jsonb->root, &scalar))
	{
		align_to_int(out);
		append_bytes(out, &jsonb->root, VARSIZE(jsonb) - VARHDRSZ);
		return JENTRY_ISCONTAINER;
	}

	switch (scalar.type)
	{
		case jbvString:
			return write_string(out, (ValueText) {scalar.val.string.val, scalar.val.string.len});
		case jbvNumeric:
			return write_numeric(out, scalar.val.numeric);
		case jbvBool:
			return scalar.val.boolean ? JENTRY_ISBOOL_TRUE : JENTRY_ISBOOL_FALSE;
		default:
			return JENTRY_ISNULL;
	}
}

/*
 * Type json accepts some documents that jsonb does not, such as those with
 * \u0000; they become strings.  Parsing holds nothing but memory, so its error
 * can be dropped with no subtransaction.
 */
static JEntry
write_json(StringInfo out, ValueType *type, Datum value)
{
	ValueRoom	room;
	ValueText	document = value_text_in(type, value, &room);
	MemoryContext context = CurrentMemoryContext;
	char	   *source = pnstrdup(document.data, document.length);
	Jsonb	   *volatile jsonb = NULL;

	PG_TRY();
	{
		jsonb = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(source)));
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION &&
			geterrcode() != ERRCODE_FEATURE_NOT_SUPPORTED)
			PG_RE_THROW();
		FlushErrorState();
	}
	PG_END_TRY();

	return jsonb != NULL ? write_jsonb(out, jsonb) : write_string(out, document);
}

/* Write the next elements of an array as nested arrays of the given sizes. */
static JEntry
write_dimensions(StringInfo out, ValueType *element, ArrayIterator elements,
				 const int *sizes, int ndimensions)
{
	int			size = ndimensions > 0 ? sizes[0] : 0;
	Container	array;

	begin_container(&array, out, JB_FARRAY | size, size);
	for (int i = 0; i < size; i++)
	{
		Datum		value;
		bool		isnull;

		if (ndimensions > 1)
			end_child(&array, write_dimensions(out, element, elements, sizes + 1, ndimensions - 1));
		else if (array_iterate(elements, &value, &isnull))
			end_child(&array, isnull ? JENTRY_ISNULL : write_value(out, element, value));
	}
	return JENTRY_ISCONTAINER;
}

static JEntry
write_array(StringInfo out, ValueType *element, ArrayType *array)
{
	ArrayMetaState meta = {
		.element_type = ARR_ELEMTYPE(array),
		.typlen = element->length,
		.typbyval = element->by_value,
		.typalign = element->align
	};

	return write_dimensions(out, element, array_create_iterator(array, 0, &meta),
							ARR_DIMS(array), ARR_NDIM(array));
}

/* Write an object up to its first value.  It has npairs fields that are known. */
static Container
open_object(StringInfo out, const JsonLayout *layout, const bool *known, int npairs)
{
	Container	object;

	begin_container(&object, out, JB_FOBJECT | npairs, 2 * npairs);
	for (const JsonField *field = layout->fields; field < layout->fields + layout->nfields; field++)
	{
		if (known == NULL || known[field->position])
			end_child(&object, write_string(out, (ValueText) {field->name, field->name_length}));
	}
	return object;
}

/* The same for all fields, from the layout's copy. */
static inline Container
copy_opening(StringInfo out, const JsonLayout *layout)
{
	Container	object;

	begin_container(&object, out, JB_FOBJECT | layout->nfields, 2 * layout->nfields);
	out->len = object.entries - sizeof(uint32);
	append_bytes(out, layout->opening.data, layout->opening.len);
	object.child = out->len;
	object.count = layout->nfields;
	return object;
}

/* If "known" is not NULL, the fields for which it is false are left out. */
static JEntry
write_object(StringInfo out, const JsonLayout *layout, const Datum *values,
			 const bool *isnull, const bool *known)
{
	const JsonField *end = layout->fields + layout->nfields;
	const JsonField *field;
	int			npairs = 0;
	Container	object;

	for (field = layout->fields; field < end; field++)
		npairs += known == NULL || known[field->position];

	if (npairs == layout->nfields && layout->opening.len > 0)
		object = copy_opening(out, layout);
	else
		object = open_object(out, layout, known, npairs);
	for (field = layout->fields; field < end; field++)
	{
		if (known == NULL || known[field->position])
			end_child(&object, isnull[field->position] ? JENTRY_ISNULL :
					  write_value(out, field->type, values[field->position]));
	}
	return JENTRY_ISCONTAINER;
}

static JsonLayout *
create_layout(int nfields)
{
	return palloc0(offsetof(JsonLayout, fields) + nfields * sizeof(JsonField));
}

static void
add_field(JsonLayout *layout, const char *name, int position, ValueType *type)
{
	layout->fields[layout->nfields++] = (JsonField) {name, strlen(name), position, type};
}

static int
compare_fields(const void *a, const void *b)
{
	const JsonField *left = a;
	const JsonField *right = b;

	if (left->name_length != right->name_length)
		return left->name_length - right->name_length;
	return memcmp(left->name, right->name, left->name_length);
}

/* A composite type can change while its table does not, so nothing is kept. */
static JEntry
write_composite(StringInfo out, HeapTupleHeader header)
{
	TupleDesc	descriptor = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header),
													HeapTupleHeaderGetTypMod(header));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	JsonLayout *layout = create_layout(descriptor->natts);
	ValueType  *types = palloc(descriptor->natts * sizeof(ValueType));
	Datum	   *values = palloc(descriptor->natts * sizeof(Datum));
	bool	   *isnull = palloc(descriptor->natts * sizeof(bool));
	JEntry		kind;

	check_stack_depth();
	heap_deform_tuple(&tuple, descriptor, values, isnull);
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);

		if (attribute->attisdropped)
			continue;
		value_type_init(&types[i], attribute->atttypid);
		add_field(layout, NameStr(attribute->attname), i, &types[i]);
	}
	qsort(layout->fields, layout->nfields, sizeof(JsonField), compare_fields);

	kind = write_object(out, layout, values, isnull, NULL);
	ReleaseTupleDesc(descriptor);
	return kind;
}

/* Kept apart so that write_value() is small enough to be inlined. */
static pg_noinline JEntry
write_other_value(StringInfo out, ValueType *type, Datum value)
{
	switch (type->oid)
	{
		case FLOAT4OID:
		case FLOAT8OID:
			return write_fraction(out, type, value);
		case JSONOID:
			return write_json(out, type, value);
		case JSONBOID:
			return write_jsonb(out, DatumGetJsonbP(value));
		default:
			if (type->element != NULL)
				return write_array(out, type->element, DatumGetArrayTypeP(value));
			if (type->is_composite)
				return write_composite(out, DatumGetHeapTupleHeader(value));
			return write_text(out, type, value);
	}
}

static pg_attribute_always_inline JEntry
write_value(StringInfo out, ValueType *type, Datum value)
{
	switch (type->oid)
	{
		case BOOLOID:
			return DatumGetBool(value) ? JENTRY_ISBOOL_TRUE : JENTRY_ISBOOL_FALSE;
		case INT2OID:
			return write_integer(out, DatumGetInt16(value));
		case INT4OID:
			return write_integer(out, DatumGetInt32(value));
		case INT8OID:
			return write_integer(out, DatumGetInt64(value));
		case NUMERICOID:
			return write_decimal(out, type, value);
		case TEXTOID:
		case VARCHAROID:
			return write_string(out, stored_text(value));
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return write_datetime(out, type->oid, value);
		default:
			return write_other_value(out, type, value);
	}
}

/* Prepare to write rows of a table, in the current memory context. */
JsonLayout *
row_json_layout(TableDesc *table, pg_tz *zone)
{
	JsonLayout *layout = create_layout(table->ncolumns);

	layout->zone = zone;
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (!table->columns[i].is_dropped)
			add_field(layout, table->columns[i].name, i, &table->columns[i].type);
	}
	qsort(layout->fields, layout->nfields, sizeof(JsonField), compare_fields);

	initStringInfo(&layout->opening);
	(void) open_object(&layout->opening, layout, NULL, layout->nfields);
	return layout;
}

/*
 * Append a row's known values as a jsonb value less its length word.  The
 * output must be aligned for an int.  An error leaves the layout's time zone
 * in force, so a backend must pass only its session's own.
 */
void
row_json_write(StringInfo out, const JsonLayout *layout, const Datum *values,
			   const bool *isnull, const bool *known)
{
	pg_tz	   *fixed_zone = session_timezone;

	Assert(out->len == INTALIGN(out->len));

	session_timezone = layout->zone;
	(void) write_object(out, layout, values, isnull, known);
	session_timezone = fixed_zone;
}
