# While nobody writes, neither does the worker, in any number of databases.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'slotctl.mark_interval = 100ms');
my @databases = qw(postgres second third);

for my $db (@databases[ 1, 2 ])
{
	sql($node, "CREATE DATABASE $db");
	sql($node, 'CREATE EXTENSION pg_slotctl', db => $db);
	wait_for_history($node, db => $db);
}
sql($node,
	"SELECT pg_create_logical_replication_slot('idle', 'test_decoding')");

# Waits for twenty mark intervals in which WAL does not grow.  The server
# itself logs a record or two after any activity, so the first try may fail.
sub falls_silent
{
	my $session = session($node);
	my $position = 'SELECT pg_current_wal_insert_lsn()';

	for (1 .. 8)
	{
		my $before = $session->query($position);

		return 1 if $session->query("$position FROM pg_sleep(2)") eq $before;
	}
	return 0;
}

sql($node, 'CREATE TABLE t ()');
my $written = sql($node, 'SELECT pg_current_wal_lsn()');
sql($node, 'INSERT INTO t DEFAULT VALUES');
wait_until($node,
	"SELECT max(create_lsn) > '$written' FROM slotctl.txn_lsn_time");

ok(falls_silent(), 'the cluster falls silent');
is(sql($node, 'SELECT state FROM slotctl.history', db => $_),
	'ready', "silence is not a stall in $_")
  for @databases;

done_testing();
