# The flags of create_slot, and that seek_slot keeps them.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');

sub flags
{
	return sql(
		$node,
		"SELECT plugin, two_phase, to_jsonb(s)->'failover' = 'true' IS TRUE
		 FROM pg_replication_slots s WHERE slot_name = '$_[0]'");
}

sub stream
{
	return sql(
		$node,
		"SELECT string_agg(regexp_replace(data, '^table.*:', ''), ', ')
		 FROM pg_logical_slot_get_changes('$_[0]', NULL, NULL,
			'include-xids', 'off', 'skip-empty-xacts', 'on')");
}

sub prepare
{
	return sql($node,
		"BEGIN; INSERT INTO t VALUES ($_[0]); PREPARE TRANSACTION 'g$_[0]'");
}

sql($node, 'CREATE TABLE t (id int)');
my $before = now_lsn($node);
prepare(1);
mark($node);
my $between = now_lsn($node);
prepare(2);
sql($node, "COMMIT PREPARED 'g2'; COMMIT PREPARED 'g1'");

sql($node,
	"SELECT slotctl.create_slot('plain', 'test_decoding', '$between')");
is( stream('plain'),
	'BEGIN, 2, COMMIT, BEGIN, 1, COMMIT',
	'a prepared transaction is placed by its commit');

my %prepared = map { $_ => "BEGIN, $_, PREPARE TRANSACTION 'g$_'" } 1, 2;
my $from_between =
  "$prepared{2}, COMMIT PREPARED 'g2', $prepared{1}, COMMIT PREPARED 'g1'";
sql($node,
	"SELECT slotctl.create_slot('two', 'test_decoding', '$between', two_phase => true)"
);
is(stream('two'), $from_between,
	'two-phase: what was prepared before the position comes at its commit');
sql($node, "SELECT slotctl.seek_slot('two', '$before')");
is( stream('two'),
	"$prepared{1}, $prepared{2}, COMMIT PREPARED 'g2', COMMIT PREPARED 'g1'",
	'after a seek back, it comes at its prepare');
sql($node, "SELECT slotctl.seek_slot('two', '$between')");
is(stream('two'), $from_between, 'and after a seek past that, whole again');
is(flags('two'), 'test_decoding|t|f', 'the slot is still two-phase');

my $session = session($node);
$session->query(
	"SELECT slotctl.create_slot('passing', 'test_decoding', '$between', temporary => true);
	 SELECT slotctl.seek_slot('passing', '$before')");
is( $session->query(
		"SELECT temporary FROM pg_replication_slots WHERE slot_name = 'passing';
		 SELECT count(*) FROM pg_logical_slot_get_changes('passing', NULL, NULL)
		 WHERE data LIKE 'table%'"),
	"t\n2",
	'a temporary slot can be moved and read');
$session->quit;
wait_until($node,
	"SELECT count(*) = 0 FROM pg_replication_slots WHERE slot_name = 'passing'"
);

my $failover =
  "SELECT slotctl.create_slot('synced', 'pgoutput', '$between', failover => true)";
if (major() >= 17)
{
	sql($node, "$failover; SELECT slotctl.seek_slot('synced', now())");
	is(flags('synced'), 'pgoutput|f|t', 'the failover flag is set and kept');
}
else
{
	fails_with($node, $failover, '0A000', qr/17/,
		'the failover flag needs a server that has it');
}

done_testing();
