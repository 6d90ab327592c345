# Where history cannot run, the view says why and what to set.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', preload => 0);

# One query gives both columns, since the state changes as the launcher starts.
sub blames
{
	my ($setting) = @_;
	my $status;

	await(
		"history names $setting",
		sub {
			($status =
				  sql($node, 'SELECT state, detail FROM slotctl.history')) =~
			  $setting;
		});
	return unlike($status, qr/^ready/,
		"history is not ready, and names $setting");
}

blames('shared_preload_libraries');
fails_with($node, 'SELECT slotctl.mark()',
	'55000', qr/shared_preload_libraries/, 'so does mark()');

restart_with(
	$node,
	"shared_preload_libraries = 'pg_slotctl'",
	'slotctl.mark_interval = 100ms',
	'wal_level = replica');
blames('wal_level');
fails_with(
	$node,
	"SELECT slotctl.create_slot('s', 'test_decoding', pg_current_wal_lsn())",
	'55000',
	qr/wal_level/,
	'so does create_slot()');

sql($node, "SELECT pg_create_physical_replication_slot('taken')");
restart_with($node, 'wal_level = logical', 'max_replication_slots = 1');
blames('max_replication_slots');
sql($node, "SELECT pg_drop_replication_slot('taken')");
wait_for_history($node);
fails_with(
	$node,
	"SELECT slotctl.create_slot('s', 'test_decoding', pg_current_wal_lsn())",
	'53400',
	qr/max_replication_slots/,
	'create_slot() needs a free slot');
fails_with(
	$node,
	'CREATE TABLE t (); SELECT slotctl.decode(oldest_lsn) FROM slotctl.history',
	'53400',
	qr/max_replication_slots/,
	'and so does decode()');

# The launcher takes the only worker.
restart_with(
	$node,
	'max_replication_slots = 4',
	'max_logical_replication_workers = 0',
	'max_worker_processes = 1');
my $start = now_lsn($node);
sql($node, 'INSERT INTO t DEFAULT VALUES');
blames('max_worker_processes');
fails_with($node, "SELECT slotctl.decode('$start')",
	'53400', qr/max_worker_processes/, 'decode() needs a free worker');

# The keeper outlives the preloading, and nothing moves it any more.
restart_with(
	$node,
	'max_worker_processes = 8',
	"shared_preload_libraries = ''");
blames('shared_preload_libraries');
like(sql($node, 'SELECT detail FROM slotctl.history'),
	qr/disable_history/, 'an abandoned keeper is reported with the way out');
sql($node, 'SELECT slotctl.disable_history()');
is(sql($node, 'SELECT count(*) FROM pg_replication_slots'),
	0, 'which works without the worker');

done_testing();
