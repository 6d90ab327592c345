# Searches in pg_wal bisect it, and long scans can be watched and stopped.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Process qw(bytes_read);
use SlotCtl::Test;
use Test::More;

my $node = start_node(
	'main',
	preload => 0,
	conf => 'wal_keep_size = 256MB');
my $session = session($node);
my @positions;

$session->query('CREATE TABLE t (id int)');
for my $i (0 .. 63)
{
	push @positions,
	  [
		split /\|/,
		$session->query(
			'CHECKPOINT; SELECT pg_current_wal_insert_lsn(), now()')
	  ];
	$session->query(
		"INSERT INTO t VALUES ($i);
		 SELECT FROM generate_series(1, 1000) i,
			pg_logical_emit_message(true, 'p', repeat('x', 1000 + i % 2))");
}

for my $position (@positions[ 1, 31, 62 ])
{
	my ($lsn, $time) = @$position;

	is( $session->query(
			"SELECT slotctl.lsn_at('$time') - '$lsn' BETWEEN 0 AND 10000"),
		't',
		'lsn_at finds the commit');
  SKIP:
	{
		my $bytes = bytes_read($session,
			"SELECT slotctl.lsn_at('$time'), slotctl.time_at('$lsn')");

		skip 'no /proc to read I/O from', 1 unless defined $bytes;
		cmp_ok($bytes, '<', 16e6, 'after reading a small part of 64MB');
	}
}

like(
	(   attempt(
			$node,
			"SET client_min_messages = debug1;
			 SELECT slotctl.create_slot('watched', 'test_decoding', '$positions[0][0]', true)"
		))[1],
	qr/catalog changes: read 1\d of 6\d MB.*read 5\d of 6\d MB/s,
	'a scan tells how far it is');
wait_until($node, 'SELECT count(*) = 0 FROM pg_replication_slots');

# The oldest position is now refused, but only at the end of all the WAL.  It is
# asked for over and over, so that the test need not catch a single scan; and
# wherever that is stopped, no slot has been finished.
sql($node, 'ALTER TABLE t RENAME id TO renamed');
my $scans = "DO \$\$ BEGIN LOOP BEGIN
		PERFORM slotctl.create_slot('s', 'test_decoding', '$positions[0][0]');
	EXCEPTION WHEN object_not_in_prerequisite_state THEN
	END; END LOOP; END \$\$";
my $scanning = "SELECT count(*) = 1 FROM pg_replication_slots
	WHERE active_pid = " . $session->pid;

$session->start($scans);
wait_until($node, $scanning);
sql($node, 'SELECT pg_cancel_backend(' . $session->pid . ')');
like(($session->finish)[1], qr/57014/, 'a scan can be cancelled');
is(slot_names($node), '', 'and leaves no slot');

$session->start($scans);
wait_until($node, $scanning);
$node->restart;
is(slot_names($node), '', 'nor does a shutdown in the middle of one');

done_testing();
