# A range's spill files obey temp_file_limit, and it spills no transaction that
# cannot be in its answer.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'logical_decoding_work_mem = 64kB');
my ($early, $late, $main) = map { session($node) } 1 .. 3;

# Values that are stored out of line have to pass through the reorder buffer.
$main->query(<<'SQL');
CREATE TABLE t (id int);
CREATE TABLE bulk (v text);
ALTER TABLE bulk ALTER v SET STORAGE EXTERNAL;
SQL
my $load =
  "INSERT INTO bulk SELECT repeat('x', 5000) FROM generate_series(1, 200)";
my $limit = "SET temp_file_limit = '100kB';";

$late->query("BEGIN; $load");
$early->query("BEGIN; $load");
mark($node);
$early->query('COMMIT');
my $start = now_lsn($node);
$main->query(<<"SQL");
BEGIN; $load; ROLLBACK;
BEGIN; SAVEPOINT a; $load; ROLLBACK TO a; COMMIT;
BEGIN; INSERT INTO t VALUES (1); SAVEPOINT a; SAVEPOINT b; $load; RELEASE b;
ROLLBACK TO a; SAVEPOINT c; INSERT INTO t VALUES (2); COMMIT;
BEGIN; SELECT pg_logical_emit_message(true, 'p', repeat('x', 1000000)); ROLLBACK;
BEGIN; $load; PREPARE TRANSACTION 'p'; ROLLBACK PREPARED 'p';
BEGIN; INSERT INTO t VALUES (3); PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';
SQL
my $end = now_lsn($node);
my $expected = $main->query(
	"SET logical_decoding_work_mem = '64MB'; SELECT * FROM slotctl.decode('$start', '$end')"
);
$late->query('COMMIT');

is(ids($expected), '1 2 3', 'three rows commit inside the range');
is( sql($node, "$limit SELECT * FROM slotctl.decode('$start', '$end')"),
	$expected,
	'decode spills nothing that commits before or after it, or is rolled back'
);
is( sql($node,
		"$limit SELECT count(*) FROM slotctl.changes('$start', '$end')"),
	3,
	'nor does changes');

fails_with(
	$node,
	"$limit SELECT count(*) FROM slotctl.changes('$end')",
	'53400',
	qr/temp_file_limit.*logical_decoding_work_mem/s,
	'a transaction of the range is held to temp_file_limit');
await('nothing is left', sub { leftovers($node) !~ /range/ });
is( sql($node,
		"SET temp_file_limit = '2MB'; SELECT count(*) FROM slotctl.changes('$end')"
	),
	200,
	'and is read if it fits');

my $xid = $main->query('INSERT INTO t VALUES (4) RETURNING xmin');
is( sql($node,
		"$limit SELECT count(*) FROM slotctl.changes('$end') WHERE xid = $xid"
	),
	1,
	'a transaction that a condition rules out is not spilled');

done_testing();
