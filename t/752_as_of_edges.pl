# as_of() across DDL, beside its own and others' unfinished transactions, and
# for those who may not read the table.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');

sub as_of
{
	my ($table, $position) = @_;

	return
	  "SELECT string_agg(r::text, ' ' ORDER BY r::text) FROM slotctl.as_of(NULL::$table, $position) r";
}

# Makes the tables afresh, and returns the position after that as a literal.
sub begin_case
{
	sql($node, "
		SET client_min_messages = warning;
		DROP TABLE IF EXISTS t, p, p1, p2, p3, loose, child, old CASCADE;
		CREATE TABLE t (id int, v varchar(9));
		CREATE TABLE p (LIKE t) PARTITION BY LIST (id);
		CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
		CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
		CREATE TABLE loose AS SELECT 3 AS id, 'c'::varchar(9) AS v;
		INSERT INTO t VALUES (1, 'a'), (2, 'b');
		INSERT INTO p TABLE t");
	return "'" . now_lsn($node) . "'";
}

my $both = '(1,a) (2,b)';
my $change = "UPDATE t SET v = 'x' WHERE id = 1";

for (
	[ t => "$change; ALTER TABLE t ADD n int DEFAULT 7", '(1,a,7) (2,b,7)' ],
	[
		t =>
		  "ALTER TABLE t ADD n int DEFAULT 7; UPDATE t SET n = 8 WHERE id = 1",
		'(1,a,7) (2,b,7)'
	],
	[
		t => "$change; ALTER TABLE t DROP v; ALTER TABLE t ADD v int",
		'(1,) (2,)'
	],
	[
		t =>
		  "$change; ALTER TABLE t ALTER v TYPE text; CREATE INDEX ON t (v)",
		$both
	],
	[
		old =>
		  "$change; ALTER TABLE t RENAME TO old; CREATE TABLE t AS SELECT 9; DROP TABLE t",
		$both
	],
	[
		t =>
		  "CREATE TABLE child (more int) INHERITS (t); INSERT INTO child VALUES (5)",
		$both
	],
	[
		p =>
		  'CREATE TABLE p3 PARTITION OF p DEFAULT; UPDATE p SET id = id + 1; TRUNCATE p3; DROP TABLE p3',
		$both
	],
	[ p1 => 'ALTER TABLE p DETACH PARTITION p1; DELETE FROM p1', '(1,a)' ],
	major() < 18
	? ()
	: [
		t =>
		  "$change; ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) VIRTUAL",
		'(1,a,2) (2,b,4)'
	])
{
	my ($table, $sql, $rows) = @$_;
	my $position = begin_case();

	sql($node, $sql);
	is(sql($node, as_of($table, $position)), $rows, "across: $sql");
}

for (
	[ t => 'TRUNCATE t', 't was truncated' ],
	[ t => 'VACUUM FULL t', 't was rewritten' ],
	[ t => 'DROP TABLE t; CREATE TABLE t ()', 't was created' ],
	[ t => 'ALTER TABLE loose INHERIT t', 'loose was attached or detached' ],
	[ p => 'TRUNCATE p2', 'p2 was truncated' ],
	[ p => 'DROP TABLE p2', 'p2 was dropped' ],
	[
		p => 'ALTER TABLE p DETACH PARTITION p2',
		'p2 was attached or detached'
	],
	[
		p => 'ALTER TABLE p ATTACH PARTITION loose DEFAULT',
		'loose was attached or detached'
	])
{
	my ($table, $sql, $cause) = @$_;
	my $position = begin_case();

	sql($node, $sql);
	my $messages = fails_with($node, as_of($table, $position),
		'55000', qr/$cause/, "refused across: $sql");
	is( sql($node, as_of($table, "'" . hinted($messages) . "'")),
		sql($node,
			"SELECT string_agg(r::text, ' ' ORDER BY r::text) FROM $table r"),
		'and the hinted position works') unless $sql =~ /;/;
}

# These transactions are too large for the reorder buffer, and share records.
sql($node, 'CREATE TABLE large AS SELECT generate_series(1, 40000) AS id');
my $before_large = now_lsn($node);
sql($node,
		"COPY large FROM STDIN;\n"
	  . "0\n" x 40000 . "\\.\n"
	  . 'UPDATE large SET id = -id WHERE id % 3 <> 1; DELETE FROM large WHERE id % 2 = 0'
);
is( sql($node, "
		SET work_mem = '64kB'; SET logical_decoding_work_mem = '64kB';
		SELECT count(*), count(DISTINCT id), min(id), max(id) FROM slotctl.as_of(NULL::large, '$before_large')"
	),
	'40000|40000|1|40000',
	'across large transactions, in little memory');

my $time = (begin_case(), sql($node, 'SELECT clock_timestamp()'))[1];
my $position = "'" . now_lsn($node) . "'";
sql($node, $change);
is(sql($node, as_of('t', $_)), $both, "a position given as $_")
  for "'$time'", "timestamptz '$time'", "pg_lsn $position";
is( sql($node,
		"SELECT count(*) FROM (SELECT slotctl.as_of(NULL::t, $position)) s"),
	2,
	'in a select list');

is( sql($node,
		'BEGIN; DELETE FROM t; INSERT INTO t VALUES (9); '
		  . as_of('t', $position)),
	$both,
	"the caller's own changes are left out");
fails_with(
	$node, "BEGIN; $_->[1]; " . as_of($_->[0], $position),
	'55000',
	qr/in this transaction/,
	"refused after its own $_->[1]"
) for [ t => 'TRUNCATE t' ], [ p => 'DROP TABLE p2' ];

my $reader = session($node);
$reader->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql($node, "INSERT INTO t VALUES (3, 'c')");
is( $reader->query(as_of('t', "'" . now_lsn($node) . "'")),
	'(1,x) (2,b) (3,c)',
	"a position after the caller's snapshot");
$reader->query('COMMIT');

# A commit that waits for a standby is in the WAL, but not visible yet.
set_config(
	$node,
	synchronous_commit => 'local',
	synchronous_standby_names => 'absent');
wait_until($node,
	"SELECT true FROM pg_stat_activity WHERE backend_type = 'checkpointer' AND wait_event = 'CheckpointerMain'"
);
sql($node, 'CHECKPOINT');
my $writer = session($node);
my $writer_pid = $writer->pid;
$writer->start('SET synchronous_commit = on; DELETE FROM t WHERE id = 3');
wait_until($node,
	"SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = $writer_pid"
);
$reader->pid;
$reader->start(as_of('t', "'" . now_lsn($node) . "'"));
wait_until_blocked($node, $reader);
sql($node, "SELECT pg_cancel_backend($writer_pid)");
$writer->finish;
is(($reader->finish)[0],
	'(1,x) (2,b)', 'a commit that is not visible yet is waited for');

sql($node, '
	CREATE VIEW a_view AS TABLE t; CREATE UNLOGGED TABLE unlogged (); CREATE TYPE pair AS (a int);
	CREATE ROLE replicator LOGIN REPLICATION; CREATE ROLE selector LOGIN;
	GRANT SELECT ON t TO selector; GRANT SELECT (id) ON t TO replicator');
fails_with(
	$node, as_of($_, $position),
	'42809',
	qr/not .* table/,
	"$_ is refused") for qw(a_view unlogged pair int t[] pg_class);
fails_with($node, as_of('t', 'NULL'),
	'22004', qr/at_position/, 'so is a null position');
fails_with($node, as_of('t', "'FF/0'"),
	'22023', qr/future/, 'and a future one');

fails_with(
	$node, as_of('t', $position),
	'42501',
	qr/permission denied/,
	"$_ lacks a right",
	user => $_) for qw(replicator selector);
sql($node, 'GRANT SELECT (v) ON t TO replicator');
is(sql($node, as_of('t', $position), user => 'replicator'),
	$both, 'both rights are enough');
sql($node, 'ALTER TABLE t ENABLE ROW LEVEL SECURITY');
fails_with(
	$node, as_of('t', $position),
	'42501',
	qr/row-level security/,
	'policies are not bypassed',
	user => 'replicator');

SKIP:
{
	skip 'a standby decodes from 16 on', 1 if major() < 16;
	my $standby =
	  start_standby('standby', $node, conf => 'hot_standby_feedback = on');

	wait_for_history($standby);
	$position = begin_case();
	sql($node, $change);
	$node->wait_for_catchup($standby);
	is(sql($standby, as_of('t', $position)), $both, 'on a standby');
	$standby->stop;
}

# The rows are older than any WAL that is left.
my $bare = start_node('bare', preload => 0, conf => 'full_page_writes = off');
sql($bare, "CREATE TABLE t AS SELECT 1 AS id, 'a' AS v");
sql($bare,
	'SELECT pg_current_xact_id(); SELECT pg_switch_wal(); CHECKPOINT;' x 3);
$position = "'" . now_lsn($bare) . "'";
sql($bare, $change);
fails_with(
	$bare, as_of('t', $position),
	'55000',
	qr/column "id".*full_page_writes/,
	'a missing value is refused');

# Without history, VACUUM can take the catalog rows that tell what DDL did.
sql($bare, "
	CREATE TABLE p (id int) PARTITION BY LIST (id);
	CREATE TABLE p1 PARTITION OF p DEFAULT;
	INSERT INTO p VALUES (1); CHECKPOINT");
$position = "'" . now_lsn($bare) . "'";
sql($bare, 'INSERT INTO p VALUES (2); CREATE TABLE other ()');
is(sql($bare, as_of('p', $position)), '(1)', 'it works without history');
sql($bare, 'CHECKPOINT');
$position = "'" . now_lsn($bare) . "'";
sql($bare, 'VACUUM FULL p1; SELECT pg_current_xact_id(); VACUUM pg_class');
fails_with(
	$bare, as_of('p', $position),
	'55000',
	qr/DDL committed at/,
	'but not across DDL');

done_testing();
