# PostgreSQL's own test scripts as a workload.  They write rows of every type,
# under all kinds of DDL, from up to twenty sessions at once.  Whether they pass
# is of no interest here.
#
# After each group of scripts, what an ordinary slot has read is compared with
# decode(), with changes(), and with slots made at some of its commits.
use strict;
use warnings FATAL => 'all';

use List::Util qw(shuffle);
use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

seed();
my $suites = $ENV{SLOTCTL_SUITES};
my $node = start_node(
	'main',
	initdb => [],
	extension => 0,
	conf => <<'CONF');
log_statement = none
max_connections = 50
shared_buffers = 128MB
max_wal_size = 1GB
autovacuum = on
slotctl.history_max_size = 4GB
slotctl.mark_interval = 1s
CONF
sql($node, 'CREATE DATABASE regression');
sql($node, 'CREATE EXTENSION pg_slotctl', db => 'regression');
wait_for_history($node, db => 'regression');

# The server on 18 crashes if test_decoding spills a transaction that aborts.
my $session = session($node, db => 'regression');
$session->query(<<'SQL');
SET logical_decoding_work_mem = '2GB';
SET work_mem = '64MB';
CREATE TEMP TABLE control (lsn pg_lsn, xid xid, data text, n bigint);
SQL

# changes() leaves out materialized views, which test_decoding calls tables.
my $views = join '|', map {
	slurp_file($_) =~ /MATERIALIZED VIEW (?:IF NOT EXISTS )?(?:\w+\.)?(\w+)/gi
} glob "$suites/*/sql/*.sql";
my %count;

# Returns the first row at which a stream differs from the control's after row $n.
sub stream_difference
{
	my ($stream, $n) = @_;

	return "SELECT c, s FROM (SELECT * FROM control WHERE n > $n) c
		FULL JOIN $stream WITH ORDINALITY s (lsn, xid, data, n) ON c.n = s.n + $n
		WHERE (c.lsn, c.xid, c.data) IS DISTINCT FROM (s.lsn, s.xid, s.data)
		ORDER BY coalesce(c.n, s.n + $n) LIMIT 1";
}

# The same for changes().  Each row must name the same transaction, LSN, table
# and operation.  A new row must have the same columns, and the same values in
# those of type integer or text.  The table regress_encoding is spared that: its
# text has zero bytes, put there by a C function, at which test_decoding stops.
sub changes_difference
{
	my ($start, $end) = @_;

	return <<"SQL";
WITH expected AS (
	SELECT row_number() OVER (ORDER BY n) AS n, lsn, xid, data FROM control
	WHERE data ~ '^table [^:]*: [IUD]' AND data !~* '^table [^.]*\\.($views):'
), got AS (
	SELECT row_number() OVER () AS n, * FROM slotctl.changes('$start'::pg_lsn, '$end'::pg_lsn)
	WHERE op IN ('insert', 'update', 'delete') AND table_name !~* '^($views)\$'
)
SELECT e, g FROM expected e FULL JOIN got g USING (n)
WHERE (e.lsn, e.xid) IS DISTINCT FROM (g.lsn, g.xid)
	OR NOT starts_with(data, format('table %I.%I: %s:', schema_name, table_name, upper(op)))
	OR op = 'insert' AND table_name <> 'regress_encoding' AND EXISTS (
		SELECT FROM jsonb_each_text(new_row), format(' %I[', key) AS tag
		WHERE CASE
			WHEN strpos(data, tag || 'integer]:') > 0
			THEN strpos(data || ' ', tag || 'integer]:' || coalesce(value, 'null') || ' ')
			WHEN strpos(data, tag || 'text]:') > 0
			THEN strpos(data, tag || 'text]:' || coalesce('''' || replace(value, '''', '''''') || '''', 'null'))
			ELSE strpos(data, tag) END = 0)
ORDER BY n LIMIT 1
SQL
}

sub agrees
{
	my ($name, $query) = @_;
	my ($difference, $messages) = $session->attempt($query);

	$difference .= $messages if $messages =~ /ERROR/;
	return is(substr($difference, 0, 2000), '', $name);
}

sub compare
{
	my ($name, $start, $end) = @_;

	agrees(
		"$name: decode",
		stream_difference(
			"slotctl.decode('$start'::pg_lsn, '$end'::pg_lsn)", 0));
	agrees("$name: changes", changes_difference($start, $end));

	my @commits = shuffle split /\n/,
	  $session->query(
		"SELECT lsn, n FROM control WHERE data LIKE 'COMMIT %'");
	for my $commit (splice @commits, 0, $ENV{SLOTCTL_SLOTS})
	{
		my ($lsn, $n) = split /\|/, $commit;

		agrees(
			"$name: a slot at $lsn",
			"DO \$\$ BEGIN PERFORM slotctl.create_slot('past', 'test_decoding', '$lsn'::pg_lsn); END \$\$;"
			  . stream_difference(
				"pg_logical_slot_peek_changes('past', '$end', NULL)", $n));
		$session->attempt("SELECT pg_drop_replication_slot('past')");
		$count{'past slots'}++;
	}
	$count{'lines of the control'} +=
	  $session->query('SELECT count(*) FROM control');
	$count{'row changes'} += $session->query(
		"SELECT count(*) FROM control WHERE data ~ '^table [^:]*: [IUD]'");
	return;
}

sub make_control
{
	return $session->query(
		"SELECT lsn FROM pg_create_logical_replication_slot('control', 'test_decoding')"
	);
}

my $start = make_control();

# Runs some scripts of a suite at once, and compares what they wrote.
sub step
{
	my ($suite, @scripts) = @_;
	my $name = "$suite $scripts[0]";
	my $schedule = "$suites/$suite/step";

	unlink $schedule;
	append_to_file($schedule, "test: @scripts\n");
	my ($report) = run_command(
		[
			$ENV{PG_REGRESS},
			qw(--use-existing --bindir= --dbname=regression),
			'--host=' . $node->host,
			'--port=' . $node->port,
			"--schedule=$schedule",
			map { "--$_=$suites/$suite" } qw(inputdir outputdir dlpath)
		]);
	note $report;
	ok(!(grep { !-s "$suites/$suite/results/$_.out" } @scripts),
		"$name: ran");
	$count{scripts} += @scripts;

	my $end = $session->query('SELECT slotctl.mark()');
	my (undef, $messages) = $session->attempt(
		"TRUNCATE control; INSERT INTO control
		 SELECT * FROM pg_logical_slot_get_changes('control', '$end', NULL) WITH ORDINALITY"
	);

	if ($messages =~ /ERROR/)
	{
		diag "$name: the ordinary slot itself fails: $messages";
		$count{'steps that the ordinary slot could not read'}++;
		$session->query("SELECT pg_drop_replication_slot('control')");
		$start = make_control();
		return;
	}
	$session->query(
		'VACUUM FREEZE pg_class, pg_attribute, pg_type, pg_index, pg_namespace; ANALYZE control'
	);
	compare($name, $start, $end);
	$start = $end;
	return;
}

step('regress', split)
  for slurp_file("$suites/regress/parallel_schedule") =~ /^test: (.*)/mg;
step('test_decoding', m{(\w+)\.sql$})
  for glob "$suites/test_decoding/sql/*.sql";

cmp_ok($count{'row changes'}, '>', 500_000, 'the scripts wrote their rows');
diag "$count{$_} $_" for sort keys %count;

done_testing();
