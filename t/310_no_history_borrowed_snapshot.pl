# Where the WAL that we would build a snapshot from is gone, another slot's
# snapshot file can serve.  From 16 on such a file can lack DDL that was running,
# so it is used only if no DDL was.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Archive qw(set_restore_command);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', preload => 0, conf => 'min_wal_size = 2MB');
my ($first, $second, $creator) = map { session($node) } 1 .. 3;

sub wait_for_waiter_on
{
	my ($xid) = @_;

	return wait_until($node,
		"SELECT count(*) = 1 FROM pg_locks WHERE NOT granted AND transactionid = '$xid'"
	);
}

# Makes the slot "lender" while a transaction runs these statements, and returns
# a position whose plan needs a file that the lender has written.
sub position_with_lender
{
	my ($statements) = @_;

	sql($node,
		"SELECT pg_create_logical_replication_slot('older', 'test_decoding')"
	);
	my $xid =
	  $first->query("BEGIN; $statements; SELECT pg_current_xact_id()");
	sql($node, 'SELECT pg_switch_wal()');
	$creator->start(
		"SELECT pg_create_logical_replication_slot('lender', 'test_decoding')"
	);
	wait_for_waiter_on($xid);

	# The lender will start from a file of this slot, and write the next itself.
	peek($node, 'older');
	sql($node, "SELECT pg_drop_replication_slot('older')");
	sql($node,
		major() >= 16 ? 'SELECT pg_log_standby_snapshot()' : 'CHECKPOINT');
	$xid = $second->query('BEGIN; SELECT pg_current_xact_id()');
	$first->query('COMMIT');
	wait_for_waiter_on($xid);
	my $position = now_lsn($node);
	$second->query('COMMIT');
	$creator->finish;

	sql($node, 'INSERT INTO t DEFAULT VALUES');
	sql($node, "SELECT pg_copy_logical_replication_slot('lender', 'unread')");
	peek($node, 'lender');
	sql($node, 'CHECKPOINT; CHECKPOINT');
	return $position;
}

sql($node, 'CREATE TABLE t (a int DEFAULT 1); CREATE TABLE u (a int)');

my $position = position_with_lender('INSERT INTO u VALUES (1)');
sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$position')");
is( peek($node, 's'),
	'table public.t: INSERT: a[integer]:1',
	'a file serves if no DDL was running');

# A slot has no use for a plan that begins in the archive.
set_restore_command($node, 'false');
sql($node, "SELECT slotctl.create_slot('s2', 'test_decoding', '$position')");
is(peek($node, 's2'), peek($node, 's'), 'whatever the archive says');
set_restore_command($node, '');
sql($node, "SELECT pg_drop_replication_slot('$_')")
  for qw(s s2 lender unread);

$position = position_with_lender('ALTER TABLE t ADD b int DEFAULT 2');
fails_with($node, $_, '55000', qr/exactly/, 'otherwise it is refused')
  for "SELECT slotctl.decode('$position')",
  "SELECT slotctl.create_slot('s', 'test_decoding', '$position')";

done_testing();
