# Whatever DDL follows a write, a server with no slot gives what a control slot
# gave, or refuses.  Each trial reads the controls and drops them, vacuums the
# catalogs, and then asks for the same position.
#
# SLOTCTL_DDL_TRIALS sets the number of trials.  They go through the statements
# in a random order, so some hundreds take in each of them.
use strict;
use warnings FATAL => 'all';

use List::Util       qw(shuffle);
use SlotCtl::Control qw(stream_difference);
use SlotCtl::Ddl     qw(ddl_objects ddl_writes ddl_statements);
use SlotCtl::Test;
use SlotCtl::Wal qw(remove_snapshot_files);
use Test::More;

seed();
my $node = start_node(
	'main',
	preload => 0,
	conf => "wal_keep_size = 16MB\nlog_statement = none");
my $session = session($node);
my %writes = ddl_writes();
my @tables = sort keys %writes;
my $catalogs = $session->query(
	"SELECT string_agg(relname, ', ') FROM pg_class
	 WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r'");
my $schema;

sub attempt_in_schema { return $session->attempt(shift =~ s/@/$schema/gr) }
sub run               { return $session->query(shift =~ s/@/$schema/gr) }

my %read_slot = (
	test_decoding =>
	  "SELECT * FROM pg_logical_slot_peek_changes('test_decoding', END, NULL)",
	pgoutput =>
	  "SELECT * FROM pg_logical_slot_peek_binary_changes('pgoutput', END, NULL,
		'proto_version', '1', 'publication_names', '\@')");
my $drop_slots =
  'SELECT count(pg_drop_replication_slot(slot_name)) FROM pg_replication_slots';
my (@faults, %asked, %refused);

# Compares an outcome with the control's.  Returns true if it is a refusal.
sub judge
{
	my ($reader, $trial, $expected, $got, $messages) = @_;
	my $is_refusal = $messages =~ /ERROR:  55000: cannot decode exactly/;
	my $fault =
	  $messages =~ /ERROR/ ? $messages : stream_difference($got, $expected);

	$asked{$reader}++;
	$refused{$reader}++ if $is_refusal;
	push @faults, "$reader, $trial: $fault" if $fault and not $is_refusal;
	return $is_refusal;
}

# Leaves out the DDL rows and the numbers, which a warning says may differ.
sub without_ddl
{
	return join "\n", map { s/^((?:[^|]*\|){3})\d+/$1/r } grep { !/\|ddl\|/ }
	  split /\n/, shift;
}

# Writes to some tables, runs the DDL, and writes to all.  Returns the number of
# readers that were refused.
my $trials = 0;

sub trial
{
	my ($ddl, $named, @written) = @_;
	my $trial = "wrote to (@written), then $ddl";
	my $refusals = 0;

	$schema = 's' . ++$trials;
	run(ddl_objects());
	my $start = run(
		"SELECT lsn FROM pg_create_logical_replication_slot('test_decoding', 'test_decoding');
		 SELECT FROM pg_copy_logical_replication_slot('test_decoding', 'pgoutput', false, 'pgoutput')"
	) =~ s/\s+//r;
	run($writes{$_}) for @written;
	run($ddl);

	# Some of these fail after the DDL.
	attempt_in_schema($writes{$_}) for @tables;
	my $end = run('SELECT pg_current_wal_insert_lsn()');
	my $changes =
	  "SELECT * FROM slotctl.changes('$start', '$end', tables => '{$named}')";
	my %read = map { $_ => $read_slot{$_} =~ s/END/'$end'/r } keys %read_slot;
	my %expected = map { $_ => run($read{$_}) } keys %read;
	my ($rows, $failure) = attempt_in_schema($changes);

	run($drop_slots);
	remove_snapshot_files($node);
	run(pick('VACUUM', 'VACUUM FREEZE') . " $catalogs");

	for my $plugin (sort keys %read_slot)
	{
		my @outcome = $session->attempt(
			"SELECT FROM slotctl.create_slot('$plugin', '$plugin', '$start')"
		);

		@outcome = attempt_in_schema($read{$plugin})
		  if $outcome[1] !~ /ERROR/;
		$refusals += judge($plugin, $trial, $expected{$plugin}, @outcome);
		run($drop_slots);
	}
	if ($failure !~ /ERROR/)
	{
		my ($got, $messages) = attempt_in_schema($changes);

		($rows, $got) = map { without_ddl($_) } $rows, $got
		  if $messages =~ /WARNING:  55000/;
		$refusals +=
		  judge('changes', "$trial, for $named", $rows, $got, $messages);
	}

	attempt_in_schema(
		'DISCARD TEMP; DROP PUBLICATION IF EXISTS @, @_fresh;
		 DROP SCHEMA IF EXISTS @, @_other, @_renamed CASCADE;
		 SELECT pg_replication_origin_drop(roname) FROM pg_replication_origin;
		 DROP OWNED BY @_role');
	return $refusals;
}

for my $harmless (
	'CREATE TEMP TABLE t (a serial PRIMARY KEY, v text); ALTER TABLE t ADD b int; DROP TABLE t',
	'ANALYZE',
	'ALTER TABLE @.keyed ADD b int DEFAULT 1; CREATE INDEX ON @.keyed (b); TRUNCATE @.keyed; DROP TABLE @.naming',
	'CREATE TABLE @.fresh PARTITION OF @.middle DEFAULT',
	'CREATE EXTENSION citext SCHEMA @; DROP EXTENSION citext',
	'CREATE ROLE @_reader REPLICATION; GRANT CONNECT ON DATABASE postgres TO @_reader'
  )
{
	is( trial(
			$harmless, '@.plain', qw(@.plain @.typed @_other.root @.father)),
		0,
		"accepted: $harmless");
}

%asked = %refused = ();
my @statements;
for (1 .. $ENV{SLOTCTL_DDL_TRIALS} // 24)
{
	my @written = (shuffle @tables)[ 0 .. rand 3 ];

	@statements = shuffle ddl_statements() unless @statements;
	trial(shift @statements, $written[0], @written);
}

is(scalar @faults, 0, 'each outcome is that of the control, or a refusal')
  or diag join "\n", @faults;
for my $reader (sort keys %asked)
{
	my $refused = $refused{$reader} // 0;

	cmp_ok(
		$refused, '<',
		0.9 * $asked{$reader},
		"$reader: $refused of $asked{$reader} are refused");
}

done_testing();
