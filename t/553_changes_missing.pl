# A value that the WAL does not give is left out and named, and stops an undo.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

# With no page images, and the inserts gone from the WAL, old rows are lost.
my $node = start_node(
	'main',
	extension => 0,
	conf => 'full_page_writes = off');
my $session = session($node);

$session->query(
	"CREATE TABLE keyed (id int PRIMARY KEY, a text, body text);
	 CREATE TABLE keyless (a text, body text);
	 ALTER TABLE keyed ALTER body SET STORAGE EXTERNAL;
	 ALTER TABLE keyless ALTER body SET STORAGE EXTERNAL;
	 CREATE TABLE whole (id int PRIMARY KEY, a text) PARTITION BY LIST (id);
	 CREATE TABLE part PARTITION OF whole DEFAULT;
	 ALTER TABLE whole REPLICA IDENTITY FULL;
	 INSERT INTO keyed SELECT g, 'old', repeat('x', 9000) FROM generate_series(1, 20) g;
	 INSERT INTO keyless VALUES ('old', repeat('x', 9000)), ('old', repeat('y', 9000));
	 CREATE TABLE twins (LIKE keyless INCLUDING ALL);
	 INSERT INTO twins VALUES ('one', repeat('x', 9000)), ('two', repeat('y', 9000));
	 INSERT INTO whole VALUES (1, 'old');");
$session->query(
	'CREATE TABLE filler (); DROP TABLE filler; SELECT pg_switch_wal(); CHECKPOINT'
) for 1 .. 3;
$session->query('CREATE EXTENSION pg_slotctl');

my $start = mark($node);
$session->query(
	"UPDATE keyed SET a = 'new' WHERE id = 1;
	 DELETE FROM keyed WHERE id > 1;
	 UPDATE keyless SET a = 'new';
	 DELETE FROM whole;");

sub first_change
{
	my ($table, $op) = @_;

	return $session->query(
		"SELECT old_row, new_row, redo_sql, undo_sql, note
		 FROM slotctl.changes('$start', NULL, '{$table}') WHERE op = '$op' LIMIT 1"
	);
}

my ($old, $new, $redo, $undo, $note) = split /\|/,
  first_change('keyed', 'update');
is($old, '{"id": 1}', 'the old row has the key');
is( $new,
	'{"a": "new", "id": 1}',
	'the new row lacks the unchanged long value');
is( $redo,
	"UPDATE ONLY public.keyed SET a = 'new' WHERE id = 1;",
	'redo_sql needs neither');
is($undo, '', 'there is no undo_sql');
like(
	$note,
	qr/^no old value for a, body: .+; no new value for body: unchanged/,
	'the note names what is missing, and why');

like(
	first_change('keyless', 'update'),
	qr/^\{\}\|\{"a": "new"\}\|\|\|no old value for a, body/,
	'a row that cannot be found has no SQL at all');
like(
	first_change('whole', 'delete'),
	qr/^\{"id": 1\}.*no old value for a/,
	'the replica identity of a partitioned table is not that of its partition'
);

fails_with(
	$node,
	"SELECT slotctl.$_('$start')",
	'55000',
	qr/update on table public.keyed has no old value for a.*There are 13 more/s,
	"$_() refuses, naming the changes") for qw(undo flashback);

# Only the long value, which is not in the WAL, tells these rows apart.
$session->query("UPDATE twins SET a = 'one' WHERE a = 'one'");
$start = mark($node);
$session->query("UPDATE twins SET a = 'two' WHERE a = 'one'");
my $stop = now_lsn($node);
$session->query("UPDATE twins SET a = 'three' WHERE body LIKE 'x%'");
fails_with($node, "SELECT slotctl.flashback('$start', '$stop')",
	'55000', qr/conflict/,
	'a look-alike is not taken for a row that has changed');

$session->query("UPDATE twins SET a = 'same'");
$start = mark($node);
$session->query("UPDATE twins SET a = 'other' WHERE body LIKE 'x%'");
$redo = $session->query("SELECT redo_sql FROM slotctl.changes('$start')");
fails_with(
	$node, "UPDATE twins SET a = 'same'; $redo",
	'21000',
	qr/more than one row/,
	'nor does redo_sql choose between look-alikes');

done_testing();
