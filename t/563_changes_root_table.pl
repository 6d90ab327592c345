# change_log.root_table is the top of a partition's tree at the time of the change.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $session = session($node);

$session->query(<<'SQL');
CREATE TABLE top (id int) PARTITION BY RANGE (id);
CREATE TABLE middle PARTITION OF top FOR VALUES FROM (0) TO (100) PARTITION BY RANGE (id);
CREATE TABLE leaf PARTITION OF middle FOR VALUES FROM (0) TO (100);
CREATE TABLE doomed PARTITION OF top FOR VALUES FROM (100) TO (200);
CREATE TABLE parent (id int);
CREATE TABLE child () INHERITS (parent);
SQL
my $start = mark($node);
$session->query(<<'SQL');
INSERT INTO top VALUES (1), (101);
INSERT INTO child VALUES (2);
TRUNCATE doomed;
DROP TABLE doomed;
ALTER TABLE top RENAME TO summit;
INSERT INTO leaf VALUES (3);
ALTER TABLE summit DETACH PARTITION middle;
INSERT INTO leaf VALUES (4);
SQL
my $log = "slotctl.change_log WHERE commit_lsn >= '$start'";

sub rows
{
	my ($condition) = @_;

	return $session->query(
		"SELECT string_agg(concat_ws(' ', root_table, table_name, op), ', ') FROM $log AND $condition"
	);
}

is( rows("op <> 'ddl'"),
	'top leaf insert, top doomed insert, child child insert, top doomed truncate, '
	  . 'summit leaf insert, middle leaf insert',
	'the root follows renames and detaching, but not inheritance');
is( rows("note = 'dropped'"),
	'top doomed ddl',
	'a dropped partition has the root that it had');
is( rows("root_table = '$_'"),
	rows("root_table || '' = '$_'"),
	"a condition that limits what is read gives the same rows for $_"
) for qw(top summit middle child);
like(
	$session->query(
		"EXPLAIN SELECT op FROM $log AND root_table IN ('top', 'child')"),
	qr/Root Tables: top, child/,
	'EXPLAIN shows it');

$start = now_lsn($node);
$session->query(<<'SQL');
BEGIN;
INSERT INTO parent SELECT generate_series(1, 5000);
INSERT INTO middle VALUES (5);
COMMIT;
SQL
like(
	$session->query(
		"EXPLAIN ANALYZE SELECT FROM slotctl.change_log WHERE commit_lsn >= '$start' AND root_table = 'middle'"
	),
	qr/^(?!.*Rows Removed).*rows=1\b/s,
	'other rows do not reach the scan');
is( $session->query(
		"SELECT change_no FROM slotctl.change_log WHERE commit_lsn >= '$start' AND root_table = 'middle'"
	),
	5001,
	'but still count');

warns_with(
	$node, "SELECT FROM $log AND root_table = 'leaf'",
	'42809',
	qr/is a partition/,
	"a partition's name gets a warning");
warns_with($node, "SELECT FROM $log AND table_name = 'middle'",
	'42809', qr/root_table/, 'and the warning for table_name points here');

done_testing();
