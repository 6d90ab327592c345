# A position is a cut in commit order: transactions that span it come whole.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Control qw(stream_difference);
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number lsn_text);
use Test::More;

my $node = start_node('main');
my $open = session($node);
my $session = session($node);

sql($node, 'CREATE TABLE t (id int)');

sql($node,
	"SELECT pg_create_logical_replication_slot('other', 'test_decoding')");
$open->query('BEGIN; INSERT INTO t VALUES (1)');

# The other slot leaves a snapshot file in the middle of the transaction.
sql($node,
	"CHECKPOINT; SELECT pg_logical_slot_get_changes('other', NULL, NULL)");
my $middle = now_lsn($node);
sql($node,
	"SELECT slotctl.create_slot('during', 'test_decoding', '$middle')");
$open->query('INSERT INTO t VALUES (2); COMMIT');
sql($node, "INSERT INTO t VALUES ($_)") for 3 .. 5;
is(ids(peek($node, 'during')),
	'1 2 3 4 5', 'a slot made while the transaction is open');

sql($node, "SELECT slotctl.create_slot('after', 'test_decoding', '$middle')");
is(ids(peek($node, 'after')),
	'1 2 3 4 5', "a slot made later, beside another's snapshot");
sql($node, "SELECT pg_drop_replication_slot('$_')")
  for qw(other during after);

# Rows of a COPY share an LSN, as do a commit and the next BEGIN.  The last
# COPY spans pages, and one transaction spans segments.
my $control = SlotCtl::Control->new($node);
my $first = lsn_number(now_lsn($node));
$open->query('BEGIN; INSERT INTO t VALUES (6)');
$session->query("COPY t FROM PROGRAM 'seq $_'") for 3, 3, 1500;
$session->query('SELECT pg_switch_wal(); INSERT INTO t VALUES (7)');
$open->query('COMMIT');
my $end = now_lsn($node);
$control->finish;

my %positions =
  map { ($_ - 1 => 1, $_ => 1, $_ + 1 => 1) } $control->commit_lsns,
  map({ lsn_number($_) } $control->stream('0/0') =~ m{^(\w+/\w+)}gm),
  map({ (($first >> $_) + 1) << $_ } 13, 20);
my @positions = map { lsn_text($_) }
  grep { $_ >= $first and $_ <= lsn_number($end) } sort keys %positions;
my (@wrong_slots, @wrong_ranges);

for my $position (@positions)
{
	my $slot = $session->query(
		"SELECT lsn FROM slotctl.create_slot('s', 'test_decoding', '$position');
		 SELECT * FROM pg_logical_slot_get_changes('s', '$end', NULL);
		 SELECT FROM pg_drop_replication_slot('s')");
	my $halves = $session->query(
		"SELECT * FROM slotctl.decode('@{[ lsn_text($first) ]}', '$position');
		 SELECT 'between';
		 SELECT * FROM slotctl.decode('$position', '$end')");
	my ($before, $after) =
	  ($control->stream('0/0', $position), $control->stream($position));

	push @wrong_slots, map { "$position: $_" }
	  grep                 { $_ }
	  stream_difference($slot, join "\n", $position, $after || ());
	push @wrong_ranges,
	  map  { "$position: $_" }
	  grep { $_ } stream_difference($halves, join "\n", $before || (),
		'between', $after || ());
}
cmp_ok(scalar @positions, '>', 30, 'there are positions to try');
is_deeply(\@wrong_slots, [],
	'a slot is exact at each LSN and its neighbours');
is_deeply(\@wrong_ranges, [], 'ranges tile at each of them');

done_testing();
