# The faults.  Each strikes while transactions are open and a call is under way,
# and returns with both servers up.  One that finds nothing to strike returns
# false.
package Torture::Faults;

use strict;
use warnings FATAL => 'all';

use Carp       qw(croak);
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use SlotCtl::Process qw(suspend resume);
use SlotCtl::Test;
use SlotCtl::Wal   qw(switch_wal);
use Time::HiRes    qw(sleep time);
use Torture::Audit qw(check_cap);
use Torture::Reader;
use Torture::Util qw(count complain outcome trace);

# A caller whose worker or server dies.
my $died = qr/^(?:lost|57P0[12]|55000)$/;
my $keeper = "FROM pg_replication_slots WHERE plugin = 'pg_slotctl'";

our %faults = (
	'kill -9 of a backend' => \&_kill_backend,
	'kill -9 of a decoder' =>
	  sub { shift->_signal_worker(KILL => 'decoder') },
	'kill -9 of a worker' => sub { shift->_signal_worker(KILL => 'worker') },
	'kill -9 of the launcher' =>
	  sub { shift->_signal_worker(KILL => 'launcher') },
	'kill -9 of the primary' => sub { shift->_kill_postmaster('primary') },
	'kill -9 of the standby' => sub { shift->_kill_postmaster('standby') },
	'terminated worker' =>
	  sub { shift->_signal_worker(TERM => pick(qw(decoder decoder worker))) },
	'promotion' => \&_promote,
	'cancelled calls' => \&_cancel,
	'dropped keeper' => \&_drop_keeper,
	'invalidated keeper' => \&_invalidate_keeper,
	'WAL recycling' => \&_recycle_wal,
	'full disk' => \&_fill_disk,
	'no free slot' => \&_exhaust_slots,
	'no free worker' => \&_exhaust_workers);

# Takes pair, writers, reader and consumers.
sub new
{
	my ($class, %parts) = @_;

	return bless {%parts}, $class;
}

sub _recover
{
	my ($self, $promoted) = @_;

	$self->{pair}->revive;
	$self->{reader}->reconnect;
	$self->{writers}->resume($self->{pair}->primary, $promoted);
	return 1;
}

# Runs a function at a random moment of a call.
sub _during_call
{
	my ($self, $strike, %opt) = @_;
	my $delay = rand 0.03;

	return $self->{reader}
	  ->call(%opt, meanwhile => sub { sleep $delay; $strike->() });
}

# kill -9 of a child has the postmaster end all the others.
sub _crash
{
	my ($self, $node, $pid) = @_;
	my @checkpointer = $self->{pair}->children($node, qr/checkpointer/);
	my $logged = -s $node->logfile;

	kill 'KILL', $pid or return 0;
	$self->{pair}->await_exit($pid);

	# It may have been on its way out already.
	await('the postmaster reacts',
		sub { (attempt($node, 'SELECT 1'))[0] eq '1' });
	return 0
	  unless slurp_file($node->logfile, $logged) =~ /terminated by signal 9/;
	$self->{pair}->await_exit(@checkpointer);
	return 1;
}

sub _kill_backend
{
	my ($self) = @_;
	my $primary = $self->{pair}->primary;
	my $pid = pick($self->{reader}->session_on($primary)->pid,
		$self->{writers}->backend_pid);

	$self->_during_call(sub { $self->_crash($primary, $pid) },
		excuses => $died);
	return $self->_recover;
}

# Workers are short-lived, so this watches for one while provoking it.
sub _signal_worker
{
	my ($self, $signal, $kind) = @_;
	my $pair = $self->{pair};
	my $node = $kind eq 'decoder' ? $pair->primary : pick($pair->nodes);
	my $delay = rand 0.005;
	my $hit;
	my $strike = sub {
		my ($deadline, $pid) = (time + 0.5);

		sleep 0.001
		  until ($pid) = $pair->children($node, qr/pg_slotctl $kind/)
		  or time > $deadline;
		return unless $pid;
		sleep $delay;
		$hit = $signal eq 'KILL' ? $self->_crash($node, $pid) : kill $signal,
		  $pid;
	};

	for (1 .. 10)
	{
		$self->{reader}->call(
			ways => $kind eq 'decoder' ? \@Torture::Reader::ranges : undef,
			meanwhile => $strike,
			excuses => $died);
		last if $hit;
	}
	$self->_recover if $signal eq 'KILL';
	return $hit;
}

sub _kill_postmaster
{
	my ($self, $role) = @_;
	my $pair = $self->{pair};

	$self->_during_call(sub { $pair->kill_postmaster($pair->$role) },
		excuses => $died);
	return $self->_recover;
}

# The primary dies with commits that the standby never got.
sub _promote
{
	my ($self) = @_;
	my ($pair, $writers) = @$self{qw(pair writers)};

	await(
		'the standby has both slots',
		sub {
			$writers->run(5);
			$self->{consumers}->run;
			sql($pair->standby,
				"SELECT count(*) FROM slotctl.slots
				 WHERE failover_ready AND slot_name IN ('streamed', 'polled')") == 2;
		});
	$self->{reader}->drop_parked;
	$writers->run(20);

	my @sender =
	  $pair->children($pair->primary, qr/walsender(?!.* postgres )/);

	kill 'STOP', @sender if rand() < 0.7;
	$writers->run(int rand 20);
	$pair->kill_postmaster($pair->primary, @sender);
	$pair->promote;
	$pair->add_standby;
	$self->_recover('promoted');
	$self->{reader}->drop_parked;
	return 1;
}

sub _cancel
{
	my ($self) = @_;
	my $primary = $self->{pair}->primary;

	for (1 .. 8)
	{
		my $pid = $self->{reader}->session_on($primary)->pid;

		$self->_during_call(sub { kill 'INT', $pid }, excuses => qr/^57014$/);
		$self->{writers}->run(3);
	}
	return 1;
}

# Has the server remove whatever catalog rows and WAL nothing holds.
sub _sweep
{
	my ($self) = @_;

	$self->{writers}->run(15);
	sql($self->{pair}->primary,
		'VACUUM pg_attribute, pg_class, pg_type; CHECKPOINT');
	return;
}

sub _drop_keeper
{
	my ($self) = @_;
	my $node = pick(($self->{pair}->primary) x 2, $self->{pair}->standby);
	my $drop = "SELECT true, pg_drop_replication_slot(slot_name) $keeper";

	$self->_during_call(sub { wait_until($node, $drop, is => 't|') });
	$self->_sweep;
	return 1;
}

# The keeper lets go before the server would invalidate it, so the launcher has
# to be stopped.  The limit is then set to spare all other slots.
sub _invalidate_keeper
{
	my ($self) = @_;
	my $primary = $self->{pair}->primary;
	my ($launcher) =
	  $self->{pair}->children($primary, qr/pg_slotctl launcher/)
	  or return 0;
	my $needed = "(SELECT min(restart_lsn) FROM pg_replication_slots
		WHERE plugin IS DISTINCT FROM 'pg_slotctl')";

	$self->{reader}->drop_parked;
	$self->{writers}->settle;
	suspend($launcher);
	switch_wal($primary, 4);
	await(
		'only the keeper needs old WAL',
		sub {
			sql($primary, 'CHECKPOINT');
			$self->{consumers}->run;
			sql($primary, "SELECT $needed - restart_lsn > 3 * 2 ^ 20 $keeper")
			  ne 'f';
		});
	set_config(
		$primary,
		max_slot_wal_keep_size => sql(
			$primary,
			"SELECT ceil((pg_current_wal_lsn() - $needed) / 2 ^ 20) + 1"));
	my $lost =
	  sql($primary, "CHECKPOINT; SELECT wal_status $keeper") eq 'lost';

	set_config($primary, max_slot_wal_keep_size => 'DEFAULT');
	$self->_sweep;
	$self->_during_call(sub { resume($launcher) });
	return $lost;
}

# Writes more WAL than the cap, with checkpoints racing the calls.
sub _recycle_wal
{
	my ($self, %opt) = @_;
	my $pair = $self->{pair};

	for (1 .. 5)
	{
		$self->{reader}
		  ->call(%opt, meanwhile => sub { switch_wal($pair->primary, 4) });
		$self->{writers}->run(5);
		$self->{consumers}->run;
		sql($pair->standby, 'CHECKPOINT');
		check_cap($_) for $pair->nodes;
	}
	return 1;
}

# Makes a server's writes fail, and returns a function that ends that.
sub _stop_writes
{
	my ($self, $node) = @_;
	my $pair = $self->{pair};
	my $ballast = $pair->disk_of($node) . '/ballast';
	my $limit = sub {
		run_log([ 'prlimit', "--fsize=$_[0]:", "--pid=$_" ])
		  for $pair->postmaster($node), $pair->children($node);
	};

	if ($ENV{TORTURE_TMPFS})
	{
		run_log([ qw(dd if=/dev/zero bs=1M), "of=$ballast" ]);
		return sub { unlink $ballast };
	}
	$limit->(4096);
	return sub { $limit->('unlimited') };
}

sub _fill_disk
{
	my ($self) = @_;
	my $pair = $self->{pair};
	my $node = pick(($pair->primary) x 2, $pair->standby);
	my $make_room = $self->_stop_writes($node);

	# The server may panic at any point, and the writers fail with it.
	eval {
		for (1 .. 5)
		{
			$self->{reader}->call(excuses => qr/^(?:lost|5[3578]...|XX000)$/);
			$self->{writers}->run(5);
		}
		1;
	} or trace "on a full disk: $@";
	$make_room->();

	# Whether or not it did, leave no process half way through a panic.
	$node->stop('immediate', fail_ok => 1);
	return $self->_recover;
}

sub _exhaust_slots
{
	my ($self) = @_;
	my $node = pick(($self->{pair}->primary) x 2, $self->{pair}->standby);
	my $left_free = pick(0, 0, 1);

	# Temporary slots go with their session.
	my $hog = session($node);

	$hog->attempt("SELECT pg_drop_replication_slot(slot_name) $keeper")
	  if rand() < 0.3;
	$hog->attempt(
		join '',
		map {
			"SELECT pg_create_physical_replication_slot('hog$_', false, true);"
		} 1 .. 10);
	$hog->attempt("SELECT pg_drop_replication_slot('hog1')") if $left_free;
	for (1 .. 5)
	{
		$self->{reader}->call(excuses => qr/^53400$/);
		$self->{writers}->run(5);
	}
	$hog->quit;
	$self->{pair}->await_exit($hog->pid);
	return 1;
}

# Parallel queries take every worker.  The cap must hold even so.
sub _exhaust_workers
{
	my ($self) = @_;
	my $primary = $self->{pair}->primary;
	my @hogs;

	sql($primary,
		"CREATE UNLOGGED TABLE hog WITH (parallel_workers = 8, fillfactor = 10) AS
		 SELECT repeat('x', 900) FROM generate_series(1, 32)");

	# The two launchers take two of the eight.
	await(
		'no worker is free',
		sub {
			return 1
			  if $self->{pair}->children($primary, qr/parallel worker/) >= 6;
			return 0 if @hogs >= 8;
			push @hogs, session($primary);
			$hogs[-1]->start(
				'SET parallel_setup_cost = 0; SET max_parallel_workers_per_gather = 8;
				 SET parallel_leader_participation = off;
				 SELECT count(*) FROM hog WHERE pg_sleep(1000) IS NULL');
			sleep 0.1;
			return 0;
		});
	$self->_recycle_wal(excuses => qr/^53400$/);
	kill 'TERM', map { $_->pid } @hogs;
	$self->{pair}->await_exit(map { $_->pid } @hogs);
	sql($primary, 'DROP TABLE hog');
	return 1;
}

1;
