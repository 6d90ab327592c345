# What the preloaded library costs an ordinary slot that streams.
#
# Two copies of one cluster stream the same WAL at once on the same CPU, so the
# machine's drift hits both alike.  What counts is the CPU time of each server's
# walsender and workers.  The copies swap roles after each round.
package Bench::Streaming;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server qw(output_of slurp);
use Carp          qw(croak);
use IPC::Run;
use SlotCtl::Stream qw(receive_command plugin_options);
use SlotCtl::Test   qw(await);

my $rounds = 2 * scaled(10);
my $transactions = scaled(100_000);
my $rows_each = 5;

# Two servers whose slot "backlog" has the same small transactions to send, and
# the end of those.
sub twins
{
	my @servers =
	  map { Bench::Server->new("streaming_$_", 'shared_buffers = 128MB') } 1,
	  2;

	$servers[0]->query(<<"SQL");
CREATE TABLE events (id int PRIMARY KEY, body text);
CREATE PUBLICATION everything FOR ALL TABLES;
SELECT pg_create_logical_replication_slot('backlog', 'pgoutput');
DO \$\$
BEGIN
    FOR i IN 1 .. $transactions LOOP
        INSERT INTO events SELECT i * $rows_each + g, md5(i::text) FROM generate_series(1, $rows_each) g;
        COMMIT;
    END LOOP;
END
\$\$
SQL
	my $end = $servers[0]->query('SELECT slotctl.mark()');

	$_->stop('fast') for @servers;
	output_of(qw(rsync -a --ignore-times --delete --exclude=postgresql.conf),
		map { $_->data . '/' } @servers);
	$_->start for @servers;
	return ($end, @servers);
}

# Waits until the postmaster has the CPU time of all walsenders and workers.  An
# exited process has no command line until then.
sub await_exits
{
	my ($server) = @_;

	return await(
		'the walsender and the workers have exited',
		sub {
			not grep {
				slurp("/proc/$_/cmdline") =~
				  /walsender|pg_slotctl worker|\A\z/
			} $server->children;
		});
}

# The first server has the library.  Returns the rows for each second of CPU.
sub round
{
	my ($end, @servers) = @_;
	my (@readers, @streams, @rates);

	$servers[0]->restart("shared_preload_libraries = 'pg_slotctl'");
	$servers[1]->restart("shared_preload_libraries = ''");
	$_->query("SELECT pg_copy_logical_replication_slot('backlog', 's')")
	  for @servers;
	$servers[0]->query('SELECT slotctl.mark()');
	await_exits($_) for @servers;

	my @before = map { $_->cpu_of_exited } @servers;
	for my $side (0, 1)
	{
		my $command = receive_command(
			$servers[$side]->node, 's',
			end => $end,
			options => { plugin_options('pgoutput') });

		$streams[$side] = $servers[$side]->node->basedir . '/stream';
		push @readers, IPC::Run::start($command, '>', $streams[$side]);
	}
	for my $side (0, 1)
	{
		my $server = $servers[$side];

		$readers[$side]->finish or croak 'pg_recvlogical failed';
		await_exits($server);
		push @rates,
		  $transactions *
		  $rows_each /
		  ($server->cpu_of_exited - $before[$side]);
		$server->query("SELECT pg_drop_replication_slot('s')");
	}
	same(map { output_of('cksum', $_) =~ /^\d+ [1-9]\d*/g } @streams);
	return { ours => $rates[0], peer => $rates[1] };
}

sub ordinary_slot
{
	my @results;

	on_one_cpu(
		sub {
			my ($end, @servers) = twins();

			for (1 .. $rounds)
			{
				push @results, round($end, @servers);
				@servers = reverse @servers;
			}
			$_->remove for @servers;
		});
	return report_overhead('a slot streams, with the library : without',
		'%.0f rows/s', @results);
}

1;
