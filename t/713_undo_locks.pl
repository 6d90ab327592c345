# An undo waits for writers without deadlocking with them, and obeys lock_timeout.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my ($undoer, $writer, $reader) = map { session($node) } 1 .. 3;

$undoer->query(
	'CREATE TABLE a (id int PRIMARY KEY, v int, n int);
	 CREATE TABLE b (LIKE a INCLUDING ALL);
	 CREATE TABLE child (id int PRIMARY KEY, a int REFERENCES a);
	 INSERT INTO a VALUES (1, 0, 0), (2, 0, 0); INSERT INTO b TABLE a;
	 INSERT INTO child VALUES (1, 1); CHECKPOINT');

for my $way (qw(flashback script))
{
	# The SQL that undoes a statement, which it runs first.
	my $undo_of = sub {
		my $start = mark($node);

		$undoer->query($_[0]);
		my $range = "'$start', '" . now_lsn($node) . "'";

		return $way eq 'script'
		  ? $undoer->query("SELECT slotctl.undo($range)")
		  : "SELECT slotctl.flashback($range);";
	};

	# The writer takes its first lock before the undo, and its second after.
	for my $order ([qw(a 1 a 2)], [qw(a 2 a 1)], [qw(a 1 b 1)], [qw(b 1 a 1)])
	{
		my ($first, $first_id, $second, $second_id) = @$order;
		my $undo = $undo_of->('UPDATE a SET v = 1; UPDATE b SET v = 1');

		$writer->query(
			"BEGIN; UPDATE $first SET n = n + 1 WHERE id = $first_id");
		$undoer->start($undo);
		wait_until_blocked($node, $undoer);
		my (undef, $said) = $writer->attempt(
			"UPDATE $second SET n = n + 1 WHERE id = $second_id; COMMIT");

		is($said . ($undoer->finish)[1], '',
			"$way: no deadlock with @$order");
		is( $reader->query(
				'SELECT sum(v) FROM (TABLE a UNION ALL TABLE b) t'),
			0,
			'and all is undone');
	}

	my $undo = $undo_of->('DELETE FROM child WHERE id = 1');
	$writer->query('BEGIN; SELECT FROM a WHERE id = 1 FOR UPDATE');
	is(($undoer->attempt($undo))[1],
		'', "$way: a locked parent is not waited for");
	$writer->query('COMMIT');

	$undo = $undo_of->('UPDATE b SET v = 1');
	$writer->query('BEGIN; UPDATE b SET n = 0 WHERE id = 1');
	like(
		(   $undoer->attempt(
				"SET lock_timeout = '50ms'; $undo RESET lock_timeout"))[1],
		qr/55P03.*lock timeout/,
		"$way: lock_timeout ends the wait");

	# Without a timeout, writers that queue behind the undo are let through.
	$undoer->start(
		"SET deadlock_timeout = '50ms'; $undo RESET deadlock_timeout");
	wait_until_blocked($node, $undoer);
	is($reader->query('UPDATE b SET n = 0 WHERE id = 2 RETURNING id'),
		2, "$way: a long transaction does not make it stop all writers");
	$writer->query('COMMIT');
	is(($undoer->finish)[1], '', 'and it goes on when that has ended');
}

my $start = mark($node);
$undoer->query(
	"UPDATE b SET v = 1; BEGIN; SELECT slotctl.flashback('$start')");
is($reader->query('SELECT sum(v) FROM b'), 2, 'readers are not blocked');
$undoer->query('ROLLBACK');

$undoer->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my $stop = now_lsn($node);
$writer->query('UPDATE b SET n = 7');
like(
	(   $undoer->attempt(
			"SELECT slotctl.flashback('$start', '$stop'); ROLLBACK"))[1],
	qr/40001/,
	'a row that changed after the snapshot is a serialization failure');

for my $on_conflict (qw(error skip overwrite))
{
	$start = mark($node);
	$undoer->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$writer->query('INSERT INTO b SELECT max(id) + 1 FROM b');
	like(
		(   $undoer->attempt(
				"SELECT slotctl.flashback('$start', on_conflict => '$on_conflict'); ROLLBACK"
			))[1],
		qr/40001/,
		"$on_conflict: so is a row that the snapshot does not have");
}

done_testing();
