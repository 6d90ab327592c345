# History keeps within its limits of time and size, whatever else goes on.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Wal qw(switch_wal);
use Test::More;

my $node = start_node(
	'main', conf => '
	min_wal_size = 2MB
	max_wal_size = 4MB
	slotctl.mark_interval = 1h
	slotctl.mark_distance = 256kB');
my $keeper = "FROM pg_replication_slots WHERE plugin = 'pg_slotctl'";
my $held = "pg_current_wal_lsn() - restart_lsn";
my $megabyte = 1024 * 1024;

sub write_megabytes
{
	my ($count) = @_;

	sql($node,
		"INSERT INTO t SELECT repeat('x', 1000) FROM generate_series(1, 250);
		 SELECT slotctl.mark();" x (4 * $count));
	return;
}

sub window_works
{
	my ($name) = @_;

	wait_for_history($node);
	switch_wal($node, 1);
	mark($node);

	# One statement, so that the window has no time to move on.
	return is(
		sql($node,
			"SELECT s.lsn = oldest_lsn
			 FROM slotctl.history, slotctl.create_slot('s', 'test_decoding', oldest_lsn) s;
			 SELECT FROM pg_logical_slot_get_changes('s', NULL, NULL) LIMIT 0;
			 SELECT FROM pg_drop_replication_slot('s')"),
		't',
		$name);
}

sql($node, 'CREATE TABLE t (filler text)');
my $start = now_lsn($node);
sql($node,
	"INSERT INTO t SELECT repeat('x', 1000) FROM generate_series(1, 500)");
wait_until($node,
	"SELECT max(create_lsn) > '$start' FROM slotctl.txn_lsn_time");

switch_wal($node, 8);
write_megabytes(1);
is( sql($node,
		"SELECT oldest_lsn <= '$start', retained_bytes > 8 * $megabyte FROM slotctl.history"
	),
	't|t',
	'within the limits, the window outlasts checkpoints');

set_config($node, 'slotctl.history_max_size' => "'3MB'");
write_megabytes(1);
cmp_ok(
	sql($node, "SELECT $held $keeper"),
	'<=',
	3 * $megabyte,
	'the keeper obeys history_max_size');
cmp_ok(
	sql($node, 'SELECT retained_bytes FROM slotctl.history'),
	'<=',
	3 * $megabyte,
	'and the view agrees');
window_works('the smaller window works');
fails_with(
	$node, "SELECT slotctl.create_slot('s', 'test_decoding', '$start')",
	'55000',
	qr/HINT: .*\w+\/\w+/,
	'what fell out of it is refused');

my $long = session($node);
my $long_xid =
  $long->query("BEGIN; INSERT INTO t VALUES ('long') RETURNING xmin");
write_megabytes(5);
is(sql($node, "SELECT $held <= 3 * $megabyte $keeper"),
	't', 'also under a long transaction');
like(
	sql($node, 'SELECT state, limited_by, detail FROM slotctl.history'),
	qr/^stalled\|wal_size\|Transaction $long_xid began before/,
	'which the view names');
$long->query('COMMIT');
mark($node);
window_works('history resumes when that ends');

set_config(
	$node,
	'slotctl.history_max_size' => 'DEFAULT',
	max_slot_wal_keep_size => "'4MB'");
for (1 .. 6)
{
	write_megabytes(1);
	sql($node, 'CHECKPOINT');
}
ok( !$node->log_contains(qr/invalidating .*slot/),
	'the keeper lets go before max_slot_wal_keep_size');
window_works('and that window works');

set_config(
	$node,
	max_slot_wal_keep_size => 'DEFAULT',
	'slotctl.mark_interval' => "'100ms'",
	'slotctl.history_retention' => "'1s'");
my $old_time = sql($node, 'SELECT now()');
my $old_lsn = sql($node,
	"INSERT INTO t VALUES ('old'); SELECT pg_current_wal_insert_lsn()");
my $old_xid = sql($node, 'SELECT pg_current_xact_id()');
wait_until(
	$node,
	"INSERT INTO t VALUES ('new'); CHECKPOINT;
	 SELECT restart_lsn > '$old_lsn' AND catalog_xmin::text::int > $old_xid $keeper"
);
is(sql($node, "SELECT oldest_time > '$old_time' FROM slotctl.history"),
	't', 'history_retention frees WAL and catalog rows');
is( sql($node,
		"SELECT slotctl.lsn_at('$old_time', exact => false) <= '$old_lsn'"),
	't',
	'the time map outlives the window');

set_config($node, 'slotctl.time_map_retention' => "'1s'");
wait_until(
	$node,
	"INSERT INTO t VALUES ('new'); CHECKPOINT;
	 SELECT min(create_time) > '$old_time' FROM slotctl.txn_lsn_time");
wait_for_history($node);

done_testing();
