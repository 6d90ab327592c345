# Roles change back and forth with nothing lost and nothing to clean up.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use PostgreSQL::Test::Utils;
use Test::More;

my ($primary, $standby) =
  start_pair('switch', conf => "wal_log_hints = on\nwal_keep_size = 64MB");

# HA tools start a crashed primary as a standby, and then promote it.
insert($primary, 1);
consume($primary, 'cdc');
insert($primary, 2);
my $position = position_of($primary, 'cdc');

# The server saves a slot's progress lazily; a seek in place saves it now.
sql($primary, "SELECT slotctl.seek_slot('cdc', '$position')");
$primary->stop;
$primary->set_standby_mode;
$primary->start;

# An import waits for a cycle.
import_slots($primary, export_slots($primary));
$primary->promote;
is(position_of($primary, 'cdc'),
	$position, 'a restart as a standby moves nothing');
is(consume($primary, 'cdc'), '2', 'and the slot reads on');

for my $turn (1 .. 3)
{
	my $open = session($primary);

	$open->query("BEGIN; INSERT INTO t VALUES (${turn}1)");
	insert($primary, "${turn}0");
	consume($primary, 'cdc');
	mark($primary);
	$open->query('COMMIT');
	wait_for_sync($primary, $standby, 'cdc');
	$primary->stop;
	$standby->promote;
	($primary, $standby) = ($standby, $primary);
	follow($standby, $primary);
	insert($primary, "${turn}2");
	is( consume($primary, 'cdc'),
		"${turn}1 ${turn}2",
		"switchover $turn is exact");
}

mark($primary);
wait_for_sync($primary, $standby, 'cdc');
$standby->stop;
make_slot($primary, 'lost');
insert($primary, 98);
$primary->stop;
$standby->start;
$standby->promote;
($primary, $standby) = ($standby, $primary);
insert($primary, 99);
sql($primary, 'CHECKPOINT');
command_ok(
	[
		qw(pg_rewind --no-sync -D),
		$standby->data_dir,
		'--source-server' => $primary->connstr('postgres')
	],
	'the old primary is rewound');
follow($standby, $primary);
is(consume($primary, 'cdc'), '99', 'the new primary has only its own commit');
mark($primary);
wait_for_sync($primary, $standby, 'cdc');
is(slot_names($standby), 'cdc',
	'the rewound server has just the synced slot');
insert($primary, 100);
fail_over($primary, $standby);
is(consume($standby, 'cdc'), '100', 'which is exact');

done_testing();
