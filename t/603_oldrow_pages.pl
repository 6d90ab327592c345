# Old rows are right whatever happened to their pages.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Twins;
use Test::More;

# No worker may run unasked, or its snapshot could keep rows from VACUUM.
my $node = start_node('main',
	conf => "allow_in_place_tablespaces = on\nslotctl.mark_interval = 1h");
my $session = session($node);

prepare_twins($session);

sub fill
{
	my ($label, $count) = @_;

	return
	  "INSERT INTO t SELECT i, '$label ' || i FROM generate_series(1, $count) i";
}

# Makes twins named t, runs the steps on them, and compares the old rows from
# the step "START" on.
sub scenario
{
	my ($name, $rows, @steps) = @_;
	my $start;

	on_twins($session, 'DROP TABLE IF EXISTS t');
	create_twins($session, 'CREATE TABLE t (id int PRIMARY KEY, v text)');
	for my $step (@steps)
	{
		if    (ref $step) { $step->() }
		elsif ($step eq 'START')
		{
			$start = $session->query('SELECT slotctl.mark()');
		}
		elsif ($step eq 'CHECKPOINT') { $session->query($step) }
		else                          { on_twins($session, $step) }
	}
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return same_old_rows($session, $start, $name, rows => $rows);
}

# A step that tests that the scenario has come about.
sub holds
{
	my ($condition, $name) = @_;

	return sub { is($session->query("SELECT $condition"), 't', $name) };
}

my $touch = "UPDATE t SET v = v || '+'";

scenario(
	'images in the range',
	500, fill('old', 500),
	'CHECKPOINT', 'START', 'DELETE FROM t');
scenario(
	'images before the range',
	500, fill('old', 500),
	'CHECKPOINT', "$touch WHERE id % 50 = 0",
	'START', 'DELETE FROM t');
scenario(
	'inserts before the range',
	500, fill('old', 500),
	'START', 'DELETE FROM t');
scenario(
	'checkpoints in the range', 1500,
	fill('old', 500), 'START',
	$touch, 'CHECKPOINT',
	$touch, 'CHECKPOINT',
	'DELETE FROM t');
scenario(
	'HOT chains that are pruned',
	3001,
	fill('old', 1),
	'CHECKPOINT',
	'START',
	"DO \$\$ BEGIN FOR i IN 1..3000 LOOP UPDATE t SET v = i; COMMIT; END LOOP; END \$\$",
	holds("pg_relation_size('plain.t') < 3000 * 32", 'pruning made room'),
	'DELETE FROM t');
scenario(
	'line pointers used again',
	30,
	fill('first', 20),
	'CHECKPOINT',
	'START',
	'DELETE FROM t WHERE id <= 10',
	'VACUUM (INDEX_CLEANUP on) t',
	fill('second', 10),
	holds(
		"ctid = '(0,1)' FROM plain.t WHERE v = 'second 1'", 'one is reused'),
	'DELETE FROM t');
scenario(
	'pages truncated and made again',
	1000,
	fill('first', 500),
	'CHECKPOINT',
	'START',
	'DELETE FROM t',
	'VACUUM t',
	holds("pg_relation_size('plain.t') = 0", 'the pages are gone'),
	fill('second', 500),
	'DELETE FROM t');
scenario(
	'images taken by VACUUM FREEZE',
	500, fill('old', 500),
	'CHECKPOINT', 'VACUUM FREEZE t',
	'START', $touch);

my $copied = join '',
  map { "$_\t" . ($_ % 7 ? 'x' x ($_ % 9) : '\N') . "\n" } 11 .. 900;
scenario(
	'COPY onto old and new pages',
	900, fill('old', 10),
	'START',
	"COPY t FROM stdin;\n$copied\\.\nSELECT",
	'DELETE FROM t');
scenario('COPY FREEZE', 890,
	"BEGIN; TRUNCATE t; COPY t FROM stdin (FREEZE);\n$copied\\.\nCOMMIT",
	'START', 'DELETE FROM t');
scenario(
	'INSERT ON CONFLICT',
	300,
	fill('old', 100),
	'CHECKPOINT',
	'START',
	fill('new', 200) . ' ON CONFLICT (id) DO UPDATE SET v = excluded.v',
	'DELETE FROM t');
scenario(
	'aborted work',
	200,
	fill('old', 100),
	'CHECKPOINT',
	"BEGIN; $touch; ROLLBACK",
	'VACUUM t',
	'START',
	"BEGIN; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; $touch; COMMIT",
	'DELETE FROM t');
scenario(
	'a prepared transaction',
	100,
	fill('old', 100),
	'CHECKPOINT',
	sub {
		$session->query('BEGIN');
		on_twins($session, 'DELETE FROM t');
		$session->query("PREPARE TRANSACTION 'p'");
	},
	'CHECKPOINT',
	'START',
	sub { $session->query("COMMIT PREPARED 'p'") });

my $locker = session($node);
scenario(
	'rows that another transaction has locked',
	100,
	fill('old', 100),
	sub {
		$locker->query('BEGIN');
		on_twins($locker, 'SELECT FROM t FOR KEY SHARE');
	},
	'CHECKPOINT',
	'START',
	$touch,
	sub { $locker->query('COMMIT') });

# The index on gate() holds an insertion up after it has placed its tuple.
my $racer = session($node);
$session->query(<<'SQL');
CREATE FUNCTION gate(v text) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  IF v LIKE 'loser%' THEN PERFORM pg_advisory_xact_lock(1); END IF;
  RETURN 0;
END $$
SQL

sub lose_race
{
	my ($table) = @_;

	$session->query('SELECT pg_advisory_lock(1)');
	$racer->start("INSERT INTO $table VALUES (1, 'loser' || noise(1, 5000)) "
		  . "ON CONFLICT (id) DO UPDATE SET v = 'second'");
	wait_until_blocked($node, $racer);
	$session->query(
		"INSERT INTO $table VALUES (1, 'first'); SELECT pg_advisory_unlock(1)"
	);
	$racer->finish;
	return;
}
scenario(
	'a speculative insertion that is taken back',
	2,
	'ALTER TABLE t DROP CONSTRAINT t_pkey; CREATE INDEX ON t (gate(v));'
	  . 'ALTER TABLE t ADD PRIMARY KEY (id)',
	'START',
	sub { lose_race("$_.t") for qw(whole plain) },
	holds("ctid = '(0,3)' FROM plain.t", 'it left a dead tuple'),
	'DELETE FROM t');

scenario(
	'columns added and dropped since',
	300,
	fill('old', 100),
	"ALTER TABLE t ADD a int, ADD b text DEFAULT 'then', ADD c bigint DEFAULT 7",
	"ALTER TABLE t ALTER b SET DEFAULT 'now'",
	'CHECKPOINT',
	'START',
	'UPDATE t SET a = 1 WHERE id <= 50',
	'ALTER TABLE t DROP v, ADD d date',
	'UPDATE t SET c = 8',
	'ALTER TABLE t DROP a',
	'UPDATE t SET c = 9 WHERE id > 50',
	'DELETE FROM t');

$session->query("CREATE TABLESPACE elsewhere LOCATION ''");
for my $rewrite (
	'VACUUM FULL t',
	'CLUSTER t USING t_pkey',
	'ALTER TABLE t ALTER id TYPE bigint',
	'ALTER TABLE t SET TABLESPACE elsewhere',
	'ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED')
{
	scenario(
		"before and after $rewrite",
		600, fill('old', 400),
		'START', "$touch WHERE id % 2 = 0",
		$rewrite, 'DELETE FROM t');
}
scenario(
	'a rewrite in the middle of the transaction',
	200,
	fill('old', 100),
	'CHECKPOINT',
	'START',
	"BEGIN; $touch; ALTER TABLE t ALTER id TYPE bigint; DELETE FROM t; COMMIT"
);
scenario(
	'a user catalog table that was rewritten later',
	100,
	'ALTER TABLE t SET (user_catalog_table = on)',
	fill('old', 100),
	'START',
	$touch,
	'VACUUM FULL t');
scenario(
	'a table that was dropped later',
	100, fill('old', 100),
	'CHECKPOINT', 'START', $touch, 'DROP TABLE t');

done_testing();
