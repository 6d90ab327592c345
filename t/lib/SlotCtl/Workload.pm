# A random workload that is hard to decode from the middle: overlapping
# transactions, subtransactions, prepared transactions, DDL inside them all,
# catalog vacuums and rewrites, and checkpoints.  Call seed() first.
#
# One process drives every session, so a statement that meets a lock would
# wait forever.  It times out instead, and is rolled back to a savepoint.
package SlotCtl::Workload;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use SlotCtl::Test;

my @tables = map { "w$_" } 1 .. 8;
my @catalogs = qw(pg_attribute pg_class pg_type);

# Creates the tables.  Options: sessions (default 4), marks => 0 to record no
# marks, and rewrites => 0 to rewrite no catalog.
sub new
{
	my ($class, $node, %opt) = @_;
	my $self = bless {
		admin => session($node),
		writers =>
		  [ map { { session => session($node) } } 1 .. $opt{sessions} // 4 ],
		marks => $opt{marks} // 1,
		rewrites => $opt{rewrites} // 1,
		prepared => [],
		serial => 0,
		done => {}
	}, $class;

	$_->query('SET lock_timeout = 5; SET client_min_messages = error')
	  for $self->{admin}, map { $_->{session} } @{ $self->{writers} };
	$self->{admin}->query(
		"CREATE TABLE $_ (id int PRIMARY KEY, n int DEFAULT 0, big text);
		 ALTER TABLE $_ ALTER big SET STORAGE EXTERNAL") for @tables;
	return $self;
}

# Takes some steps, leaving transactions open.  Returns the LSN after each.
sub run
{
	my ($self, $steps) = @_;
	my @lsns;

	for (1 .. $steps)
	{
		if   (rand() < 0.2) { $self->_administer }
		else                { $self->_write(pick(@{ $self->{writers} })) }
		push @lsns,
		  $self->{admin}->query('SELECT pg_current_wal_insert_lsn()');
	}
	return @lsns;
}

# Commits whatever is open or prepared, and disconnects.
sub finish
{
	my ($self) = @_;

	$_->{session}->query('COMMIT')                for @{ $self->{writers} };
	$self->{admin}->query("COMMIT PREPARED '$_'") for @{ $self->{prepared} };
	delete @{$self}{qw(admin writers prepared)};
	return;
}

# How often each kind of step succeeded, so a test can tell what it covered.
sub done { return %{ shift->{done} } }

sub _try
{
	my ($self, $session, $kind, $sql) = @_;
	my (undef, $messages) = $session->attempt($sql);

	return ++$self->{done}{$kind} if $messages eq '';
	return 0 if $messages =~ /ERROR:  55P03/;
	croak "$messages while running: $sql";
}

sub _administer
{
	my ($self) = @_;
	my $admin = $self->{admin};
	my $dice = rand;

	if ($dice < 0.55)
	{
		$self->_try($admin, mark => 'SELECT slotctl.mark()')
		  if $self->{marks};
	}
	elsif ($dice < 0.8)
	{
		my $gid = shift @{ $self->{prepared} } // return;
		my $end = pick(qw(COMMIT COMMIT COMMIT ROLLBACK));

		$self->_try($admin, "\L$end\E prepared", "$end PREPARED '$gid'");
	}
	else
	{
		# In turn, so that a short run has them all.
		my @chores = (
			[ vacuum => 'VACUUM ' . join ', ', @catalogs ],
			[ checkpoint => 'CHECKPOINT' ],
			[ 'catalog rewrite' => 'VACUUM FULL ' . pick(@catalogs) ],
			[ checkpoint => 'CHECKPOINT' ],
			[ freeze => 'VACUUM FREEZE ' . join ', ', @catalogs ]);

		@chores = grep { $_->[0] !~ /rewrite/ } @chores
		  unless $self->{rewrites};
		$self->_try($admin, @{ $chores[ $self->{chores}++ % @chores ] });
	}
	return;
}

sub _write
{
	my ($self, $writer) = @_;
	my $session = $writer->{session};

	return $self->_end($writer) if $writer->{open} and rand() < 0.4;
	if (not $writer->{open})
	{
		$session->query('BEGIN; SELECT pg_current_xact_id()');
		$writer->{open} = 1;
	}

	my $is_ddl = rand() < 0.3 && !$writer->{undid_ddl};
	my ($kind, $sql) = $is_ddl ? $self->_ddl : $self->_dml;

	# DDL is undone only if it is a transaction's sole DDL: see docs/testing.md.
	my $may_undo = not($is_ddl and $writer->{ddls}++);

	$session->query('SAVEPOINT s');
	if (not $self->_try($session, $kind, $sql) or $may_undo and rand() < 0.1)
	{
		$writer->{undid_ddl} ||= $is_ddl;
		$self->_try($session, 'rollback to savepoint', 'ROLLBACK TO s');
	}
	return;
}

sub _end
{
	my ($self, $writer) = @_;
	my $session = $writer->{session};
	my $dice = rand;

	@{$writer}{qw(open ddls undid_ddl)} = (0, 0, 0);
	return $self->_try($session, rollback => 'ROLLBACK') if $dice < 0.1;
	return $self->_try($session, commit => 'COMMIT')
	  if $dice > 0.25
	  or @{ $self->{prepared} } >= 2;

	my $gid = 'g' . ++$self->{serial};

	push @{ $self->{prepared} }, $gid;
	return $self->_try($session, prepare => "PREPARE TRANSACTION '$gid'");
}

sub _dml
{
	my ($self) = @_;
	my $table = pick(@tables);
	my $id = ++$self->{serial};
	my $some_row =
	  "id = (SELECT max(id) FROM $table WHERE id < " . int(rand $id) . ')';

	return @{
		pick(
			([ insert => "INSERT INTO $table (id) VALUES ($id)" ]) x 6,
			[
				toast =>
				  "INSERT INTO $table (id, big) VALUES ($id, repeat('$id', 1200))"
			],
			([ update => "UPDATE $table SET n = n + 1 WHERE $some_row" ]) x 2,
			[ delete => "DELETE FROM $table WHERE $some_row" ],
			[ message => "SELECT pg_logical_emit_message(true, 'w', '$id')" ])
	};
}

sub _ddl
{
	my ($self) = @_;
	my $table = pick(@tables);
	my $name = 'c' . ++$self->{serial};
	my $on_some_column = sub {
		return "SELECT format('ALTER TABLE $table $_[0]', attname)
			FROM pg_attribute
			WHERE attrelid = '$table'::regclass AND attname ~ '^c[0-9]'
			ORDER BY attnum LIMIT 1 \\gexec";
	};

	return @{
		pick(
			(   [
					'add column' =>
					  "ALTER TABLE $table ADD $name int DEFAULT $self->{serial}"
				]) x 4,
			[ 'drop column' => $on_some_column->('DROP %I') ],
			[ 'rename column' => $on_some_column->("RENAME %I TO $name") ],
			[ 'change type' => $on_some_column->('ALTER %I TYPE numeric') ],
			[ truncate => "TRUNCATE $table" ],
			[
				'replica identity' => "ALTER TABLE $table REPLICA IDENTITY "
				  . pick(qw(FULL DEFAULT))
			],
			[
				'short-lived table' =>
				  "CREATE TABLE $name AS SELECT 1 AS a; DROP TABLE $name"
			])
	};
}

1;
