# While looking for one transaction's old rows, a decoder considers other tables
# as that transaction saw them.  A later rewrite of one must not confuse it.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'slotctl.max_parallel_decoders = 1');
my @tables = map { "t$_" } 1 .. 8;
my $long = session($node);

sub delete_everywhere
{
	my ($id) = @_;

	return $long->query(join '',
		map { "DELETE FROM $_ WHERE id = $id;" } @tables);
}

sql($node, join '',
	map { "CREATE TABLE $_ AS SELECT generate_series(1, 2) id;" } 'first',
	@tables);
sql($node, 'CREATE TABLE rewritten (id int, v text); CHECKPOINT');
my $start = mark($node);

sql($node, 'DELETE FROM first');
$long->query('BEGIN');
delete_everywhere(1);

# Enough WAL that the tables cannot each read it again, and are taken together.
sql($node, "SELECT pg_logical_emit_message(false, 'p', repeat('x', 500000))");
sql($node, 'ALTER TABLE rewritten ALTER id TYPE bigint');
sql($node, "INSERT INTO rewritten VALUES (1, 'a')");
delete_everywhere(2);
$long->query('COMMIT');
sql($node, 'DELETE FROM rewritten');

is( sql($node,
		"SELECT old_row, count(*) FROM slotctl.changes('$start')
		 WHERE old_row IS NOT NULL GROUP BY 1 ORDER BY 1"),
	qq({"id": 1}|9\n{"id": 2}|9\n{"v": "a", "id": 1}|1),
	'all old rows are found');

done_testing();
