# Random tables with random types, and overlapping transactions that change them.
package SlotCtl::Schema;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use SlotCtl::Test;

# For each type, SQL for its value from an integer k.  Few values, so that
# tables with no key get rows that are identical, or merely equal.
my %types = (
	'bigint' => '(ARRAY[-9223372036854775808, 0, 7])[k % 3 + 1]',
	'boolean' => 'k % 2 = 0',
	'bytea' => q{decode(repeat('005c27', k % 3), 'hex')},
	'char(3)' => q{repeat('a', k % 3)},
	'date' => q{date '0001-02-03' + k % 3 * 400000 - 99},
	'float4' => q{('{NaN,-0,0,0.1}'::float4[])[k % 4 + 1]},
	'float8' =>
	  q{('{-Infinity,-0,0,0.30000000000000004}'::float8[])[k % 4 + 1]},
	'int[]' => 'array_fill(nullif(k % 3, 0), ARRAY[k % 2, 2])',
	'interval' => q{('{1 day,24:00,-1 mon +2 days}'::interval[])[k % 3 + 1]},
	'json' => q{(ARRAY['null', '{"a":  1}', '{"a":1}'])[k % 3 + 1]::json},
	'jsonb' => q{(ARRAY['null', '[1.0]', '[1.00]'])[k % 3 + 1]::jsonb},
	'mood' => '(enum_range(NULL::mood))[k % 2 + 1]',
	'numeric' => q{('{1.0,1.00,NaN,-1e40}'::numeric[])[k % 4 + 1]},
	'numeric(6,2)' => 'k % 3 / 3.0',
	'pair' => q{ROW(nullif(k % 2, 0), nullif(repeat('"', k % 3), ''))::pair},
	'point' => 'point(k % 2, 0.1)',
	'text' => q{(ARRAY['', E'it''s\\\\\n', 'NULL', repeat('z', 9000),
		(SELECT string_agg(md5(g || '' || k), '') FROM generate_series(1, 200) g)])[k % 5 + 1]},
	'timestamptz' =>
	  q{timestamptz '1890-02-03 04:05:06.7+08' + k % 3 * interval '70 years'},
	'varbit' => q{repeat('10', k % 3)::varbit});

my @keys = (
	'id int PRIMARY KEY',
	'id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY',
	'id int NOT NULL UNIQUE',
	'id int');

# Creates and fills a table for each kind of key.  Option: identities, the
# replica identities to choose from.
sub new
{
	my ($class, $node, %opt) = @_;
	my $self = bless { next_id => 1000, next_column => 0 }, $class;

	$self->{sessions} = [ map { session($node) } 1 .. 3 ];
	$_->query(q{SET lock_timeout = '5ms'}) for @{ $self->{sessions} };
	$self->{sessions}[0]->query(
		q{CREATE TYPE mood AS ENUM ('sad', 'it''s ok');
		  CREATE TYPE pair AS (x int, y text);});
	$self->_create($_, pick(@{ $opt{identities} })) for 0 .. $#keys;
	return $self;
}

sub _column
{
	my ($self) = @_;

	return {
		name => pick('c%d', '"C ""%d"') =~ s/%d/$self->{next_column}++/er,
		type => pick('text', 'text', sort keys %types)
	};
}

sub _create
{
	my ($self, $number, $identity) = @_;
	my $table = {
		name => $number % 2 ? qq{"Table $number"} : "table$number",
		serial => scalar($keys[$number] =~ /IDENTITY/),
		columns => [ map { $self->_column } 0 .. 1 + rand 5 ]
	};
	my @definitions = map { "$_->{name} $_->{type}" } @{ $table->{columns} };

	# With no key, rows may be alike, but not differ only in a long value that
	# the WAL lacks: SQL that has to tell those apart fails.
	$table->{repeats_ids} = $keys[$number] eq 'id int'
	  && ($identity eq 'FULL'
		|| !grep { $_->{type} eq 'text' } @{ $table->{columns} });

	splice @definitions, rand @definitions, 0, $keys[$number];
	push @definitions, 'g int GENERATED ALWAYS AS (id * 2) STORED'
	  if rand() < 0.3;
	$self->{sessions}[0]->query(
		"CREATE TABLE $table->{name} (" . join(', ', @definitions) . ");
		 ALTER TABLE $table->{name} REPLICA IDENTITY $identity;"
		  . $self->_insert($table, 20));
	push @{ $self->{tables} }, $table;
	return;
}

sub _value
{
	my ($column, $source) = @_;
	my $k = "($source + " . int(rand 100) . ')';

	return "CASE WHEN $k % 7 <> 0 THEN " . $types{ $column->{type} } =~
	  s/\bk\b/$k/gr . ' END';
}

sub _insert
{
	my ($self, $table, $count) = @_;
	my @names = map { $_->{name} } @{ $table->{columns} };
	my @values = map { _value($_, 'n') } @{ $table->{columns} };
	my $first = $self->{next_id};

	$self->{next_id} += $count;
	if (not $table->{serial})
	{
		push @names, 'id';
		push @values, $table->{repeats_ids} ? 'n % 3' : 'n';
	}
	return sprintf
	  'INSERT INTO %s (%s) SELECT %s FROM generate_series(%d, %d) n %s;',
	  $table->{name}, join(', ', @names), join(', ', @values), $first,
	  $first + $count - 1, pick('', 'ON CONFLICT DO NOTHING');
}

sub _change
{
	my ($self) = @_;
	my $table = pick(@{ $self->{tables} });
	my $column = pick(@{ $table->{columns} });
	my $where = sprintf 'WHERE ctid = ANY (ARRAY(SELECT ctid FROM %s
		WHERE id %% 3 = %d LIMIT %d FOR UPDATE SKIP LOCKED));',
	  $table->{name}, rand 3, 1 + rand 4;
	my $new_id = $table->{serial} ? 'DEFAULT' : 'id + 1000000';

	return pick(
		$self->_insert($table, 1 + int rand 4),
		(       "UPDATE $table->{name} SET $column->{name} = "
			  . _value($column, 'id')
			  . " $where") x 3,
		"UPDATE $table->{name} SET id = $new_id $where",
		"DELETE FROM $table->{name} $where");
}

# Adds, renames or drops a column, unless another transaction is in the way.
sub _alter
{
	my ($self, $session) = @_;
	my $table = pick(@{ $self->{tables} });
	my ($first, @rest) = @{ $table->{columns} };
	my $new = $self->_column;
	my ($action, @columns) = @{
		pick(
			[ "ADD $new->{name} $new->{type}", $first, @rest, $new ],
			[
				"RENAME $first->{name} TO $new->{name}",
				@rest,
				{ %$first, name => $new->{name} }
			],
			@rest ? [ "DROP $first->{name}", @rest ] : ())
	};
	my (undef, $messages) =
	  $session->attempt("ALTER TABLE $table->{name} $action");

	croak $messages if $messages ne '' and $messages !~ /55P03/;
	$table->{columns} = \@columns if $messages eq '';
	return;
}

# Takes so many random steps, and ends every transaction.  Option: ddl.
sub run
{
	my ($self, $steps, %opt) = @_;
	my @open;

	for my $step (1 .. $steps)
	{
		my $which = int rand @{ $self->{sessions} };
		my $session = $self->{sessions}[$which];

		if (not $open[$which])
		{
			$self->_alter($session) if $opt{ddl} and rand() < 0.5;
			$session->query(
				pick(
					'CHECKPOINT', 'VACUUM (SKIP_LOCKED, TRUNCATE off) table0')
			) if rand() < 0.1;
			$session->query('BEGIN');
		}
		$session->query(
			pick(
				($self->_change) x 5,
				'SAVEPOINT s;' . $self->_change . pick('', 'ROLLBACK TO s')));
		$open[$which] = rand() < 0.7;
		$session->query(
			pick(
				('COMMIT') x 4,
				'ROLLBACK', "PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'")
		) unless $open[$which];
	}
	$self->{sessions}[$_]->query('COMMIT') for grep { $open[$_] } 0 .. $#open;
	return;
}

# SQL that gives a checksum of each table.
sub checksums
{
	my ($self) = @_;

	return join "\n", map {
		"SELECT count(*), md5(string_agg(t::text, ',' ORDER BY t::text)) FROM $_->{name} t;"
	} @{ $self->{tables} };
}

# Disconnects.
sub finish
{
	my ($self) = @_;

	$_->quit for @{ $self->{sessions} };
	return;
}

1;
