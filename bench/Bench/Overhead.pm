# What history and carrying a slot cost a busy server.
package Bench::Overhead;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server qw(output_of slurp);
use Carp          qw(croak);
use List::Util    qw(max min sum0);
use Time::HiRes   qw(sleep);

my $pairs = 4;
my $seconds = max(2, scaled(11));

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

# One run from fresh tables, with or without the library.  The user's slot that
# standbys would carry is there in both cases.
sub run
{
	my ($server, $with_extension) = @_;
	my $library = $with_extension ? 'pg_slotctl' : '';
	my %run;

	$server->configure("shared_preload_libraries = '$library'");
	$server->stop('fast');
	$server->start;
	output_of('sh', '-c', 'pgbench -i -s 2 "$0" 2>&1', $server->connstr);
	$server->query('CREATE EXTENSION pg_slotctl; SELECT slotctl.mark()')
	  if $with_extension;
	$server->query(
		"SELECT pg_create_logical_replication_slot('s', 'test_decoding'); CHECKPOINT"
	);

	$run{start} = $server->now;
	open my $pgbench, '-|', qw(pgbench -n -M prepared -c 2 -T), $seconds,
	  $server->connstr
	  or croak "could not run pgbench: $!";
	sleep 0.5;
	$run{cpu} = -extension_cpu($server);
	sleep $seconds - 1;
	$run{cpu} += extension_cpu($server);
	($run{tps}) = map { /^tps = ([\d.]+)/ } <$pgbench>;
	close $pgbench or croak 'pgbench failed';

	$run{end} = $server->query('SELECT pg_current_wal_flush_lsn()');
	if ($with_extension)
	{
		same($server->query('SELECT state FROM slotctl.history'), 'ready');
		@run{qw(our_wal all_wal)} =
		  extension_wal($server, @run{qw(start end)});
		drop_extension($server);
	}
	$server->query("SELECT pg_drop_replication_slot('s')");
	return \%run;
}

sub drop_extension
{
	my ($server) = @_;

	return $server->query(
		'SELECT slotctl.disable_history(); DROP EXTENSION pg_slotctl');
}

sub throughput
{
	my @tps = @_;

	return sprintf '%.0f tps ~%.0f%%', median(@tps),
	  50 * (max(@tps) - min(@tps)) / median(@tps);
}

sub pgbench
{
	my $server = Bench::Server->new('pgbench');
	my (@with, @without);

	drop_extension($server);
	for my $pair (1 .. $pairs)
	{
		# Each goes first in turn, so that a drift favours neither.
		push @{ $_ ? \@with : \@without }, run($server, $_)
		  for $pair % 2 ? (1, 0) : (0, 1);
	}
	$server->remove;

	my @ours = map { $_->{tps} } @with;
	my @peer = map { $_->{tps} } @without;
	my $ratio = median(@ours) / median(@peer);
	my ($cpu, $our_wal, $all_wal) = map {
		my $figure = $_;
		sum0(map { $_->{$figure} } @with) / $pairs
	} qw(cpu our_wal all_wal);

	report(
		work => 'pgbench, with the extension : without',
		ours => throughput(@ours),
		peer => throughput(@peer),
		ratio => sprintf('%.3f', $ratio),
		target => '>= 0.99',
		met => $ratio >= 0.99);
	report(
		work => 'its launcher and workers, CPU time',
		ours => sprintf('%.1f ms/s', 1000 * $cpu / ($seconds - 1)));
	report(
		work => 'their WAL : all WAL',
		ours => sprintf('%.0f B/s', $our_wal / $seconds),
		peer => sprintf('%.0f B/s', $all_wal / $seconds),
		ratio => sprintf('%.4f', $our_wal / $all_wal));
	return;
}

1;
