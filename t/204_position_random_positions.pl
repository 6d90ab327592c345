# At random positions of a hard workload, slots, seeks and ranges all equal the
# control slot.  No snapshot file is there to help, nor is the control.
use strict;
use warnings FATAL => 'all';

use List::Util       qw(shuffle);
use SlotCtl::Control qw(stream_difference);
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number lsn_text remove_snapshot_files);
use SlotCtl::Workload;
use Test::More;

seed();
my $node = start_node('main',
	conf => "slotctl.mark_distance = 256kB\nlog_statement = none");
my $workload = SlotCtl::Workload->new($node);
my $control = SlotCtl::Control->new($node);
my @steps = $workload->run(700);
$workload->finish;
my $end = now_lsn($node);
$control->finish;
sql($node, 'VACUUM FULL pg_attribute; VACUUM FREEZE; CHECKPOINT');

my %done = $workload->done;
note explain \%done;
is_deeply(
	[
		grep { not $done{$_} } 'add column',
		'commit prepared',
		'rollback to savepoint',
		'catalog rewrite',
		qw(vacuum checkpoint mark)
	],
	[],
	'the workload has its hard parts');

# A third between records, a third at or beside a commit, a third anywhere.
my ($low, $high) = map { lsn_number($_) } @steps[ 0, -1 ];
my @commits = grep { $_ > $low and $_ < $high } $control->commit_lsns;
my @positions = shuffle map {
	$steps[ rand @steps ],
	  lsn_text($commits[ rand @commits ] + int(rand 3) - 1),
	  lsn_text($low + int rand $high - $low)
} 1 .. 70;

# Just inside a commit some way after a position: reading every slot to the
# very end would only repeat the work of the later positions.
sub some_way_after
{
	my $position = lsn_number(shift);
	my @later = grep { $_ >= $position } @commits;

	return @later > 25 ? lsn_text($later[25] + 1) : $end;
}

my $session = session($node);
my %wrong = map { $_ => [] } qw(create seek decode);

sub check
{
	my ($kind, $from, $to, $sql) = @_;
	my $difference = stream_difference(join('', $session->attempt($sql)),
		$control->stream($from, $to));

	push @{ $wrong{$kind} }, "from $from to $to, $difference" if $difference;
	return;
}

for my $position (@positions)
{
	my $to = some_way_after($position);

	remove_snapshot_files($node);
	check(
		'create', $position, $to,
		"SELECT FROM slotctl.create_slot('s', 'test_decoding', '$position');
		 SELECT * FROM pg_logical_slot_peek_changes('s', '$to', NULL);
		 SELECT FROM pg_drop_replication_slot('s')");
}

for my $position (@positions[ 0 .. 39 ])
{
	my $to = some_way_after($position);

	remove_snapshot_files($node);
	check('decode', $position, $to,
		"SELECT * FROM slotctl.decode('$position', '$to')");
}
check('decode', $steps[0], $end,
	"SELECT * FROM slotctl.decode('$steps[0]', '$end')");

$session->query("SELECT slotctl.create_slot('s', 'test_decoding', '$end')");
for my $position (@positions[ 40 .. 79 ])
{
	my $to = some_way_after($position);

	check(
		'seek', $position, $to,
		"SELECT FROM slotctl.seek_slot('s', '$position');
		 SELECT * FROM pg_logical_slot_get_changes('s', '$to', NULL)");
}

for my $kind (sort keys %wrong)
{
	is(scalar @{ $wrong{$kind} }, 0, "$kind: no position is wrong")
	  or diag $wrong{$kind}[0];
}

done_testing();
