# Each database has its own history, and the worker is in nobody's way.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'slotctl.mark_interval = 100ms');
my @databases = ('postgres', 'second', 'odd name');

for my $db (@databases[ 1, 2 ])
{
	sql($node, "CREATE DATABASE \"$db\"");
	sql($node, 'CREATE EXTENSION pg_slotctl', db => $db);
	wait_for_history($node, db => $db);
}
sql($node, 'CREATE TABLE t (db name DEFAULT current_database())', db => $_)
  for @databases;
my $start = now_lsn($node);
sql($node, 'INSERT INTO t DEFAULT VALUES; ALTER TABLE t RENAME db TO renamed',
	db => $_)
  for @databases;

for my $db (@databases)
{
	is( sql($node,
			"VACUUM pg_attribute;
			 SELECT data FROM slotctl.decode('$start') WHERE data LIKE 'table%'",
			db => $db),
		"table public.t: INSERT: db[name]:'$db'",
		"$db gives its own changes");
}

sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$start')");
fails_with(
	$node, "SELECT slotctl.seek_slot('s', '$start')",
	'55000', qr/database/,
	'a slot cannot be moved from another database',
	db => 'second');

# Keep the worker busy meanwhile.
my $writer = session($node);
$writer->start('INSERT INTO t DEFAULT VALUES \watch 0.02');

sql($node, 'CREATE DATABASE copy TEMPLATE second');
wait_for_history($node, db => 'copy');
is( sql($node,
		"SELECT oldest_lsn > '$start' FROM slotctl.history",
		db => 'copy'),
	't',
	"a copy does not inherit its template's window");
sql($node, 'ALTER DATABASE copy RENAME TO renamed');
ok(mark($node, db => 'renamed'), 'history goes on in a renamed database');

sql($node, "DROP DATABASE \"$_\"") for 'renamed', 'odd name';
sql($node, 'DROP EXTENSION pg_slotctl', db => 'second');
wait_until(
	$node,
	"SELECT database FROM pg_replication_slots WHERE plugin = 'pg_slotctl'",
	is => 'postgres');
$writer->quit;

is(sql($node, "SELECT state, oldest_lsn <= '$start' FROM slotctl.history"),
	'ready|t', 'the remaining database keeps its window');
ok( !$node->log_contains(qr/history is stalled/),
	'and none of this was reported as a stall');

done_testing();
