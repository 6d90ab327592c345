# The faults.  Each strikes while transactions are open and a call is under way,
# and returns with both servers up.  One that finds nothing to strike returns
# false.
package Torture::Faults;

use strict;
use warnings FATAL => 'all';

use Carp       qw(croak);
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use SlotCtl::Archive qw(segment_of);
use SlotCtl::Process qw(suspend resume);
use SlotCtl::Stream  qw(is_archive_backed);
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number switch_wal);
use Time::HiRes  qw(sleep time);
use Torture::Accident;
use Torture::Audit qw(check_cap);
use Torture::Consumers;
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
	'no free worker' => \&_exhaust_workers,
	'idle cursors' => \&_leave_cursors_open,
	'temporary tables' => \&_churn_temporary_tables,
	'locked database' => \&_lock_database,
	'recreated slots' => sub { shift->_lose_slots(\&_recreate_slots) },
	'dropped slots' => sub { shift->_lose_slots(\&_drop_slots) },
	'invalidated slots' =>
	  sub { shift->_lose_slots(\&_invalidate_slots, 'archive') },
	'slow archive' => sub { shift->_spoil_archive('slow') },
	'failing archive' => sub { shift->_spoil_archive('failing') },
	'archive with holes' => sub { shift->_spoil_archive('holed') },
	'undo beside writers' => \&_undo);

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

# Returns a session whose temporary slots leave so many free.
sub _leave_free
{
	my ($self, $free) = @_;
	my $hog = session($self->{pair}->primary);

	$hog->query(
		"SELECT pg_create_physical_replication_slot('hog' || i, false, true)
		 FROM generate_series(1, current_setting('max_replication_slots')::int - $free -
			(SELECT count(*) FROM pg_replication_slots)) i");
	return $hog;
}

sub _ask_for_slots
{
	my ($self, $number) = @_;
	my $each = "('backup' || i) FROM generate_series(1, $number) i";
	my (undef, $messages) = attempt(
		$self->{pair}->primary,
		"SELECT pg_create_physical_replication_slot$each;
		 SELECT pg_drop_replication_slot$each");

	return complain('a user gets no slot', $messages) if $messages;
	return count('last slots that a user asked for', $number);
}

# Cursors that want more slots than are free, and whose clients then go to sleep.
sub _leave_cursors_open
{
	my ($self) = @_;
	my $primary = $self->{pair}->primary;
	my @sessions = $self->_leave_free(pick(2, 3));

	for (1 .. 3)
	{
		push @sessions, session($primary);
		my (undef, $messages, $error) = outcome($sessions[-1],
			'BEGIN; DECLARE c CURSOR FOR TABLE slotctl.change_log; FETCH 1 FROM c'
		);

		complain('idle cursors keep out another', $messages) if $error;
		$self->_ask_for_slots(1);
		$self->{writers}->run(3);
	}
	mark($primary);
	$self->_recycle_wal(excuses => qr/^53400$/);
	$_->quit for @sessions;
	$self->{pair}->await_exit(map { $_->pid } @sessions);
	return 1;
}

# Enough dead catalog rows of one name that history has to let go of them.
sub _churn_temporary_tables
{
	my ($self) = @_;
	my $application = session($self->{pair}->primary);

	for (1 .. 3)
	{
		$application->start(
			'CREATE TEMP TABLE churned (); DROP TABLE churned;' x 400);
		$self->{reader}->call(meanwhile => sub { $self->{writers}->run(5) });
		$application->finish;
		$self->_sweep;
	}
	$application->quit;
	return 1;
}

# Another database with history is locked, so no worker can visit its keeper.
sub _lock_database
{
	my ($self) = @_;
	my $pair = $self->{pair};
	my $primary = $pair->primary;
	my $locker = session($primary);

	$locker->query('CREATE DATABASE other');

	# Its keeper must not take one of the last two slots.
	my $hog = $self->_leave_free(2);

	sql($primary, 'CREATE EXTENSION pg_slotctl', db => 'other');
	wait_until(
		$primary,
		"SELECT state IN ('stalled', 'ready') FROM slotctl.history",
		db => 'other');
	$self->_ask_for_slots(2);
	$hog->quit;
	wait_until($primary, "SELECT count(*) = 2 $keeper");
	$locker->query('BEGIN; ALTER DATABASE other RENAME TO locked');
	$self->_recycle_wal(excuses => qr/^53400$/);
	$locker->query('ROLLBACK');
	$locker->quit;

	sql($primary, 'DROP EXTENSION pg_slotctl', db => 'other');
	wait_until($_, "SELECT count(*) = 1 $keeper") for $pair->nodes;
	sql($primary, 'DROP DATABASE other');
	return 1;
}

# Writes until the WAL up to now has left the primary's pg_wal, which no slot may
# prevent.  Runs a function after each step.  Returns where that WAL ends.
sub _push_to_archive
{
	my ($self, $step) = @_;
	my $primary = $self->{pair}->primary;

	$self->{reader}->drop_parked;
	$self->{writers}->settle;
	my $end = now_lsn($primary);
	my $file = $primary->data_dir . '/pg_wal/' . segment_of($primary, $end);

	await(
		"$file is gone",
		sub {
			switch_wal($primary, 2);
			$self->{writers}->run(5);
			my $mark = mark($primary);

			wait_until($self->{pair}->standby,
				"SELECT pg_last_wal_receive_lsn() >= '$mark'");
			$step->() if $step;
			not -e $file;
		});
	return lsn_number($end);
}

# Calls that start in the archive, while fetches are slow or go wrong.
sub _spoil_archive
{
	my ($self, $manner) = @_;
	my ($pair, $reader, $writers) = @$self{qw(pair reader writers)};
	my @ways = (@Torture::Reader::ways, @Torture::Reader::streams);
	my $excuses = $manner eq 'slow' ? qr/^57014$/ : qr/^(?:55000|XX001)$/;

	$pair->read_archive(1);
	$writers->without_rewrites(
		sub {
			$writers->run(30);
			my $end =
			  $self->_push_to_archive(sub { $self->{consumers}->run });
			my %call = (before => $end, ways => \@ways, excuses => $excuses);

			$pair->archive->behave($manner);
			$reader->call(%call, meanwhile => sub { $writers->run(3) })
			  for 1 .. 6;
			if ($manner eq 'slow')
			{
				my $pid = $reader->session_on($pair->primary)->pid;

				$self->_during_call(sub { kill 'INT', $pid },
					%call, ways => \@Torture::Reader::ways)
				  for 1 .. 3;
			}

			# Nothing has been let go meanwhile.
			$pair->archive->behave('sound');
			set_config($_)                for $pair->nodes;
			wait_for_history($_)          for $pair->nodes;
			$reader->call(before => $end) for 1 .. 2;
		});
	return 1;
}

# The consumers go away, and a function has them lose their slots and get them
# back.  It is given their offset, and a function that lets time pass.
sub _lose_slots
{
	my ($self, $lose, $needs_archive) = @_;
	my ($pair, $writers) = @$self{qw(pair writers)};

	$pair->read_archive(1) if $needs_archive;

	# After a rewrite, the archived window waits for the transactions then open.
	$writers->settle;
	mark($pair->primary);
	$writers->without_rewrites(
		sub {
			$self->$lose(
				$self->{consumers}->leave,
				sub {
					$writers->run(10);
					$self->_push_to_archive if $pair->reads_archive;
					$self->_sweep;
				});
			$self->{consumers}->check;

			# They need the archive until what began there has ended.
			$writers->settle;
			await(
				'the slots are ordinary again',
				sub {
					mark($pair->primary);
					$self->{consumers}->run;
					not grep { is_archive_backed($pair->primary, $_) }
					  @Torture::Consumers::slots;
				});
		});
	return 1;
}

sub _for_consumers
{
	my ($self, $call) = @_;

	return sql($self->{pair}->primary,
		join '',
		map { sprintf "SELECT $call;", $_ } @Torture::Consumers::slots);
}

# New slots take the names, and the consumers ask for their earlier offset.
sub _recreate_slots
{
	my ($self, $offset, $pass_time) = @_;

	$self->_for_consumers("pg_drop_replication_slot('%s')");
	$pass_time->();
	$self->{writers}->settle;
	$self->_for_consumers(
		"pg_create_logical_replication_slot('%s', 'test_decoding')");
	return $self->{consumers}->run($offset);
}

sub _drop_slots
{
	my ($self, undef, $pass_time) = @_;

	$self->_for_consumers("pg_drop_replication_slot('%s')");
	$pass_time->();
	$self->_for_consumers("slotctl.restore_slot('%s')");
	$self->_kill_postmaster('primary') if rand() < 0.3;
	return;
}

# With an archive, slots that lose their WAL come back by themselves.
sub _invalidate_slots
{
	my ($self, undef, $pass_time) = @_;
	my $primary = $self->{pair}->primary;

	set_config($primary, max_slot_wal_keep_size => "'8MB'");
	$pass_time->();
	wait_until(
		$primary,
		"SELECT slot_name, reason FROM slotctl.slots WHERE state <> 'in_archive'",
		is => '');
	set_config($primary, max_slot_wal_keep_size => 'DEFAULT');
	$self->_kill_postmaster('primary') if rand() < 0.3;
	return;
}

# An accident is undone while pgbench writes the same rows.  The first tries are
# cut short.
sub _undo
{
	my ($self) = @_;
	my ($pair, $writers) = @$self{qw(pair writers)};
	my $primary = $pair->primary;
	my $logged = -s $primary->logfile;

	for my $signal (qw(INT TERM), rand() < 0.3 ? 'KILL' : ())
	{
		my $accident = Torture::Accident->new($primary);
		my $session = session($primary);
		my $delay = rand 0.1;

		$writers->without_rewrites(sub { $writers->run(10) });
		$accident->check_past;
		my ($error, $messages) = $accident->undo(
			$session,
			sub {
				sleep $delay;
				$signal eq 'KILL'
				  ? $self->_crash($primary, $session->pid)
				  : kill $signal, $session->pid;
			});

		complain("unexplained error $error", $messages)
		  unless $error =~ /^(?:|57014|lost)$/;
		$session->quit;
		$pair->await_exit($session->pid);
		$self->_recover if $signal eq 'KILL';
		next if $accident->is_undone;

		(undef, $messages) = $accident->undo(
			session($primary),
			sub {
				$writers->without_rewrites(sub { $writers->run(5) });
			});
		$accident->is_undone or croak "an undo fails: $messages";
	}
	complain('an undo deadlocks', 'see ' . $primary->logfile)
	  if slurp_file($primary->logfile, $logged) =~ /deadlock detected/;
	return 1;
}

1;
