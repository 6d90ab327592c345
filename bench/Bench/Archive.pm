# How fast a slot catches up from the archive, read by pg_recvlogical.
package Bench::Archive;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server qw(slurp);
use Carp          qw(croak);
use Digest::MD5   qw(md5_hex);
use IPC::Run;
use SlotCtl::Archive
  qw(archive_conf restore_command set_restore_command push_to_archive);
use SlotCtl::Stream qw(receive_command);
use SlotCtl::Test   qw(set_config wait_until_inactive);

my $runs = 3;

# A server with some 400MB of WAL that no consumer has read.
sub with_backlog
{
	my ($name) = @_;
	my $server = Bench::Server->new($name);

	$server->restart(archive_conf($server->node));
	$server->query(
		'CREATE TABLE events (id int PRIMARY KEY, body text); SELECT slotctl.mark()'
	);

	my $start = $server->now;
	for my $batch (1 .. scaled(800))
	{
		$server->query(
			"INSERT INTO events SELECT $batch * 1000 + g, repeat(md5(g::text), 12) FROM generate_series(0, 999) g"
		);
	}
	return {
		server => $server,
		start => $start,
		end => $server->query('SELECT slotctl.mark()')
	};
}

# Times the reading of a new slot, which must be in the given state.
sub catch_up
{
	my ($backlog, $state) = @_;
	my $server = $backlog->{server};

	$server->query(
		"SELECT slotctl.create_slot('s', 'test_decoding', '$backlog->{start}')"
	);
	same($server->query('SELECT state FROM slotctl.slots'), $state);

	# Through a pipe to this script, the reading would set the pace.
	my $file = $server->node->basedir . '/stream';
	my $command = receive_command(
		$server->node, 's',
		end => $backlog->{end},
		options => { 'include-xids' => 0, 'skip-empty-xacts' => 1 });
	my $run = timed(
		sub {
			IPC::Run::run([ @$command, '--fsync-interval=0' ], '>', $file)
			  or croak 'pg_recvlogical failed';
		});

	$run->{answer} = -s $file ? md5_hex(slurp($file)) : '';
	unlink $file;
	wait_until_inactive($server->node, 's');
	$server->query("SELECT pg_drop_replication_slot('s')");
	return $run;
}

sub catching_up
{
	my ($local, $archived) = map { with_backlog($_) } qw(local archived);
	my $node = $archived->{server}->node;
	my $size = $local->{server}->megabytes_between(@{$local}{qw(start end)});

	set_config($node, 'slotctl.history_max_size' => 32);
	push_to_archive($node);
	report_speedup(
		"slot reads $size MB, archive with cp : pg_wal",
		race(
			$runs,
			sub { catch_up($archived, 'in_archive') },
			sub { catch_up($local, 'ok') }),
		0.8);
	$local->{server}->remove;

	my $fetching_ahead = sub {
		set_config($node, 'slotctl.restore_prefetch' => shift);
		return catch_up($archived, 'in_archive');
	};
	set_restore_command($node, 'sleep 0.5; ' . restore_command($node));
	report_speedup(
		'the same at 0.5 s a fetch, ahead : none ahead',
		race(
			1,
			sub { $fetching_ahead->('DEFAULT') },
			sub { $fetching_ahead->(0) }),
		2.5);
	return $archived->{server}->remove;
}

1;
