# A position given as text means what the server's own casts make of it, or is a
# decimal offset, or is refused as malformed.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Fuzz qw(rounds mutate literal);
use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node('main');
my $lsn = mark($node);
my $time = sql($node, 'SELECT now()');

# With this end, a call reports the start that it understood and decodes nothing.
sql($node, <<'SQL');
CREATE FUNCTION reaction(start_at anyelement, is_lsn bool) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    PERFORM slotctl.decode(start_at, '-infinity');
    RETURN 'accepted';
EXCEPTION WHEN invalid_parameter_value OR object_not_in_prerequisite_state THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN SQLERRM || CASE WHEN is_lsn AND detail ~ '^start_at' THEN detail ELSE '' END;
END $$;

CREATE FUNCTION expected(input text, OUT kind text, OUT reaction text)
LANGUAGE plpgsql AS $$
BEGIN
    IF octet_length(input) > 200 THEN
        SELECT 'long', 'a position cannot be longer than 200 bytes' INTO kind, reaction;
        RETURN;
    END IF;
    IF input ~ '^\s*\d+\s*$' THEN
        IF input::numeric BETWEEN 100000000 AND 18446744073709551615 THEN
            SELECT 'offset', reaction('0/0'::pg_lsn + input::numeric, true) INTO kind, reaction;
            RETURN;
        END IF;
    END IF;
    BEGIN
        SELECT 'lsn', reaction(btrim(input, E' \t\n')::pg_lsn, true) INTO kind, reaction;
    EXCEPTION WHEN data_exception THEN
        SELECT 'time', reaction(input::timestamptz, false) INTO kind, reaction;
    END;
EXCEPTION WHEN data_exception THEN
    SELECT 'neither', format('"%s" is neither an LSN nor a time', input) INTO kind, reaction;
END $$;
SQL

my @valid = (
	$lsn, " $lsn\n",
	'0/0', 'FFFFFFFF/FFFFFFFF',
	$time, '2001-02-03T04:05:06Z',
	'2001-02-03 04:05 Europe/Paris', '294276-12-31 23:59:59+00',
	'4714-11-24 00:00+00 BC', '1/2/2003',
	'04294967296', '18446744073709551615',
	'J2451187', qw(yesterday epoch infinity -infinity));
my $inputs = join ",\n", map { '(' . literal($_) . ')' } @valid,
  map { mutate(pick(@valid, ($lsn) x 4)) } 1 .. rounds(1000);

sql($node, <<"SQL");
CREATE TABLE outcome AS
SELECT input, e.*, reaction(input, e.kind IN ('lsn', 'offset')) AS got
FROM (VALUES $inputs) v (input), expected(input) e
WHERE input !~ '^\\s*0*[1-9]\\d{6,7}\\s*\$' -- this could be a date or an offset
SQL
is(sql($node, 'SELECT * FROM outcome WHERE got <> reaction LIMIT 5'),
	'', 'text means what the casts make of it');
is( sql($node, "SELECT string_agg(DISTINCT kind, ' ') FROM outcome"),
	'long lsn neither offset time',
	'there were inputs of every kind');

is(sql($node, "SELECT FROM slotctl.decode(lpad('$lsn', 200))"),
	'', '200 bytes are accepted');
for my $call (
	"decode(lpad('$lsn', 201))",
	"decode(repeat('0', 10000000))",
	"changes('$lsn', lpad('$lsn', 201))",
	"create_slot('s', 'test_decoding', lpad('$lsn', 201))")
{
	fails_with(
		$node, "SELECT * FROM slotctl.$call",
		'22023',
		qr/longer than 200 bytes/,
		"too long: $call");
}

sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$lsn')");
sql($node, <<'SQL');
CREATE FUNCTION takes(name text, value text) RETURNS bool
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_logical_slot_peek_changes('s', '0/1', NULL, name, value);
    RETURN true;
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN SQLERRM !~ 'invalid value|neither|longer than';
END $$;
SQL
for my $option (qw(restart-lsn restart-time))
{
	my $kinds = $option eq 'restart-lsn' ? "'lsn', 'offset'" : "'time'";

	is( sql($node,
			"SET client_min_messages = error;
			 SELECT * FROM (TABLE outcome LIMIT ${\ rounds(200)}) o
			 WHERE takes('$option', input) <> (kind IN ($kinds))"),
		'',
		"$option takes its kind of position, and no other text");
	fails_with(
		$node,
		"SELECT * FROM slotctl.peek_changes('s', NULL, NULL, '$option', repeat('0', 10000000))",
		'22023',
		qr/\A.{0,1000}\z/s,
		"a huge $option is refused, and not echoed");
}

done_testing();
