# With no slot, a range that names its tables is proven for those alone, unless
# a name may also have stood for another table.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Control qw(same_stream);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', preload => 0, conf => 'wal_keep_size = 64MB');
my $session = session($node);
my $long =
  "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 200) i)";

# Runs statements on new tables.  Returns where they began, and what changes()
# gave for a table while a slot held the catalogs.
sub scene
{
	my ($table, $statements) = @_;

	$session->query(<<'SQL');
DROP SCHEMA IF EXISTS public, other CASCADE; CREATE SCHEMA public; CREATE SCHEMA other;
CREATE TABLE a (id int PRIMARY KEY, v text); ALTER TABLE a REPLICA IDENTITY FULL;
CREATE TABLE other.b (id int PRIMARY KEY, v text); CREATE TABLE c (id int);
CREATE MATERIALIZED VIEW m AS SELECT 1;
CREATE TABLE parted (id int) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE parent (id int); CREATE TABLE child () INHERITS (parent);
SQL
	my $start = $session->query(
		"SELECT lsn FROM pg_create_logical_replication_slot('control', 'test_decoding')"
	);
	$session->query($statements);
	my $query =
	  "SELECT * FROM slotctl.changes('$start', tables => '{$table}')";
	my $expected = $session->query($query);

	$session->query(
		"SELECT pg_drop_replication_slot('control');
		 VACUUM FREEZE pg_class, pg_attribute, pg_namespace, pg_index, pg_inherits, pg_type"
	);
	return ($query, $expected, $start);
}

my $mixed =
  "BEGIN; INSERT INTO other.b VALUES (1, $long); INSERT INTO a VALUES (1, $long);
	INSERT INTO other.b VALUES (1), (2) ON CONFLICT DO NOTHING;
	SAVEPOINT s; UPDATE other.b SET v = 'x'; ROLLBACK TO s;
	DELETE FROM other.b; UPDATE a SET id = 2; INSERT INTO parted VALUES (1); COMMIT;";

for my $migration (
	'ALTER TABLE other.b ADD w int',
	'ALTER TABLE other.b ALTER id TYPE bigint',
	'TRUNCATE other.b',
	'DROP SCHEMA other CASCADE',
	'REFRESH MATERIALIZED VIEW m',
	'DROP TABLE part',
	'CREATE PUBLICATION p FOR TABLE a')
{
	my ($query, $expected) = scene('a', "$mixed $migration; DELETE FROM a");
	my ($got, $messages) = attempt($node, $query);

	same_stream($got . $messages, $expected, "exact after $migration");
}

my ($query, $expected) = scene('parted',
	"$mixed TRUNCATE other.b; CREATE TABLE new PARTITION OF parted DEFAULT; INSERT INTO parted VALUES (2)"
);
is( sql($node,
		"SELECT string_agg(table_name, ' ') FROM ($query) c WHERE op = 'insert'"
	),
	'part new',
	'partitions belong to their table, new ones too');
warns_with(
	$node, $query, '55000',
	qr/DDL in the range/,
	'its DDL cannot be proven');

($query, $expected, my $start) =
  scene('a',
	"$mixed BEGIN; ALTER TABLE other.b ADD w int; DELETE FROM a; COMMIT");
warns_with($node, $query, '55000', qr/numbered/,
	'nor can the numbers in a transaction with DDL');
fails_with($node, "SELECT slotctl.flashback('$start')",
	'55000', qr/other\.b/, 'an undo of all tables is refused');
is( join('',
		attempt($node, "SELECT slotctl.flashback('$start', tables => '{a}')")
	),
	3,
	'an undo of the named one is not');

for my $case (split /\n/, <<'CASES')
a | INSERT INTO a VALUES (1); TRUNCATE a
a | INSERT INTO a VALUES (1); ALTER TABLE a RENAME TO old; ALTER TABLE c RENAME TO a
a | CREATE TABLE other.a (); INSERT INTO a VALUES (1); ALTER SCHEMA public RENAME TO t; ALTER SCHEMA other RENAME TO public; ALTER SCHEMA t RENAME TO other
parted | INSERT INTO parted VALUES (1); ALTER TABLE parted DETACH PARTITION part
parted | INSERT INTO parted VALUES (1); DROP TABLE part
parted | INSERT INTO parted VALUES (1); VACUUM FULL part
parent | INSERT INTO child VALUES (1); ALTER TABLE child NO INHERIT parent
parent | INSERT INTO child VALUES (1); DROP TABLE child; ANALYZE parent
CASES
{
	my ($table, $statements) = split / \| /, $case;

	fails_with(
		$node, (scene($table, $statements))[0],
		'55000',
		qr/No slot held/,
		"$table is refused after $statements");
}

done_testing();
