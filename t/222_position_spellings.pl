# A decimal offset is a position, and a time tells of messages that it may skip.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number);
use Test::More;

# With 16MB segments the WAL starts at 16777216, among numbers that look like dates.
# A mark's commit must not come between a time and the message that follows it.
my $node = start_node(
	'main',
	initdb => ['--wal-segsize=16'],
	conf => 'slotctl.mark_interval = 1h');
my $slots = 0;

# Each slot has its own name, since a temporary one outlasts psql for a moment.
sub create
{
	my ($start) = @_;
	my $name = 's' . ++$slots;

	return
	  "SELECT lsn FROM slotctl.create_slot('$name', 'test_decoding', '$start', true)";
}

sql($node, 'CREATE TABLE t (id int)');
my $offset = lsn_number(now_lsn($node));
$offset-- until $offset % 100 == 99;
is(lsn_number(sql($node, create(" $offset "))),
	$offset, 'a decimal offset is accepted');
is( sql($node,
		"SELECT lsn - '0/0' FROM slotctl.create_slot('s', 'test_decoding', $offset, true);
		 SELECT lsn - '0/0' FROM slotctl.seek_slot('s', $offset - 100)"),
	$offset . "\n" . ($offset - 100),
	'also without quotes');
like(
	(attempt($node, create('20000101')))[1],
	qr{"20000101" is taken for a date.*'0/1312D65'}s,
	'one that is also a date gets a hint');
fails_with(
	$node, create($_), '22023',
	qr/neither an LSN nor a time/,
	"$_ is no position") for '-99999999', '99999999x', '18446744073709551616';

sql($node, 'INSERT INTO t VALUES (1)');
my $time = sql($node, 'SELECT clock_timestamp()');
sql($node,
	"SELECT pg_logical_emit_message(false, 'audit', 'first');
	 INSERT INTO t VALUES (2)");
my $later = sql($node, 'SELECT clock_timestamp()');
sql($node, 'INSERT INTO t VALUES (3)');

my (undef, $warning) = attempt($node, create($time));
like(
	$warning,
	qr/WARNING: .*messages .* are left out/,
	'a slot at a time warns');
my $stream = sql($node,
	"SELECT data FROM slotctl.decode('@{[ hinted($warning) ]}', plugin => 'test_decoding')"
);
like($stream, qr/content:first/, 'the hinted position has the message');
is(ids($stream), '2 3', 'and the same transactions');
warns_with($node,
	"SELECT FROM slotctl.decode('$time', plugin => 'test_decoding')",
	'01000', qr/messages/, 'decode warns too');
is((attempt($node, $_->[0]))[1], '', $_->[1])
  for [ create($later), 'no warning where no message is skipped' ],
  [ "SELECT FROM slotctl.changes('$time')", 'or where none is given' ];

done_testing();
