# Overlapping transactions with savepoints, DDL and two-phase commit, all
# entered in a Torture::Record.  Beside them pgbench inserts into "noise" at its
# own pace, so that faults also strike in the middle of commits.  It also writes
# the tables of Torture::Accident.
#
# One process drives the sessions, so a statement that meets a lock times out.
package Torture::Writers;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use File::Temp;
use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use SlotCtl::Wal    qw(lsn_number);
use Time::HiRes     qw(sleep);
use Torture::Record qw(parse_json);
use Torture::Util   qw(count outcome spawn);

my @tables = map { "w$_" } 1 .. 6;
my @catalogs = qw(pg_attribute pg_class pg_type);

# Each client has rows of its own, so that only an undo could cause a deadlock.
my $noise = <<'SQL';
\set id 2 * random(1, 10) + :client_id
BEGIN;
INSERT INTO noise DEFAULT VALUES;
\if :client_id = 0
UPDATE payer SET balance = balance - 1 WHERE id = :id;
UPDATE payee SET balance = balance + 1 WHERE id = :id;
\else
UPDATE payee SET balance = balance + 1 WHERE id = :id;
UPDATE payer SET balance = balance - 1 WHERE id = :id;
\endif
COMMIT;
SQL

sub new
{
	my ($class, $node, $record) = @_;
	my $self =
	  bless { record => $record, serial => 0, script => File::Temp->new },
	  $class;

	sql($node,
		'CREATE TABLE ledger (id int PRIMARY KEY);
		 CREATE TABLE noise (id text PRIMARY KEY DEFAULT md5(gen_random_uuid()::text))'
	);
	sql($node, _create($_)) for @tables;
	sql($node,
		"CREATE TABLE $_ (id int PRIMARY KEY, name text, balance int);
		 INSERT INTO $_ SELECT i, md5('$_' || i), 0 FROM generate_series(1, 150) i"
	) for qw(payer payee);
	append_to_file("$self->{script}", $noise);
	return $self;
}

sub _create
{
	my ($table) = @_;

	return
	  "CREATE TABLE $table (id int PRIMARY KEY, n int DEFAULT 0, big text);
		ALTER TABLE $table ALTER big SET STORAGE EXTERNAL";
}

sub _connect
{
	my ($node) = @_;
	my $session = session($node);

	$session->query('SET lock_timeout = 5; SET client_min_messages = error');
	return $session;
}

# Starts, or starts again after a crash or promotion: open transactions are
# gone, and the server says which others committed or are still prepared.
sub resume
{
	my ($self, $node, $promoted) = @_;
	my %known = map { $_->{number} => $_ } @{ $self->{prepared} // [] },
	  $self->{record}->commits;
	my $admin = $self->{admin} = _connect($node);

	$self->{writers} = [ map { { session => _connect($node) } } 1 .. 3 ];
	$self->{record}->reconcile(
		{
			map { $_ => 1 } split /\n/,
			$admin->query('SELECT id FROM ledger ORDER BY 1 DESC LIMIT 2000')
		},
		lsn_number($admin->query('SELECT pg_current_wal_insert_lsn()')),
		$promoted);
	$self->{prepared} = [
		map { $known{$_} } split /\n/,
		$admin->query('SELECT gid FROM pg_prepared_xacts ORDER BY 1')
	];

	$self->stop_noise;
	$self->{noise} = spawn(qw(pgbench -n -c 2 -R 20 -T 1000000 -f),
		"$self->{script}", $node->connstr('postgres'));
	return;
}

sub stop_noise
{
	my ($self) = @_;
	my $pid = delete $self->{noise} or return;

	local $? = 0;
	kill 'TERM', $pid;
	waitpid $pid, 0;
	return;
}

# Runs a function during which no catalog is rewritten: that would end the
# archived part of the window.
sub without_rewrites
{
	my ($self, $function) = @_;

	local $self->{no_rewrites} = 1;
	return $function->();
}

sub DESTROY { return shift->stop_noise }

sub backend_pid { return pick(@{ shift->{writers} })->{session}->pid }

# Takes some steps, leaving transactions open.  Dies if the server fails.
sub run
{
	my ($self, $steps) = @_;

	for (1 .. $steps)
	{
		if   (rand() < 0.1) { $self->_administer }
		else                { $self->_write(pick(@{ $self->{writers} })) }
		sleep(($ENV{PAUSE} // 5) / 1000);
	}
	return;
}

# Commits all that is open or prepared.
sub settle
{
	my ($self) = @_;

	$self->_commit($_->{session}, delete $_->{open}, 'COMMIT')
	  for grep { $_->{open} } @{ $self->{writers} };
	$self->_commit_prepared while @{ $self->{prepared} };
	return;
}

# Returns the output, or undef after a lock timeout.
sub _try
{
	my ($session, $sql) = @_;
	my ($output, $messages, $error) = outcome($session, $sql);

	return $output if $error eq '';
	return if $error eq '55P03' or $error eq '40P01';
	croak "$error: $messages while running: $sql";
}

sub _commit
{
	my ($self, $session, $transaction, $command) = @_;
	my ($before, $time) = split /\|/,
	  _try($session, 'SELECT pg_current_wal_insert_lsn(), clock_timestamp()');

	@$transaction{qw(before time)} = (lsn_number($before), $time);
	$self->{record}->add($transaction);
	$transaction->{after} =
	  lsn_number(
		_try($session, "$command; SELECT pg_current_wal_insert_lsn()"));
	count('recorded commits');
	return;
}

sub _commit_prepared
{
	my ($self) = @_;
	my $transaction = $self->{prepared}[0] // return;

	$self->_commit($self->{admin}, $transaction,
		"COMMIT PREPARED '$transaction->{number}'");
	shift @{ $self->{prepared} };
	return;
}

sub _administer
{
	my ($self) = @_;

	return $self->_commit_prepared if rand() < 0.7;
	return _try(
		$self->{admin},
		pick(
			('VACUUM ' . join ', ', @catalogs) x 2,
			'VACUUM FREEZE ' . pick(@catalogs),
			$self->{no_rewrites} ? () : 'VACUUM FULL ' . pick(@catalogs),
			'VACUUM (TRUNCATE false) ' . pick(@tables),
			('CHECKPOINT') x 2));
}

sub _write
{
	my ($self, $writer) = @_;
	my $session = $writer->{session};

	return $self->_end($writer) if $writer->{open} and rand() < 0.4;
	if (not $writer->{open})
	{
		my $number = ++$self->{serial};

		_try($session, "BEGIN; INSERT INTO ledger VALUES ($number)")
		  // return _try($session, 'ROLLBACK');
		$writer->{open} = {
			number => $number,
			changes => [
				{
					table => 'ledger',
					op => 'insert',
					new => { id => $number }
				}
			]
		};
	}

	my $table = pick(@tables);
	my $is_ddl = rand() < 0.15 && !$writer->{open}{undid_ddl};
	my ($op, $sql) = $is_ddl ? $self->_ddl($table) : $self->_dml($table);
	my $output = _try($session, "SAVEPOINT s; $sql");

	# DDL is undone only if it is a transaction's sole DDL: see docs/testing.md.
	my $may_undo = not($is_ddl and $writer->{open}{ddls}++);

	if (not defined $output or $may_undo and rand() < 0.1)
	{
		$writer->{open}{undid_ddl} ||= $is_ddl;
		return _try($session, 'ROLLBACK TO s');
	}
	count('DDL statements') if $is_ddl;
	for (split /\n/, $output)
	{
		my ($old, $new) = map { parse_json($_) } split /\|/, $_, 2;

		push @{ $writer->{open}{changes} },
		  { table => $table, op => $op, old => $old, new => $new };
	}
	return;
}

sub _end
{
	my ($self, $writer) = @_;
	my ($session, $transaction) =
	  ($writer->{session}, delete $writer->{open});
	my $dice = rand;

	return _try($session, 'ROLLBACK') if $dice < 0.1;
	return $self->_commit($session, $transaction, 'COMMIT')
	  if $dice > 0.2
	  or @{ $self->{prepared} } >= 2;
	push @{ $self->{prepared} }, $transaction;
	return _try($session, "PREPARE TRANSACTION '$transaction->{number}'");
}

# An operation, and a statement that returns the old and new rows.
sub _dml
{
	my ($self, $table) = @_;
	my $id = ++$self->{serial};
	my $big = rand() < 0.1 ? "repeat('x$id', 700)" : pick('NULL', "'x$id'");
	my $some_row = "(SELECT id FROM $table ORDER BY id DESC LIMIT 1 OFFSET "
	  . int(rand 5) . ')';

	return @{
		pick(
			(   [
					insert =>
					  "INSERT INTO $table AS t (id, big) VALUES ($id, $big)
						RETURNING NULL, to_jsonb(t)"
				]) x 3,
			(   [
					update => "UPDATE $table t SET n = $id FROM $table o
						WHERE t.id = $some_row AND o.id = t.id
						RETURNING to_jsonb(o), to_jsonb(t)"
				]) x 2,
			[
				delete => "DELETE FROM $table t WHERE id = $some_row
					RETURNING to_jsonb(t), NULL"
			])
	};
}

# Columns are added with a rewrite: a default kept in the catalog alone is in
# RETURNING, but not in the WAL.
sub _ddl
{
	my ($self, $table) = @_;
	my $name = 'c' . ++$self->{serial};
	my $on_some_column = sub {
		return "SELECT format('ALTER TABLE $table $_[0]', attname)
			FROM pg_attribute
			WHERE attrelid = '$table'::regclass AND attname ~ '^c[0-9]'
			ORDER BY attnum LIMIT 1 \\gexec\n";
	};

	return ddl => pick(
		("ALTER TABLE $table ADD $name int DEFAULT (random() * 1000)::int") x
		  3,
		($on_some_column->('DROP %I')) x 2,
		$on_some_column->("RENAME %I TO $name"),
		$on_some_column->('ALTER %I TYPE numeric'),
		"DROP TABLE $table; " . _create($table));
}

1;
