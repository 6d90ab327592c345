# What syncing slots costs: no writes when idle, and little held.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Process qw(bytes_read_by suspend_launcher resume);
use SlotCtl::Test;
use IPC::Run;
use SlotCtl::Wal qw(switch_wal);
use Test::More;
use Time::HiRes qw(time);

my ($primary, $standby) = start_pair('costs',
	conf => "slotctl.mark_interval = 100ms\nslotctl.history_max_size = 2MB");

my $consumer = IPC::Run::start(
	[
		qw(pg_recvlogical --start --no-loop -F 1 -s 1 -f /dev/null -S cdc -d),
		$primary->connstr('postgres')
	]);

# Not a later position: progress over nothing but marks is not published.
my $end = sql($primary,
	'INSERT INTO t VALUES (1) RETURNING pg_current_wal_insert_lsn()');
wait_until($standby,
	"SELECT confirmed_flush_lsn >= '$end' FROM slotctl.slots WHERE slot_name = 'cdc'"
);
wait_until($primary,
	"SELECT last_mark_time < now() - interval '2.5s' FROM slotctl.history");
pass('marks stop on an idle primary with a live consumer');
$consumer->kill_kill;
wait_until_inactive($primary, 'cdc');

# A synced slot restarts at the mark before its position, and the launcher may
# write none during so short a burst.
switch_wal($primary, 8);
mark($primary);
consume($primary, 'cdc');
mark($primary);
wait_for_sync($primary, $standby, 'cdc');
wait_until($standby,
	'SELECT pg_last_wal_replay_lsn() - min(restart_lsn) < 3 * 2 ^ 20 FROM pg_replication_slots'
);
pass('a standby lets go of WAL as the consumer moves on');
set_config($primary, 'slotctl.history_max_size' => 'DEFAULT');

# A worker's transaction can keep the row for a moment.
sql($primary, 'DELETE FROM t');
wait_until($primary, "VACUUM t; SELECT pg_relation_size('t')", is => 0);
pass('without feedback, neither server holds back the vacuum of a table');

# Feedback carries the synced slot's xmin. Without a physical slot, that counts
# for all tables.
my $sender = 'SELECT backend_xmin FROM pg_stat_replication';
sql($primary, "SELECT pg_drop_replication_slot('cdc')");
set_config(
	$standby,
	hot_standby_feedback => 'on',
	wal_receiver_status_interval => 1);
my $xid = sql($primary, 'SELECT pg_current_xact_id()');
wait_until($primary, "SELECT ($sender)::text::bigint > $xid");
like(
	sql($standby, 'SELECT detail FROM slotctl.history'),
	qr/start anew at promotion/,
	'with feedback alone its keeper holds none, and says so');

sql($primary, "SELECT pg_create_physical_replication_slot('b')");
set_config($standby, primary_slot_name => 'b');
$xid = sql($primary, 'SELECT pg_current_xact_id()');
wait_until(
	$primary,
	"SELECT xmin::text::bigint > $xid AND catalog_xmin::text::bigint <= $xid
	 FROM pg_replication_slots WHERE slot_name = 'b'");
pass('with a physical slot it holds catalog rows only');

# Otherwise the primary could never vacuum its catalogs again.
my $launcher = suspend_launcher($primary);
set_config($standby, 'slotctl.mark_distance' => "'1MB'");
switch_wal($primary, 70);
wait_until($primary,
	"SELECT catalog_xmin IS NULL FROM pg_replication_slots WHERE slot_name = 'b'"
);
pass('and none for a primary that has stopped writing marks');
resume($launcher);
wait_for_history($standby);

set_config($primary, 'slotctl.mark_interval' => 'DEFAULT');
my ($maker, $watcher, $writer) = map { session($_) } $primary, $standby,
  $primary;
for my $load (qw(idle busy))
{
	$writer->start(
		'DO $$BEGIN FOR i IN 2 .. 1e6 LOOP
			INSERT INTO t VALUES (i); PERFORM pg_sleep(0.002); COMMIT;
		 END LOOP; END$$') if $load eq 'busy';
	for my $name (map { "$load$_" } 1 .. 5)
	{
		$maker->query(
			"SELECT pg_create_logical_replication_slot('$name', 'pgoutput')");
		my $made = time;
		my $ready =
		  "SELECT 1 FROM slotctl.slots WHERE slot_name = '$name' AND failover_ready";

		await("$name is ready", sub { $watcher->query($ready) });
		note sprintf '%s was ready after %.2f s', $name, time - $made;
	}
	pass("new slots are synced while the primary is $load");
}
sql($primary, 'SELECT pg_terminate_backend(' . $writer->pid . ')');
$_->stop for $primary, $standby;

($primary, $standby) = start_pair('reading');
$launcher = sql($standby,
	"SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_slotctl launcher'"
);
SKIP:
{
	my $before = bytes_read_by($launcher) // skip 'needs /proc', 1;

	sql($primary, 'INSERT INTO t SELECT generate_series(1, 100000)');
	make_slot($primary, 'late');
	wait_for_sync($primary, $standby, 'late');
	cmp_ok(
		bytes_read_by($launcher) - $before,
		'<',
		4 << 20,
		"a mark does not make the standby's launcher read the 12MB before it"
	);
}

done_testing();
