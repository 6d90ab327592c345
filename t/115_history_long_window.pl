# With an archive, the window reaches past the WAL in pg_wal.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Archive
  qw(archive_node restore_command set_restore_command segment_of push_to_archive);
use SlotCtl::Process qw(suspend_launcher resume);
use SlotCtl::Test;
use SlotCtl::Wal qw(switch_wal);
use Test::More;

my $node = archive_node(
	'main', conf => '
	min_wal_size = 2MB
	max_wal_size = 4MB
	max_slot_wal_keep_size = 4MB
	slotctl.history_max_size = 2MB
	slotctl.mark_interval = 1h');
my $keeper = "FROM pg_replication_slots WHERE plugin = 'pg_slotctl'";

sql($node, 'CREATE TABLE t (a int)');
my $standby = start_standby('standby', $node,
	conf => "restore_command = '" . restore_command($node) . "'");
my $start = mark($node);
sql($node, 'INSERT INTO t VALUES (1)');
my $end = now_lsn($node);
sql($node, 'ALTER TABLE t RENAME a TO b');

my $reach =
  "SELECT state, oldest_lsn <= '$start', limited_by FROM slotctl.history";

sub start_works
{
	my ($server, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		sql($server,
			"VACUUM FREEZE pg_attribute; $reach;
			 SELECT data FROM slotctl.decode('$start', '$end') WHERE data LIKE 'table%'"
		),
		"ready|t|start\ntable public.t: INSERT: a[integer]:1",
		$name);
}

push_to_archive($node);
start_works($node, 'the window outlasts pg_wal');
is( sql($node,
		"SELECT oldest_local_lsn > '$end', retained_bytes <= 2 * 1024 * 1024 FROM slotctl.history"
	),
	't|t',
	'history_max_size limits the local part');

# A burst that the launcher has no chance to see.
wait_until(
	$node,
	"SELECT catalog_xmin IS NOT NULL FROM pg_replication_slots
	 WHERE slot_name = 'pg_slotctl_catalog_guard'");

# After this no cycle is due, so no worker is about to start.
mark($node);
my $launcher = suspend_launcher($node);
switch_wal($node, 6);
is(sql($node, "SELECT wal_status $keeper"),
	'lost', 'the server invalidates the keeper');
sql($node, 'VACUUM FREEZE pg_attribute');
resume($launcher);
mark($node);
start_works($node, 'which comes back with its whole window');

# The early warning.
set_restore_command($node, 'echo no such bucket >&2; false');
wait_for_history($node, state => 'stalled');
like(
	sql($node,
		'SELECT oldest_lsn = oldest_local_lsn, detail FROM slotctl.history'),
	qr/^t\|.*restore_command.*no such bucket/,
	'a command that fails is reported before anyone needs it');
ok($node->wait_for_log(qr/WARNING: +history is stalled.*archive/),
	'in the log too');
mark($node);

my $oldest = $node->archive_dir . '/'
  . segment_of($node, sql($node, "SELECT confirmed_flush_lsn $keeper"));
rename $oldest, "$oldest.away" or die "$oldest: $!";
set_restore_command($node, restore_command($node));

# The standby checks too, once a restartpoint has removed some of its WAL.
sql($node, 'CHECKPOINT');
$node->wait_for_catchup($standby);
sql($standby, 'CHECKPOINT');
set_config($standby);
wait_until($_,
	"SELECT detail ~ 'Keep the archive longer' FROM slotctl.history")
  for $node, $standby;
rename "$oldest.away", $oldest or die "$oldest: $!";
set_config($node);
wait_for_history($node);
start_works($node, 'nothing is lost once the archive is mended');

# The standby gets no reload.  Its next check must come soon, although
# mark_interval is an hour.
mark($node);
$node->wait_for_catchup($standby);
wait_until($standby, $reach, is => 'ready|t|start');

# Failover.
$node->stop;
$node = $standby;
$node->promote;
mark($node);
start_works($node, 'a promoted standby has the long window too');

# Marks that have come of age.
set_config($node, 'slotctl.mark_interval' => "'10ms'");
my $writer = session($node);
$writer->start('SELECT slotctl.mark() \watch 0.01');
my $dense = sql($node, 'SELECT now()');
wait_until($node,
	"SELECT max(create_time) > timestamptz '$dense' + interval '5s' FROM slotctl.txn_lsn_time"
);
$writer->quit;
cmp_ok(
	sql($node,
		"SELECT count(*) FROM slotctl.txn_lsn_time
		 WHERE create_time - '$dense' BETWEEN '0s' AND '1s'"),
	'<=',
	17,
	'old marks are thinned to one in six intervals');
set_config($node, 'slotctl.mark_interval' => "'1h'");
start_works($node, 'and the window is as long as before');

# A rewrite of a catalog.
sql($node, 'VACUUM FULL pg_attribute');
like(
	sql($node, "$reach; SELECT detail FROM slotctl.history"),
	qr/^ready\|f\|unreadable\n.*rewrote catalog pg_attribute/,
	'a rewrite ends the archived part at once');
fails_with(
	$node, "SELECT slotctl.decode('$start', '$end')",
	'55000',
	qr/rewrote catalog/,
	'which is then refused');
is( sql($node,
		'INSERT INTO t VALUES (2); SELECT count(*) > 0 FROM slotctl.change_log'
	),
	't',
	'the rest still works');

# The same for a shared catalog, which leaves no trace in this database.
$start = mark($node);
sql($node, 'VACUUM FULL pg_authid', db => 'template1');
switch_wal($node, 3);
mark($node);
like(
	sql($node,
		"SELECT oldest_lsn > '$start', limited_by, detail FROM slotctl.history"
	),
	qr/^t\|unreadable\|.*shared catalog/,
	'so does a rewrite of a shared catalog from another database');

done_testing();
