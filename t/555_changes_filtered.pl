# Records of unwanted changes are dropped early; the rows that remain are as
# they would be without that, change_no included.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node('main', conf => 'slotctl.mark_distance = 64kB');
my ($session, $other) = (session($node), session($node));

$session->query(
	'CREATE SCHEMA s;
	 CREATE TABLE wanted (id int PRIMARY KEY, body text);
	 CREATE TABLE noise (LIKE wanted INCLUDING ALL);
	 CREATE TABLE s.later (LIKE wanted);
	 CREATE TABLE renamed (LIKE wanted);
	 CREATE TABLE middle (LIKE wanted);
	 CREATE TABLE grandchild () INHERITS (middle);
	 ALTER TABLE noise ALTER body SET STORAGE EXTERNAL;
	 CREATE SEQUENCE ids;');
my $start = mark($node);

sub rows
{
	my ($table, $count, $length) = @_;

	return
	  "INSERT INTO $table SELECT nextval('ids'), repeat('x', @{[ $length // 1 ]})
		FROM generate_series(1, $count);";
}

my $copied = 1_000_000;
my @steps = (
	sub { rows('wanted', 1) },
	sub { rows('noise', 1 + int rand 40) },
	sub { rows('noise', 2, 5000) },
	sub { 'DELETE FROM wanted WHERE id = (SELECT min(id) FROM wanted);' },
	sub { 'DELETE FROM noise WHERE id IN (SELECT id FROM noise LIMIT 9);' },
	sub {
		"UPDATE noise SET body = repeat('y', id % 2 * 5000) WHERE id > currval('ids') - 3;";
	},
	sub {
		"INSERT INTO noise VALUES (@{[ -int rand 9 ]}) ON CONFLICT (id) DO UPDATE SET body = '';";
	},
	sub {
		"COPY noise FROM stdin;\n" . join(
			'',
			map {
				++$copied . "\t" . 'z' x (rand() < 0.1 ? 5000 : 900) . "\n"
			} 1 .. 20) . "\\.\n";
	},
	sub { 'SAVEPOINT a;' },
	sub { 'RELEASE a; SAVEPOINT a;' },
	sub { 'ROLLBACK TO a;' },
	sub { "SELECT pg_logical_emit_message(true, '', '12345678');" },
	sub { 'COMMIT; BEGIN;' . rows('noise', 3) . 'SAVEPOINT a;' });

$session->query(rows('noise', 1)
	  . 'BEGIN; SAVEPOINT a;'
	  . join("\n", map { $steps[ rand @steps ]->() } 1 .. 300)
	  . 'COMMIT');

# Tables that become wanted: within a transaction, and under an open one.
$session->query('BEGIN;'
	  . rows('renamed', 50)
	  . 'ALTER TABLE renamed RENAME TO fresh;'
	  . rows('fresh', 50)
	  . 'COMMIT');
$other->query('BEGIN;' . rows('s.later', 50));
$session->query('ALTER SCHEMA s RENAME TO moved');
$other->query('COMMIT;' . rows('moved.later', 50));
my $stop = now_lsn($node);
$session->query(rows('grandchild', 50)
	  . 'ALTER TABLE middle INHERIT wanted;'
	  . rows('grandchild', 40));

my $columns =
  "xid, change_no, lsn, schema_name, table_name, op, md5(redo_sql)";
$session->query(
	"CREATE TEMP TABLE expected AS
	 SELECT *, row_number() OVER () FROM slotctl.changes('$start', '$stop')");
my $xid = $session->query(
	'SELECT xid FROM expected GROUP BY xid ORDER BY count(*) DESC LIMIT 1');

for my $decoders (1, 2)
{
	$session->query("SET slotctl.max_parallel_decoders = $decoders");
	for my $condition (
		"table_name = 'wanted'",
		"table_name = 'fresh'",
		"schema_name = 'moved'",
		"op = 'delete'",
		"xid = $xid")
	{
		my $expected = $session->query(
			"SELECT $columns FROM expected WHERE $condition ORDER BY row_number"
		);

		is( $session->query(
				"SELECT $columns FROM slotctl.changes('$start', '$stop') WHERE $condition"
			),
			$expected || 'some rows',
			"$decoders decoders: $condition");
	}
	is( $session->query(
			"SELECT count(*) FROM slotctl.changes('$stop', NULL, '{wanted}')
			 WHERE table_name = 'grandchild'"),
		40,
		'a table is chosen from when its ancestor is');
}

done_testing();
