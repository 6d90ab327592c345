# Under overlapping transactions and DDL, streams from random earlier starts
# equal those of ordinary slots, byte for byte, with each plugin.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Control qw(same_stream);
use SlotCtl::Stream
  qw(receive plugins plugin_options create_controls control_stream drop_controls);
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number lsn_text remove_snapshot_files);
use SlotCtl::Workload;
use Test::More;

seed();
my $starts = $ENV{SLOTCTL_STARTS} // 6;
my $node = start_node('main',
	conf => "slotctl.mark_distance = 256kB\nlog_statement = none");
my $workload = SlotCtl::Workload->new($node);
create_controls($node);
my @steps = $workload->run(400);
$workload->finish;
my $end = sql($node,
	'SELECT FROM pg_current_xact_id(); SELECT pg_current_wal_flush_lsn()');

# Half are between records, and half anywhere.
my @cases;
for my $plugin (plugins())
{
	for my $number (1 .. $starts)
	{
		my $start = $steps[ rand @steps - 100 ];

		$start = lsn_text(lsn_number($start) + int rand 300) if rand() < 0.5;
		push @cases,
		  [ $plugin, $start, control_stream($node, $plugin, $start, $end) ];
	}
}
is(scalar(grep { length $_->[2] < 500 } @cases), 0, 'the controls have rows');
drop_controls($node);
sql($node, 'VACUUM FULL pg_attribute; VACUUM FREEZE; CHECKPOINT');
sql($node, "SELECT pg_create_logical_replication_slot('$_', '$_')")
  for plugins();

for my $number (0 .. $#cases)
{
	my ($plugin, $start, $expected) = @{ $cases[$number] };
	my %options = plugin_options($plugin);
	my %how =
	  $number % 2
	  ? (start => $start, earlier => 'rewind', options => \%options)
	  : (options => { %options, 'restart-lsn' => $start });

	sql($node, "SELECT slotctl.seek_slot('$plugin', pg_current_wal_lsn())");
	remove_snapshot_files($node);
	same_stream(scalar receive($node, $plugin, %how, end => $end),
		$expected,
		"$plugin from $start by " . ($how{earlier} // 'restart-lsn'));
}

done_testing();
