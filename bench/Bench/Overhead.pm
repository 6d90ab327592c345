# What history and carrying a slot cost a busy server.
#
# A machine's speed drifts by more than the cost that is sought.  So two servers
# are up together, and their pgbenches take turns many times a second.  Only the
# ratio within a round counts, and the servers swap roles after each.
package Bench::Overhead;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server qw(output_of slurp);
use Carp          qw(croak);
use List::Util    qw(sum0);
use POSIX         qw(WNOHANG);
use Time::HiRes   qw(sleep);

my $rounds = 2 * scaled(8);
my $turns = 200;
my $seconds_per_turn = 0.03;

# The CPU seconds of the launcher and of the workers, which all exit.  Nothing
# else does while pgbench runs.
sub extension_cpu
{
	my ($server) = @_;
	my $launcher = $server->query(
		"SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_slotctl launcher'"
	);

	return 0 if $launcher eq '';
	return $server->cpu_of_exited +
	  (split ' ', slurp("/proc/$launcher/schedstat"))[0] / 1e9;
}

# The bytes of the workers' transactions, which alone write generic records,
# and of all running-transactions records.  Then the bytes of all records.
sub extension_wal
{
	my ($server, $start, $end) = @_;
	my (%bytes, %is_ours);

	open my $dump, '-|', $server->waldump($start, $end)
	  or croak "could not run pg_waldump: $!";
	while (my $line = <$dump>)
	{
		my ($manager, $length, $xid) =
		  $line =~ m{^rmgr: (\w+) .*?/ *(\d+), tx: *(\d+)}
		  or next;

		$xid = $manager if $xid == 0;
		$bytes{$xid} += $length;
		$is_ours{$xid} = 1 if $manager eq 'Generic' or $xid eq 'Standby';
	}
	close $dump or croak 'pg_waldump failed';
	return (sum0(@bytes{ keys %is_ours }), sum0(values %bytes));
}

sub drop_extension
{
	my ($server) = @_;

	return $server->query(
		'SELECT slotctl.disable_history(); DROP EXTENSION pg_slotctl');
}

# Restarts a server with or without the library, and with fresh tables.  The
# user's slot that standbys would carry is there in both cases.
sub prepare
{
	my ($server, $library) = @_;

	$server->configure("shared_preload_libraries = '$library'");
	$server->stop('fast');
	$server->start;
	output_of('sh', '-c', 'pgbench -i -s 2 "$0" 2>&1', $server->connstr);
	$server->query(
		"SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
	$server->query('CREATE EXTENSION pg_slotctl; SELECT slotctl.mark()')
	  if $library;
	$server->query('CHECKPOINT');
	return;
}

sub transactions
{
	return shift->query('SELECT count(*) FROM pgbench_history');
}

# The pgbenches that have been started, by process ID.
my %clients;

END { kill 'KILL', keys %clients }

# Starts pgbench, and suspends it once it is at work.  Returns its process ID.
sub start_client
{
	my ($server) = @_;
	my $pid = open my $output, '-|', qw(pgbench -n -M prepared -c 2 -T 3600),
	  $server->connstr
	  or croak "could not run pgbench: $!";

	$clients{$pid} = $output;
	while (transactions($server) < 100)
	{
		croak 'pgbench failed' if waitpid $pid, WNOHANG;
		sleep $seconds_per_turn;
	}
	kill 'STOP', $pid;
	return $pid;
}

sub stop_client
{
	my ($pid) = @_;

	croak 'pgbench failed' if waitpid $pid, WNOHANG;
	kill 'KILL', $pid;
	close delete $clients{$pid};
	return;
}

# Lets a pgbench work for a moment, and returns the seconds.
sub turn
{
	my ($pid) = @_;

	return timed(
		sub {
			kill 'CONT', $pid;
			sleep $seconds_per_turn;
			kill 'STOP', $pid;
		})->{seconds};
}

# The first server has the extension.
sub round
{
	my @servers = @_;
	my $ours = $servers[0];
	my (@seconds, %round);

	prepare($ours, 'pg_slotctl');
	prepare($servers[1], '');

	# The kernel is not to write all this out during a measurement.
	system 'sync', '-f', $ours->data;

	my @pids = map { start_client($_) } @servers;
	my @before = map { transactions($_) } @servers;
	my $start = $ours->now;

	$round{cpu} = -extension_cpu($ours);
	$seconds[ $_ % 2 ] += turn($pids[ $_ % 2 ]) for 1 .. 2 * $turns;
	$round{cpu} += extension_cpu($ours);
	$round{seconds} = $seconds[0];
	@round{qw(ours peer)} =
	  map { (transactions($servers[$_]) - $before[$_]) / $seconds[$_] } 0, 1;
	stop_client($_) for @pids;

	same($ours->query('SELECT state FROM slotctl.history'), 'ready');
	@round{qw(our_wal all_wal)} = extension_wal($ours, $start,
		$ours->query('SELECT pg_current_wal_flush_lsn()'));
	drop_extension($ours);
	$_->query("SELECT pg_drop_replication_slot('s')") for @servers;
	return \%round;
}

sub mean { return sum0(@_) / @_ }

# The geometric mean of some ratios, and two standard errors of it.
sub estimate
{
	my @logs = map { log } @_;
	my $mean = mean(@logs);
	my $variance = sum0(map { ($_ - $mean)**2 } @logs) / $#logs;

	return (exp $mean, 2 * sqrt($variance / @logs));
}

sub pgbench
{
	my @servers = map { Bench::Server->new("pgbench_$_") } 1, 2;
	my (@results, %mean);

	drop_extension($_) for @servers;
	for (1 .. $rounds)
	{
		push @results, round(@servers);
		@servers = reverse @servers;
	}
	$_->remove for @servers;

	my ($ratio, $error) = estimate(map { $_->{ours} / $_->{peer} } @results);

	for my $figure (keys %{ $results[0] })
	{
		$mean{$figure} = mean(map { $_->{$figure} } @results);
	}
	report(
		work =>
		  sprintf('pgbench, with the extension : without, +-%.3f', $error),
		ours => sprintf('%.0f tps', $mean{ours}),
		peer => sprintf('%.0f tps', $mean{peer}),
		ratio => sprintf('%.3f', $ratio),
		target => '>= 0.99',
		met => $ratio >= 0.99);
	report(
		work => 'its launcher and workers, CPU time',
		ours => sprintf('%.1f ms/s', 1000 * $mean{cpu} / $mean{seconds}));
	report(
		work => 'their WAL : all WAL',
		ours => sprintf('%.0f B/s', $mean{our_wal} / $mean{seconds}),
		peer => sprintf('%.0f B/s', $mean{all_wal} / $mean{seconds}),
		ratio => sprintf('%.4f', $mean{our_wal} / $mean{all_wal}));
	return;
}

1;
