# The marks, the window and slots made in the past survive a crash.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Control qw(same_stream);
use SlotCtl::Test;
use SlotCtl::Wal qw(switch_wal);
use SlotCtl::Workload;
use Test::More;

seed();
my $node = start_node('main');
my $workload = SlotCtl::Workload->new($node);
my $control = SlotCtl::Control->new($node);
my @positions = ($workload->run(150))[ 50, 100, 130 ];
$workload->finish;
$control->finish;
my $end = now_lsn($node);
my $last_mark = mark($node);

my $marks = "SELECT * FROM slotctl.txn_lsn_time
	WHERE create_lsn <= '$last_mark' ORDER BY create_lsn";
my $window = 'SELECT oldest_lsn, oldest_time FROM slotctl.history';
my %before = map { $_ => sql($node, $_) } $marks, $window;

sql($node,
	"SELECT slotctl.create_slot('made_before', 'test_decoding', '$positions[0]')"
);
crash($node);
wait_for_history($node);
is(sql($node, $marks), $before{$marks}, 'the marks are the same');
is(sql($node, $window), $before{$window}, 'the window is the same');

sub stream
{
	return sql(
		$node,
		"SELECT * FROM pg_logical_slot_get_changes('$_[0]', '$end', NULL);
		 SELECT FROM pg_drop_replication_slot('$_[0]')");
}

same_stream(
	stream('made_before'),
	$control->stream($positions[0]),
	'a slot made before the crash is exact');

sql($node, 'VACUUM FULL pg_attribute; VACUUM pg_class');
switch_wal($node, 2);
for my $position (@positions)
{
	sql($node,
		"SELECT slotctl.create_slot('s', 'test_decoding', '$position')");
	same_stream(
		stream('s'),
		$control->stream($position),
		'a slot made after the crash is exact');
}

done_testing();
