# Our reads and forward moves of a failover slot obey the server's setting.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

plan skip_all => 'the server has the setting from 17 on' if major() < 17;

my $node = start_node('main');
sql($node, 'CREATE TABLE t (id int)');
my $start = mark($node);
insert($node, 1);
make_slot($node, $_, 'false', 'false', 'true')
  for qw(get peek seek import back);
make_slot($node, 'plain');
sql($node,
	"SELECT pg_create_physical_replication_slot('standby', true);
	 SELECT pg_replication_slot_advance('standby', pg_current_wal_lsn())");
set_config($node, synchronized_standby_slots => 'standby');
insert($node, 2);
my $end = sql($node, 'SELECT pg_current_wal_lsn()');
my $state = sql($node, "SELECT slotctl.export_slots('{import}')") =~
  s/("confirmed_flush_lsn": ")[^"]*/$1$end/r;

my $from_start = "NULL, NULL, 'restart-lsn', '$start'";
is(ids(sql($node, "SELECT slotctl.get_changes('plain', $from_start)")),
	'1 2', 'a slot without the failover flag does not wait');
sql($node, "SELECT slotctl.seek_slot('back', '$start')");
is(position_of($node, 'back'), $start, 'nor does a move back');

my %calls = (
	get => "SELECT slotctl.get_changes('get', $from_start)",
	peek => "SELECT slotctl.peek_changes('peek', $from_start)",
	seek => "SELECT slotctl.seek_slot('seek', '$end')",
	import => "SELECT slotctl.import_slots('$state')");
my %sessions = map { $_ => session($node) } keys %calls;
for my $call (sort keys %calls)
{
	my $pid = $sessions{$call}->pid;
	my $doing =
	  "SELECT CASE WHEN state = 'idle' THEN state ELSE wait_event END
	   FROM pg_stat_activity WHERE pid = $pid AND query ~ 'slotctl'";
	my $seen;

	$sessions{$call}->start($calls{$call});
	await("$call waits or ends",
		sub { ($seen = sql($node, $doing)) =~ /^(?:idle|WaitForStandby)/ });
	is($seen, 'WaitForStandbyConfirmation', "$call waits for the standby");
}

my %output;
await(
	'the calls have ended',
	sub {
		sql($node,
			"SELECT FROM pg_replication_slot_advance('standby', pg_current_wal_lsn());
			 SELECT count(*) = 0 FROM pg_replication_slots WHERE active AND failover"
		) =~ /t/;
	});
$output{$_} = ($sessions{$_}->finish)[0] for keys %calls;
is(ids($output{$_}), '1 2', "$_ then gives its rows") for qw(get peek);
is(position_of($node, $_), $end, "$_ then moves the slot")
  for qw(seek import);

done_testing();
