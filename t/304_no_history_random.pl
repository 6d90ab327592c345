# On a server with no slot at all, every position is exact or refused, whatever
# DDL and vacuums follow it.  A control slot would protect the catalogs, so the
# expected rows are recorded as they are written.
use strict;
use warnings FATAL => 'all';

use List::Util       qw(shuffle);
use SlotCtl::Control qw(stream_difference);
use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node(
	'main',
	preload => 0,
	conf => "wal_keep_size = 1GB\nlog_statement = none");
my $session = session($node);
my $spanning = session($node);

# describe() prints a row as test_decoding would, from today's catalogs.
$session->query(<<'SQL');
SET client_min_messages = error;
CREATE SEQUENCE ids;
CREATE PUBLICATION p;
CREATE TABLE steady (id int DEFAULT nextval('ids'));
CREATE FUNCTION describe(rel oid, r jsonb) RETURNS text LANGUAGE sql AS $$
	SELECT format('table %s.%s: INSERT: %s|%s', nspname, relname,
		(SELECT string_agg(format('%s[%s]:%s', attname, format_type(atttypid, NULL),
			CASE jsonb_typeof(r->attname) WHEN 'number' THEN r->>attname
				ELSE quote_literal(r->>attname) END), ' ' ORDER BY attnum)
		 FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped),
		(SELECT format('%s %s', tablename, r->>'id')
		 FROM pg_publication_tables
		 WHERE (schemaname, tablename) = (nspname, relname)))
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = rel
$$;
SQL

# Each round has new objects, in a schema of its own that stands for "@".
my $objects = <<'SQL';
CREATE SCHEMA @;
CREATE TYPE @.mood AS ENUM ('calm', 'cross');
CREATE DOMAIN @.code AS text;
CREATE TABLE @.t (id int DEFAULT nextval('ids'), a int DEFAULT 1,
	m @.mood DEFAULT 'calm', c @.code DEFAULT 'c');
CREATE TABLE @.parent (id int DEFAULT nextval('ids')) PARTITION BY RANGE (id);
CREATE TABLE @.part PARTITION OF @.parent FOR VALUES FROM (0) TO (MAXVALUE);
CREATE TABLE @.loose (id int DEFAULT -nextval('ids'));
ALTER PUBLICATION p SET TABLE @.t, @.parent;
SQL
my @harmless = (
	'SELECT 1',
	'CREATE TEMP TABLE passing AS SELECT 1 AS a; ALTER TABLE passing ADD b int; DROP TABLE passing',
	'ANALYZE @.t, @.parent, steady',
	"CREATE TABLE @.fresh (id int PRIMARY KEY DEFAULT nextval('ids'), v text DEFAULT 'v')"
);
my @harmful = (
	'ALTER TABLE @.t ADD b int DEFAULT 2',
	'ALTER TABLE @.t DROP a',
	'ALTER TABLE @.t RENAME a TO b',
	'ALTER TABLE @.t ALTER a TYPE text',
	'ALTER TABLE @.t ALTER c TYPE text',
	'ALTER TABLE @.t RENAME TO u',
	'ALTER TABLE @.loose SET SCHEMA public; ALTER TABLE public.loose RENAME TO @',
	'DROP TABLE @.t',
	'ALTER TYPE @.mood RENAME TO temper',
	"ALTER TYPE @.mood RENAME VALUE 'calm' TO 'serene'",
	"ALTER TYPE @.mood ADD VALUE 'glad' BEFORE 'calm'",
	'ALTER DOMAIN @.code RENAME TO cipher',
	'ALTER SCHEMA @ RENAME TO @_renamed',
	'DROP SCHEMA @ CASCADE',
	'ALTER PUBLICATION p DROP TABLE @.t',
	'ALTER PUBLICATION p ADD TABLE @.loose',
	'ALTER TABLE @.parent DETACH PARTITION @.part',
	'ALTER TABLE @.parent ATTACH PARTITION @.loose FOR VALUES FROM (MINVALUE) TO (0)',
	'TRUNCATE @.t',
	'VACUUM FULL @.t',
	'VACUUM FULL pg_attribute',
	'VACUUM FULL pg_class',
	'VACUUM FULL pg_enum');
my $catalogs = 'pg_class, pg_attribute, pg_type, pg_enum, pg_namespace,
	pg_inherits, pg_publication, pg_publication_rel';

# What was committed, in order: the lines of test_decoding, and of pgoutput.
my @record;

sub insert
{
	my ($through, $table) = @_;

	return [
		split /\|/,
		$through->query(
			"INSERT INTO $table AS r DEFAULT VALUES
			 RETURNING describe(tableoid, to_jsonb(r))")
	];
}

sub write_rows
{
	my ($schema) = @_;

	push @record, insert($session, $_)
	  for shuffle split /\n/, $session->query(
		"SELECT oid::regclass FROM pg_class
		 WHERE relkind = 'r' AND relnamespace::regnamespace::text ~ '^$schema(_|\$)'
		 ORDER BY oid");
	return;
}

sub position
{
	return {
		lsn => $session->query('SELECT pg_current_wal_insert_lsn()'),
		index => scalar @record
	};
}

# The inserts that pgoutput sends, each as the table and its first column.
# Schemas are left out: any slot goes on using a renamed one's old name.
sub published_rows
{
	my (%names, @rows);

	for my $message (map { pack 'H*', $_ } split /\n/, shift)
	{
		my ($kind, $oid, $rest) = unpack 'a N a*', $message;

		$names{$oid} = (unpack 'Z* Z*', $rest)[1] if $kind eq 'R';
		push @rows, "$names{$oid} " . unpack 'x4 N/a', $rest if $kind eq 'I';
	}
	return join "\n", @rows;
}

my %reading = (
	test_decoding =>
	  "SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL)
		WHERE data LIKE 'table%'",
	pgoutput => "SELECT encode(data, 'hex')
		FROM pg_logical_slot_get_binary_changes('s', NULL, NULL,
			'proto_version', '1', 'publication_names', 'p')");
my @faults;
my %outcomes = (accepted => 0, refused => 0);

# Makes a slot and compares it with the record.  Returns the refusal, if any.
sub try_slot
{
	my ($position, $plugin, $after) = @_;
	my (undef, $refusal) = $session->attempt(
		"SELECT slotctl.create_slot('s', '$plugin', '$position->{lsn}')");

	$outcomes{ $refusal ? 'refused' : 'accepted' }++;
	push @faults, "$after: $refusal" if $refusal !~ /^$|ERROR:  55000/;
	return $refusal if $refusal;

	my ($got, $error) = $session->attempt(
		"VACUUM FREEZE $catalogs; $reading{$plugin};
		 SELECT FROM pg_drop_replication_slot('s')");
	my $published = $plugin eq 'pgoutput' ? 1 : 0;
	my $difference = $error
	  || stream_difference(
		$published ? published_rows($got) : $got,
		join "\n",
		map { $_->[$published] // () }
		  @record[ $position->{index} .. $#record ]);

	push @faults, "$plugin at $position->{lsn}, $after: $difference"
	  if $difference;
	return '';
}

# Writes rows before and after some statements.  Returns positions on the way.
my $rounds = 0;

sub round
{
	my ($statements, $vacuum) = @_;
	my $schema = 's' . ++$rounds;
	my (@positions, $row);

	$session->query($objects =~ s/@/$schema/gr . 'CHECKPOINT');

	# An open transaction would keep a catalog from being rewritten.
	if (rand() < 0.3 and not grep { /FULL pg_/ } @$statements)
	{
		$spanning->query('BEGIN');
		$row = insert($spanning, 'steady');
	}
	for my $sql (@$statements, undef)
	{
		push @positions, position();
		write_rows($schema);
		last unless defined $sql;
		$session->query($sql =~ s/@/$schema/gr);
		push @record, ["table $schema.t: TRUNCATE: (no-flags)"]
		  if $sql =~ /^TRUNCATE/;
		$session->query('CHECKPOINT') if rand() < 0.5;
	}
	if ($row)
	{
		$spanning->query('COMMIT');
		push @record, $row;
	}
	$session->query("$vacuum $catalogs; CHECKPOINT") if $vacuum;
	return @positions;
}

my @refusals;
for my $vacuum ('', 'VACUUM', 'VACUUM FREEZE')
{
	for my $position (round([ shuffle @harmless ], $vacuum))
	{
		push @refusals, try_slot($position, $_, 'harmless statements') || ()
		  for sort keys %reading;
	}
}
is_deeply(\@refusals, [],
	'writes, temporary tables, ANALYZE and new tables are always accepted');

my @earlier;
for my $ddl (shuffle @harmful)
{
	my @positions = round([ pick(@harmless), $ddl ],
		pick('VACUUM', 'VACUUM FREEZE', 'VACUUM FREEZE'));

	for my $position (@positions, @earlier ? pick(@earlier) : ())
	{
		for my $plugin (sort keys %reading)
		{
			my $refusal = try_slot($position, $plugin, $ddl) or next;
			my $hint = hinted($refusal);
			my (undef, $again) = $session->attempt(
				"SELECT FROM slotctl.create_slot('s', '$plugin', '$hint');
				 SELECT FROM pg_drop_replication_slot('s')");

			push @faults, "$ddl: the hint does not work: $refusal$again"
			  if $again;
		}
	}
	@earlier = @positions;
}

note explain \%outcomes;
cmp_ok($outcomes{$_}, '>', 20, "many positions are $_")
  for qw(accepted refused);
is(scalar @faults,
	0, 'every accepted position is exact, and every hint works')
  or diag join "\n", @faults;
is(slot_names($node), '', 'no refusal left a slot');

done_testing();
