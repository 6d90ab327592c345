/*
 * fast_output.c
 *	  Everyday numbers and times, in the server's forms but with less work.
 *
 * The server's routines allocate, copy and cater for every style, which took a
 * quarter of the time of decoding.  Each function here writes the very bytes
 * that they would, unterminated, and returns how many.  For a value that is out
 * of the ordinary it returns 0, and the caller turns to the server.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/datetime.h"

#include "base/compat.h"
#include "deparse/fast_output.h"

/*
 * The short form of a stored numeric, which pg_upgrade keeps from changing: a
 * word with these fields, then groups of four decimal digits, each an int16.
 * The weight is the power of 10000 that the first group stands for.
 */
#define FORM_MASK 0xC000
#define FORM_SHORT 0x8000
#define IS_NEGATIVE 0x2000
#define scale_of(word) (((word) >> 7) & 0x3F)
#define weight_of(word) (((word) & 0x3F) - ((word) & 0x40))

#define GROUP_DIGITS 4
#define GROUP_BASE 10000
#define MAX_INT64_GROUPS 5

static inline char *
put_two_digits(char *out, uint32 value)
{
	out[0] = (char) ('0' + value / 10);
	out[1] = (char) ('0' + value % 10);
	return out + 2;
}

static inline char *
put_four_digits(char *out, uint32 value)
{
	return put_two_digits(put_two_digits(out, value / 100), value % 100);
}

/* The first word of a numeric that is in the short form and in line; else 0. */
static inline uint16
short_form_word(const struct varlena *number)
{
	uint16		word;

	if (VARATT_IS_EXTERNAL(number) || VARATT_IS_COMPRESSED(number))
		return 0;
	memcpy(&word, VARDATA_ANY(number), sizeof(word));
	return (word & FORM_MASK) == FORM_SHORT ? word : 0;
}

/* Zero groups at either end are not stored. */
static inline uint32
group_at(const struct varlena *number, int index)
{
	uint16		group = 0;
	Size		offset = (index + 1) * sizeof(group);

	if (index >= 0 && offset < VARSIZE_ANY_EXHDR(number))
		memcpy(&group, VARDATA_ANY(number) + offset, sizeof(group));
	return group;
}

/* Write a numeric as numeric_out() does. */
int
fast_numeric_text(char *out, Datum value)
{
	const struct varlena *number = (struct varlena *) DatumGetPointer(value);
	uint16		word = short_form_word(number);
	int			weight = weight_of(word);
	int			scale = scale_of(word);
	uint32		first;
	char	   *next = out;

	/* Besides whole groups there can be a sign, a point and a partial group. */
	if (word == 0 || (Max(weight, 0) + 2) * GROUP_DIGITS + scale + 2 > FAST_OUTPUT_SIZE)
		return 0;

	if (word & IS_NEGATIVE)
		*next++ = '-';
	first = weight < 0 ? 0 : group_at(number, 0);
	if (first >= 1000)
		*next++ = (char) ('0' + first / 1000);
	if (first >= 100)
		*next++ = (char) ('0' + first / 100 % 10);
	if (first >= 10)
		*next++ = (char) ('0' + first / 10 % 10);
	*next++ = (char) ('0' + first % 10);
	for (int i = 1; i <= weight; i++)
		next = put_four_digits(next, group_at(number, i));

	if (scale > 0)
		*next++ = '.';
	for (int done = 0; done < scale; done += GROUP_DIGITS)
		(void) put_four_digits(next + done, group_at(number, weight + 1 + done / GROUP_DIGITS));
	return (int) (next + scale - out);
}

/* Copy a finite numeric with a full header.  "out" is aligned for an int. */
int
fast_numeric_copy(char *out, Datum value)
{
	const struct varlena *number = (struct varlena *) DatumGetPointer(value);
	int			size;

	if (short_form_word(number) == 0 || VARSIZE_ANY_EXHDR(number) > FAST_OUTPUT_SIZE - VARHDRSZ)
		return 0;
	size = VARHDRSZ + VARSIZE_ANY_EXHDR(number);
	SET_VARSIZE(out, size);
	memcpy(VARDATA(out), VARDATA_ANY(number), size - VARHDRSZ);
	return size;
}

/* Write what int64_to_numeric() gives, always.  "out" is aligned for an int. */
int
fast_integer_numeric(char *out, int64 value)
{
	uint16		groups[MAX_INT64_GROUPS];	/* the least significant first */
	uint16	   *next = (uint16 *) VARDATA(out);
	int			count = 0;
	int			last = 0;

	for (uint64 rest = value < 0 ? 0 - (uint64) value : (uint64) value; rest > 0; rest /= GROUP_BASE)
		groups[count++] = (uint16) (rest % GROUP_BASE);
	while (last < count && groups[last] == 0)
		last++;

	*next++ = FORM_SHORT | (value < 0 ? IS_NEGATIVE : 0) | Max(count - 1, 0);
	while (count > last)
		*next++ = groups[--count];
	SET_VARSIZE(out, (char *) next - out);
	return (int) ((char *) next - out);
}

/* From about the year 1000 to 9000, so that any zone leaves four digits. */
static inline bool
is_everyday(Timestamp value)
{
	return value > -1000 * 365 * USECS_PER_DAY && value < 7000 * 365 * USECS_PER_DAY;
}

/* The rows of a table tend to have the same date one after another. */
static inline char *
put_date(char *out, int julian_day)
{
	static int	latest_day;
	static char latest[] = "yyyy-mm-dd";

	if (julian_day != latest_day)
	{
		int			year;
		int			month;
		int			day;

		j2date(julian_day, &year, &month, &day);
		(void) put_four_digits(latest, year);
		(void) put_two_digits(latest + 5, month);
		(void) put_two_digits(latest + 8, day);
		latest_day = julian_day;
	}
	memcpy(out, latest, sizeof(latest) - 1);
	return out + sizeof(latest) - 1;
}

/* Write a timestamp in the ISO style, or with separator 'T' as to_jsonb() does. */
int
fast_timestamp_text(char *out, Timestamp value, char separator)
{
	uint64		since_julian_zero;
	uint32		seconds;
	uint32		microseconds;
	char	   *next;

	if (!is_everyday(value))
		return 0;
	since_julian_zero = value + POSTGRES_EPOCH_JDATE * USECS_PER_DAY;
	seconds = (uint32) (since_julian_zero % USECS_PER_DAY / USECS_PER_SEC);
	microseconds = (uint32) (since_julian_zero % USECS_PER_SEC);

	next = put_date(out, (int) (since_julian_zero / USECS_PER_DAY));
	*next++ = separator;
	next = put_two_digits(next, seconds / SECS_PER_HOUR);
	*next++ = ':';
	next = put_two_digits(next, seconds / SECS_PER_MINUTE % MINS_PER_HOUR);
	*next++ = ':';
	next = put_two_digits(next, seconds % SECS_PER_MINUTE);
	if (microseconds > 0)
	{
		*next++ = '.';
		next = put_four_digits(put_two_digits(next, microseconds / 10000), microseconds % 10000);
		while (next[-1] == '0')
			next--;
	}
	return (int) (next - out);
}

/* Write a timestamptz in the ISO style and in UTC. */
int
fast_utc_text(char *out, TimestampTz value)
{
	int			length = fast_timestamp_text(out, value, ' ');

	if (length == 0)
		return 0;
	out[length] = '+';
	return (int) (put_two_digits(out + length + 1, 0) - out);
}

/* Write a timestamptz as to_jsonb() does in the given zone. */
int
fast_zoned_json(char *out, TimestampTz value, const pg_tz *zone)
{
	pg_time_t	time;
	pg_time_t	boundary;
	long		offset;
	long		later_offset;
	int			is_dst;
	int			length;
	char	   *next;

	if (!is_everyday(value))
		return 0;

	/* The division must round down also before 2000. */
	time = (value + POSTGRES_EPOCH_JDATE * USECS_PER_DAY) / USECS_PER_SEC -
		(pg_time_t) UNIX_EPOCH_JDATE * SECS_PER_DAY;
	if (pg_next_dst_boundary(&time, &offset, &is_dst, &boundary, &later_offset, &is_dst, zone) < 0 ||
		offset % SECS_PER_MINUTE != 0 || labs(offset) >= SECS_PER_DAY)
		return 0;

	length = fast_timestamp_text(out, value + offset * USECS_PER_SEC, 'T');
	if (length == 0)
		return 0;
	next = out + length;
	*next++ = offset < 0 ? '-' : '+';
	next = put_two_digits(next, labs(offset) / SECS_PER_HOUR);
	*next++ = ':';
	next = put_two_digits(next, labs(offset) / SECS_PER_MINUTE % MINS_PER_HOUR);
	return (int) (next - out);
}
