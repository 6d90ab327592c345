# What history and carrying a slot cost a busy server.
#
# A machine's speed drifts by more than the cost that is sought.  So two servers
# run at the same time, each with its pgbench on a CPU of its own, and only the
# ratio within a round counts.  They swap roles and CPUs from round to round.
package Bench::Overhead;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server qw(output_of slurp);
use Carp          qw(croak);
use List::Util    qw(sum0);
use Time::HiRes   qw(sleep);

my $rounds = 4 * scaled(5);

# Long enough for a mark, however slow the machine.
my $seconds = 11;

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

	open my $dump, '-|', 'pg_waldump', '-p', $server->data . '/pg_wal',
	  '-s', $start, '-e', $end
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

# The numbers of two CPUs that we may run on.
sub two_cpus
{
	my ($list) = slurp('/proc/self/status') =~ /^Cpus_allowed_list:\s*(\S+)/m;
	my @cpus = map { /(\d+)-(\d+)/ ? $1 .. $2 : $_ } split /,/, $list;

	croak 'the row "pgbench" needs two CPUs' if @cpus < 2;
	return @cpus[ 0, -1 ];
}

sub drop_extension
{
	my ($server) = @_;

	return $server->query(
		'SELECT slotctl.disable_history(); DROP EXTENSION pg_slotctl');
}

# Restarts a server on a CPU, with or without the library, and with fresh tables.
# The user's slot that standbys would carry is there in both cases.
sub prepare
{
	my ($server, $cpu, $library) = @_;
	my @pinned = ('taskset', '-c', $cpu);

	$server->configure("shared_preload_libraries = '$library'");
	$server->stop('fast');
	$server->start(@pinned);
	output_of('sh', '-c', 'pgbench -i -s 2 "$0" 2>&1', $server->connstr);
	$server->query(
		"SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
	$server->query('CREATE EXTENSION pg_slotctl; SELECT slotctl.mark()')
	  if $library;
	$server->query('CHECKPOINT');
	return [
		@pinned, qw(pgbench -n -M prepared -c 2 -T),
		$seconds, $server->connstr
	];
}

sub start_pgbench
{
	my ($command) = @_;

	open my $pgbench, '-|', @$command or croak "could not run pgbench: $!";
	return $pgbench;
}

sub finish_pgbench
{
	my ($pgbench) = @_;
	my ($tps) = map { /^tps = ([\d.]+)/ } <$pgbench>;

	close $pgbench or croak 'pgbench failed';
	return $tps;
}

# The first server has the extension, and the first CPU.
sub round
{
	my ($ours, $peer, @cpus) = @_;
	my @commands =
	  (prepare($ours, $cpus[0], 'pg_slotctl'), prepare($peer, $cpus[1], ''));
	my $start = $ours->now;
	my %round;

	# The kernel is not to write all this out during a measurement.
	system 'sync', '-f', $ours->data;

	my @running = map { start_pgbench($_) } @commands;

	sleep 0.5;
	$round{cpu} = -extension_cpu($ours);
	sleep $seconds - 1;
	$round{cpu} += extension_cpu($ours);
	@round{qw(ours peer)} = map { finish_pgbench($_) } @running;

	same($ours->query('SELECT state FROM slotctl.history'), 'ready');
	@round{qw(our_wal all_wal)} =
	  extension_wal($ours, $start,
		$ours->query('SELECT pg_current_wal_flush_lsn()'));
	drop_extension($ours);
	$_->query("SELECT pg_drop_replication_slot('s')") for $ours, $peer;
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
	my @cpus = two_cpus();
	my (@results, %mean);

	drop_extension($_) for @servers;
	for my $round (1 .. $rounds)
	{
		push @results, round(@servers, @cpus);
		@cpus = reverse @cpus;
		@servers = reverse @servers if $round % 2 == 0;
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
		ours => sprintf('%.1f ms/s', 1000 * $mean{cpu} / ($seconds - 1)));
	report(
		work => 'their WAL : all WAL',
		ours => sprintf('%.0f B/s', $mean{our_wal} / $seconds),
		peer => sprintf('%.0f B/s', $mean{all_wal} / $seconds),
		ratio => sprintf('%.4f', $mean{our_wal} / $mean{all_wal}));
	return;
}

1;
