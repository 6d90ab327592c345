# What a long window and carrying a slot cost a busy primary and its standby.
#
# A machine's speed drifts by more than the cost that is sought.  So two pairs
# are up together, and take turns on one CPU many times a second.  All processes
# of the other pair are suspended meanwhile, so that each pays for its own
# background work.  Only the ratio within a round counts, and the pairs swap
# roles after each.
package Bench::Overhead;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server     qw(output_of slurp);
use Carp              qw(croak);
use List::Util        qw(sum0);
use POSIX             qw(WNOHANG);
use SlotCtl::Archive  qw(archive_conf);
use SlotCtl::Failover qw(wait_for_sync);
use SlotCtl::Test     qw(wait_until);
use Time::HiRes       qw(sleep);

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

# A primary that archives its WAL, and its standby.
sub new_pair
{
	my ($name) = @_;
	my $primary = Bench::Server->new($name, 'shared_buffers = 128MB');

	drop_extension($primary);
	$primary->configure(
		archive_conf($primary->node),
		'wal_keep_size = 256MB',
		'slotctl.history_retention = 7d');
	return {
		primary => $primary,
		standby => $primary->standby("${name}_standby")
	};
}

sub servers { return @{ +shift }{qw(primary standby)} }

# Restarts a pair with or without the library, and with fresh tables.  The
# user's slot, which the extension carries, is there in both cases.
sub prepare
{
	my ($pair, $library) = @_;
	my ($primary, $standby) = servers($pair);

	$_->restart("shared_preload_libraries = '$library'") for servers($pair);
	output_of('sh', '-c', 'pgbench -i -s 2 "$0" 2>&1', $primary->connstr);
	$primary->query(
		"SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
	if ($library)
	{
		$primary->query('CREATE EXTENSION pg_slotctl; SELECT slotctl.mark()');
		wait_for_sync($primary->node, $standby->node, 's');
	}
	$primary->query('CHECKPOINT');
	$primary->node->wait_for_catchup($standby->node);
	unlink glob $primary->node->archive_dir . '/*' if not $library;
	return;
}

sub transactions
{
	return shift->query('SELECT count(*) FROM pgbench_history');
}

# The pgbenches that have been started, by process ID.
my %clients;

# A server that is suspended cannot be stopped.
my @suspended;

END
{
	kill 'KILL', keys %clients;
	$_->signal('CONT') for @suspended;
}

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

# Lets a pair and its pgbench work for a moment, and returns the seconds.
sub turn
{
	my ($pair, $pid) = @_;

	return timed(
		sub {
			$_->signal('CONT') for servers($pair);
			kill 'CONT', $pid;
			sleep $seconds_per_turn;
			kill 'STOP', $pid;
			$_->signal('STOP') for servers($pair);
		})->{seconds};
}

# The first pair has the extension.
sub round
{
	my @pairs = @_;
	my @primaries = map { $_->{primary} } @pairs;
	my @servers = map { servers($_) } @pairs;
	my $ours = $primaries[0];
	my (@seconds, %round);

	prepare($pairs[0], 'pg_slotctl');
	prepare($pairs[1], '');

	# The kernel is not to write all this out during a measurement.
	system 'sync', '-f', $ours->data;

	my @pids = map { start_client($_) } @primaries;
	my @before = map { transactions($_) } @primaries;
	my $start = $ours->now;

	$round{cpu} = -extension_cpu($ours);
	@suspended = @servers;
	$_->signal('STOP') for @suspended;
	for my $side (map { $_ % 2 } 1 .. 2 * $turns)
	{
		$seconds[$side] += turn($pairs[$side], $pids[$side]);
	}
	$_->signal('CONT') for splice @suspended;
	$round{cpu} += extension_cpu($ours);
	$round{seconds} = $seconds[0];
	@round{qw(ours peer)} =
	  map { (transactions($primaries[$_]) - $before[$_]) / $seconds[$_] } 0,
	  1;
	stop_client($_) for @pids;

	same($_->query('SELECT state FROM slotctl.history'), 'ready')
	  for servers($pairs[0]);
	for my $pair (@pairs)
	{
		$pair->{primary}->node->wait_for_catchup($pair->{standby}->node);
		same(map { transactions($_) } servers($pair));
	}
	@round{qw(our_wal all_wal)} = extension_wal($ours, $start,
		$ours->query('SELECT pg_current_wal_flush_lsn()'));
	$_->query("SELECT pg_drop_replication_slot('s')") for @primaries;
	$ours->query('SELECT slotctl.mark()');
	drop_extension($ours);
	wait_until($pairs[0]{standby}->node,
		'SELECT count(*) = 0 FROM pg_replication_slots');
	return \%round;
}

sub pgbench
{
	my (@results, %mean);

	on_one_cpu(
		sub {
			my @pairs = map { new_pair("pgbench_$_") } 1, 2;

			for (1 .. $rounds)
			{
				push @results, round(@pairs);
				@pairs = reverse @pairs;
			}
			$_->remove for map { servers($_) } @pairs;
		});

	for my $figure (keys %{ $results[0] })
	{
		$mean{$figure} = mean(map { $_->{$figure} } @results);
	}
	report_overhead('pgbench, with the extension : without',
		'%.0f tps', @results);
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
