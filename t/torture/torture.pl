# Faults in random order on a busy primary and standby, for DURATION seconds and
# at least until each has struck once.  Run by "make torture".
use strict;
use warnings FATAL => 'all';

use lib 't/torture';
use List::Util qw(shuffle);
use SlotCtl::Test;
use Test::More;
use Torture::Audit qw(check_cap check_leaks check_logs);
use Torture::Consumers;
use Torture::Faults;
use Torture::Pair;
use Torture::Reader;
use Torture::Record;
use Torture::Util qw(count counts trace);
use Torture::Writers;

local $SIG{PIPE} = 'IGNORE';
diag 'seed ', seed(), '; a full disk is ',
  $ENV{TORTURE_TMPFS} ? 'a full tmpfs' : 'a limit on file size';

my $started = time;
my $decodes_in_recovery = major() >= 16;
my $pair = Torture::Pair->new;
my $record = Torture::Record->new;
my $writers = Torture::Writers->new($pair->primary, $record);
my $reader = Torture::Reader->new($pair, $record);
my $consumers = Torture::Consumers->new($pair, $record);
my $faults = Torture::Faults->new(
	pair => $pair,
	writers => $writers,
	reader => $reader,
	consumers => $consumers);

# Where the server decodes in recovery.  Replay may cancel a query there.
sub call_standby
{
	my $last = ($record->commits)[-1]{number};

	wait_until($pair->standby, "SELECT true FROM ledger WHERE id = $last");
	return $reader->call(
		node => $pair->standby,
		ways => \@Torture::Reader::ranges,
		excuses => qr/^(?:40001|40P01)$/);
}

sub carry_on
{
	for (1 .. 3)
	{
		$reader->call(meanwhile => sub { $writers->run(25) });
		$consumers->run if rand() < 0.3;
	}
	return;
}

sub audit
{
	my ($fault) = @_;

	$consumers->check;
	$reader->read_parked;
	$reader->drop_parked if rand() < 0.3;

	# A new window waits for the transactions that are open.
	await(
		'history is ready',
		sub {
			$writers->run(3);
			sql($pair->primary, 'SELECT state FROM slotctl.history') eq
			  'ready';
		});
	call_standby() if $decodes_in_recovery;
	for my $node ($pair->nodes)
	{
		check_cap($node);
		check_leaks($pair, $node, $reader->session_on($node)->pid);
	}
	check_logs($pair, $fault eq 'full disk');
	$pair->archive->prune;

	# The slot's answer can be judged only while the record reaches back to it.
	$record->forget_old($reader->parked_at);
	return;
}

my @names =
  grep { /${\ ($ENV{FAULTS} || '.')}/ } sort keys %Torture::Faults::faults;
my (@queue, %struck, %missed);

$writers->resume($pair->primary);
$writers->run(10) while $record->commits < 10;
while (time < $started + $ENV{DURATION}
	or grep { not $struck{$_} and ($missed{$_} // 0) < 3 } @names)
{
	@queue = shuffle(
		time < $started + $ENV{DURATION} ? @names : grep { not $struck{$_} }
		  @names)
	  unless @queue;
	my $fault = shift @queue;

	$pair->read_archive(rand() < 0.4) if rand() < 0.4;
	carry_on();
	trace "FAULT: $fault";
	if ($Torture::Faults::faults{$fault}->($faults))
	{
		$struck{$fault} = count("faults: $fault");
	}
	else { $missed{$fault}++ }
	carry_on();
	audit($fault);
}
$writers->stop_noise;
$consumers->stop;
$_->stop for $pair->nodes;
check_logs($pair, 0);

my %counts = (counts(), seconds => time - $started);

diag sprintf '%9d  %s', $counts{$_}, $_ for sort keys %counts;
ok($struck{$_}, "struck: $_") for @names;
ok($counts{$_}, "there were $_")
  for 'transactions compared', 'transactions that consumers had to get';
done_testing();
