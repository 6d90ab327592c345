# Each main path once, with few worker processes, which are slow to start under
# valgrind.  Run by "make valgrind".
use strict;
use warnings FATAL => 'all';

use SlotCtl::Archive qw(archive_node push_to_archive);
use SlotCtl::Stream  qw(receive is_archive_backed);
use SlotCtl::Test;
use Test::More;

my $primary = archive_node('primary',
	conf => "slotctl.mark_interval = 1h\nslotctl.mark_distance = 256kB");
my ($main, $other) = map { session($primary) } 1 .. 2;

$main->query(<<'SQL');
CREATE TYPE pair AS (a int, b text);
CREATE TABLE t (id int PRIMARY KEY, v text, p pair, a numeric[], j jsonb);
ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
CREATE TABLE altered (id int);
CREATE TABLE parted (id int PRIMARY KEY, n int, m int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (100);
CREATE TABLE high PARTITION OF parted DEFAULT;
INSERT INTO parted SELECT i, 0, 0 FROM generate_series(1, 5) i;
INSERT INTO t SELECT i, repeat('v', 1500 * i), (i, 'b')::pair, '{1.5,NULL}', '{"k": [1]}'
FROM generate_series(1, 4) i;
CHECKPOINT;
SQL
my $content = 'SELECT md5(string_agg(t::text, $$,$$ ORDER BY id)) FROM t';
my $original = $main->query($content);

# The open transaction makes the plan walk marks and build a snapshot.
$other->query('BEGIN; INSERT INTO altered VALUES (1)');
$main->query('SELECT slotctl.mark()');
$main->query('BEGIN; INSERT INTO altered VALUES (2)');
$other->query('COMMIT');
my ($start, $time) = split /\|/,
  $other->query('SELECT slotctl.mark(), clock_timestamp()');
$main->query(<<'SQL');
COMMIT;
ALTER TABLE altered ADD n int;
INSERT INTO altered SELECT i, i FROM generate_series(1, 1000) i;
UPDATE t SET a = '{2}' WHERE id = 1;
BEGIN; SAVEPOINT s; DELETE FROM t WHERE id > 2; PREPARE TRANSACTION 'p';
COMMIT PREPARED 'p';
INSERT INTO t (id) VALUES (5);
SQL

my $rows = "SELECT count(*) FILTER (WHERE data LIKE 'table%') FROM";
my $peek = "$rows pg_logical_slot_peek_changes('s', NULL, NULL)";
my %calls = (
	decode => "$rows slotctl.decode('$time')",
	changes =>
	  "SELECT count(c) FROM slotctl.changes('$start') c WHERE redo_sql <> ''",
	change_log => "SELECT count(undo_sql) FROM slotctl.change_log
		WHERE commit_time >= '$time' AND table_name IN ('t', 'altered')");

is($main->query($calls{$_}), 1005, $_) for sort keys %calls;
is( $main->query(
		"SELECT FROM slotctl.create_slot('s', 'test_decoding', '$start'); $peek"
	),
	1005,
	'create_slot');
is( $main->query(
		"SELECT FROM slotctl.get_changes('s', NULL, NULL);
		 $rows slotctl.peek_changes('s', NULL, NULL, 'restart-lsn', '$start')"),
	1005,
	'get_changes and peek_changes');
is($main->query("SELECT FROM slotctl.seek_slot('s', '$time'); $peek"),
	1005, 'seek_slot');
is( $main->query(
		"SELECT slotctl.time_at(slotctl.lsn_at('$time')) > '$time', slotctl.lsn_at('$time') > '$start',
			slotctl.consistent_point('$start') IS NOT NULL
		 FROM slotctl.mark()"),
	't|t|t',
	'times');
like($main->query("SELECT slotctl.undo('$start', tables => '{t}')"),
	qr/INSERT INTO/, 'undo');
like($main->query("SELECT slotctl.redo('$start', tables => '{t}')"),
	qr/DELETE FROM/, 'redo');
is( $main->query(
		$content =~ s/FROM t/FROM slotctl.as_of(NULL::t, '$time') t/r),
	$original,
	'as_of');
is($main->query("SELECT slotctl.flashback('$start', tables => '{t}')"),
	4, 'flashback');
is($main->query($content), $original, 'it restores the rows');
like(($main->attempt("SELECT slotctl.decode('0/1')"))[1],
	qr/55000/, 'a refusal');

# An undo with choices, of rows that have been moved or changed since.
my $before = mark($primary);
my $xid = $main->query(
	'BEGIN; UPDATE parted SET n = 1, m = 1; UPDATE parted SET id = 500 WHERE id = 5;
	 SELECT pg_current_xact_id(); COMMIT; UPDATE parted SET n = 2 WHERE id < 3');
my $choices = "'$before', xids => '{$xid}', ignore_columns => '{parted.m}',
	matching => '{\"m\": 1}'";
is($main->query("SELECT count(*) FROM slotctl.conflicts($choices)"),
	2, 'conflicts');
is( $main->query(
		"SELECT count(*) > 0 FROM slotctl.undo($choices, on_conflict => 'skip');
		 SELECT FROM slotctl.flashback($choices, on_conflict => 'overwrite');
		 SELECT sum(id), sum(n) FROM parted"),
	"t\n15|0",
	'an undo with choices');

# The cursor's workers leave, and come back.
$main->query(
	"BEGIN; SET LOCAL slotctl.decoder_idle_timeout = 100;
	 DECLARE c CURSOR FOR SELECT repeat(redo_sql, 2) FROM slotctl.change_log
	 WHERE commit_lsn >= '$start' AND root_table = 'altered' AND op = 'insert'; MOVE 1 IN c"
);
$other->query('TABLE slotctl.progress');
wait_until($primary,
	"SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type ~ 'decoder'"
);
is(scalar(split /\n/, $main->query('FETCH ALL IN c; COMMIT')),
	1000, 'an idle cursor');

sub inserts { return scalar(() = shift =~ /public.altered: INSERT/g) }

$main->query("SELECT FROM pg_logical_slot_get_changes('s', NULL, NULL)");
is( inserts(
		scalar receive($primary, 's', start => $start, earlier => 'rewind')),
	1001,
	'an earlier start');

# A dropped slot, and WAL that is only in the archive.
$main->query(
	"SELECT slotctl.seek_slot('s', '$start'); SELECT pg_drop_replication_slot('s')"
);
set_config($primary, 'slotctl.history_max_size' => "'1MB'");
push_to_archive($primary);
is( $main->query(
		"SELECT count(*) FROM slotctl.changes('$time', tables => '{altered}') WHERE op = 'insert'"
	),
	1001,
	'a range from the archive');
$main->query("SELECT slotctl.restore_slot('s')");
ok(is_archive_backed($primary, 's'), 'restore_slot');
is( inserts(
		$main->query(
			"SELECT data FROM pg_logical_slot_peek_changes('s', NULL, NULL)")
	),
	1001,
	'SQL reads a slot from the archive');
is( inserts(
		scalar receive($primary, 's', options => { 'restart-time' => $time })
	),
	1001,
	'and so does a stream');
like(
	$main->query(
		'TABLE slotctl.history; TABLE slotctl.slots; TABLE slotctl.timelines; TABLE slotctl.slot_events'
	),
	qr/restored/,
	'the views');

# Enough dead catalog rows that history lets go of them.
set_config(
	$primary,
	'slotctl.history_max_size' => 'DEFAULT',
	'slotctl.history_max_catalog_size' => "'1MB'");
my $keeper = "FROM pg_replication_slots WHERE plugin = 'pg_slotctl'";
my $held = $main->query("SELECT catalog_xmin $keeper");
await(
	'the keeper has let go',
	sub {
		$main->query(
			'CREATE TEMP TABLE churned (a int, b text); DROP TABLE churned;'
			  x 50
			  . "SELECT FROM slotctl.mark(); SELECT catalog_xmin $keeper") ne
		  $held;
	});

my $standby = start_standby('standby', $primary);
$main->query(
	"SELECT FROM slotctl.get_changes('s', NULL, NULL); SELECT slotctl.mark();
	 INSERT INTO t (id) VALUES (6);
	 SELECT FROM slotctl.get_changes('s', NULL, NULL); SELECT slotctl.mark();
	 INSERT INTO t (id) VALUES (7); SELECT slotctl.mark()");
my $state =
  $main->query('SELECT slotctl.export_slots()') =~ s/"s"/"imported"/r;
$primary->wait_for_catchup($standby);
wait_until($standby, 'SELECT failover_ready FROM slotctl.slots');
$primary->stop;
$standby->promote;
like(peek($standby, 's'), qr/id\[integer\]:7/, 'a carried slot');
is(sql($standby, "SELECT action FROM slotctl.import_slots('$state')"),
	'created', 'import_slots');

# Without history, the proof comes from the WAL.
sql($standby,
	'SELECT pg_drop_replication_slot(slot_name) FROM slotctl.slots;
	 SELECT slotctl.disable_history(); CHECKPOINT');
$start = now_lsn($standby);
is( sql($standby,
		"INSERT INTO t (id) VALUES (8); CREATE TABLE later ();
		 $rows slotctl.decode('$start')"),
	1,
	'a range without history');
$standby->stop;

done_testing();
