# What users can write to the WAL neither crashes a range nor makes it differ
# from a slot.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Control qw(same_stream);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main',
	conf => "logical_decoding_work_mem = 64kB\nslotctl.mark_interval = 1h");
my $session = session($node);

sub rows_since
{
	my ($start) = @_;

	return $session->query(
		"SELECT string_agg(concat_ws(' ', table_name, op, new_row->>'id'), ', ')
		 FROM slotctl.changes('$start')");
}

$session->query(
	'CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE load (v text)');

# On 18 the server reports a stream's abort if it empties such a transaction.
# Its DDL is queued even when its rows are not.
my $start = mark($node);
$session->query(<<'SQL');
BEGIN;
SAVEPOINT s; INSERT INTO load VALUES ('first'); RELEASE s;
DO $$ BEGIN FOR i IN 1 .. 100 LOOP EXECUTE format('CREATE TABLE t%s (a text)', i); END LOOP; END $$;
INSERT INTO load SELECT repeat('x', 1000) FROM generate_series(1, 500);
ROLLBACK;
INSERT INTO t VALUES (1);
SQL
is(rows_since($start), 't insert 1', 'changes passes a large rollback');
is(ids($session->query("SELECT data FROM slotctl.decode('$start')")),
	1, 'and so does decode');

# The same before the restart point, where only the snapshot is being built.
my @overlapping = map { session($node) } 1 .. 3;
$overlapping[0]->query('BEGIN; SELECT pg_current_xact_id()');
mark($node);
$overlapping[1]->query('BEGIN; SELECT pg_current_xact_id()');
$overlapping[0]->query('COMMIT');
$session->query(<<'SQL');
BEGIN;
SAVEPOINT s; CREATE TABLE first (); RELEASE s;
DO $$ BEGIN FOR i IN 1 .. 100 LOOP EXECUTE format('CREATE TABLE t%s (a text)', i); END LOOP; END $$;
ROLLBACK;
SQL
mark($node);
$overlapping[2]->query('BEGIN; INSERT INTO t VALUES (3)');
$overlapping[1]->query('COMMIT');
$start = mark($node);
$overlapping[2]->query('COMMIT');
is(ids($session->query("SELECT data FROM slotctl.decode('$start')")),
	3, 'also where the rollback lies before the range');

# The decoder queues messages of its own among the users'.
$start = mark($node);
$session->query(<<'SQL');
BEGIN;
SELECT pg_logical_emit_message(true, prefix, content)
FROM unnest(ARRAY['', 'pg_slotctl', repeat('0', 32)]) prefix,
	unnest(ARRAY['', '\xff', '\xffffffffffffffff', '\x0000000000000000ffffffff']::bytea[]) content;
INSERT INTO t VALUES (2);
COMMIT;
SQL
is( $session->query(
		"SELECT change_no, op FROM slotctl.changes('$start', tables => '{t}')"
	),
	'1|insert',
	'messages are not taken for those');

# A slot cannot read these changes once the table is gone.
$session->query(<<'SQL');
CREATE TABLE cat (id int PRIMARY KEY DEFAULT 0 CHECK (id >= 0), v text) WITH (user_catalog_table);
CREATE PUBLICATION p FOR TABLE cat;
SQL
$start = mark($node);
$session->query(<<'SQL');
INSERT INTO cat SELECT 1, string_agg(md5(g::text), '') FROM generate_series(1, 500) g;
INSERT INTO cat VALUES (2);
DELETE FROM t WHERE id = 1;
TRUNCATE cat;
SQL
my $end = mark($node);
my @reads = (
	"SELECT * FROM slotctl.changes('$start', '$end')",
	"SELECT * FROM slotctl.decode('$start', '$end')",
	"SELECT * FROM slotctl.decode_binary('$start', '$end', 'pgoutput',
		'proto_version', '1', 'publication_names', 'p')");
my @before = map { $session->query($_) } @reads;
$session->query('DROP TABLE cat; VACUUM FULL pg_attrdef, pg_constraint');
is( rows_since($start),
	'cat insert 1, cat insert 2, t delete, cat truncate, cat ddl',
	'changes reads a user catalog table that has been dropped');
ok( $session->query($reads[$_]) eq $before[$_],
	"read $_ gives what it gave before the drop") for 0 .. $#reads;
is($session->query("SELECT slotctl.flashback('$start', tables => '{t}')"),
	1, 'and other tables can be undone');

# Printing a value of such a table's row type opens the table too.
$session->query(<<'SQL');
CREATE TABLE cat (id int) WITH (user_catalog_table);
CREATE TYPE nested AS (cats cat[]);
CREATE TABLE holder (id int, v nested);
SQL
$start = mark($node);
$session->query(
	"INSERT INTO holder SELECT g, ROW(ARRAY[ROW(g)::cat])::nested FROM generate_series(1, 200) g;
	 ALTER TABLE holder ADD w int");
$end = mark($node);
@reads =
  map { "SELECT * FROM slotctl.$_('$start', '$end')" } qw(changes decode);
@before = map { $session->query($_) } @reads;
$session->query('DROP TABLE cat CASCADE');
same_stream(join('', $session->attempt($reads[$_])),
	$before[$_], "read $_ prints values of the dropped table's type")
  for 0 .. $#reads;

# pgoutput converts text for the client.  Our own columns must not be converted.
$session->query("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
my $latin = session($node, db => 'latin');
$latin->query(<<'SQL');
SET client_encoding = 'UTF8';
CREATE EXTENSION pg_slotctl;
CREATE TABLE t (v text);
CREATE PUBLICATION p FOR TABLE t;
SELECT slotctl.mark();
SQL
$start = $latin->query(
	"SELECT lsn FROM pg_create_logical_replication_slot('control', 'pgoutput')"
);
$latin->query("INSERT INTO t VALUES ('caf\xc3\xa9')");
my $options = "'proto_version', '1', 'publication_names', 'p'";
my $expected = $latin->query(
	"SELECT * FROM pg_logical_slot_peek_binary_changes('control', NULL, NULL, $options)"
);
like($expected, qr/636166c3a9/, "a slot writes in the client's encoding");
is( $latin->query(
		"SELECT * FROM slotctl.decode_binary('$start', NULL, 'pgoutput', $options)"
	),
	$expected,
	'and so does decode_binary');
is($latin->query("SELECT new_row->>'v' FROM slotctl.changes('$start')"),
	"caf\xc3\xa9", 'changes is converted once');
like(
	(   $latin->attempt(
			"SELECT slotctl.decode('$start', NULL, 'test_decoding', 'caf\xc3\xa9', '')"
		))[1],
	qr/"caf\xc3\xa9"/,
	"and so is a plugin's error");

done_testing();
