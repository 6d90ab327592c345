# flashback() neither overwrites nor orphans what other transactions are doing.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my ($undoer, $other) = (session($node), session($node));

# Runs a statement, and returns the call that would undo just that.
sub undo_of
{
	my ($sql) = @_;
	my $start = mark($node);

	$undoer->query($sql);
	return "SELECT slotctl.flashback('$start', '" . now_lsn($node) . "');";
}

$undoer->query(
	'CREATE TABLE parent (id int PRIMARY KEY, v int);
	 CREATE TABLE child (parent int REFERENCES parent);
	 CREATE TABLE keyless (v int);
	 ALTER TABLE parent REPLICA IDENTITY FULL;
	 ALTER TABLE child REPLICA IDENTITY FULL;
	 ALTER TABLE keyless REPLICA IDENTITY FULL;
	 INSERT INTO parent VALUES (1, 0);
	 INSERT INTO child VALUES (1);
	 INSERT INTO keyless VALUES (0);');

for my $table (qw(parent keyless))
{
	my $undo = undo_of("UPDATE $table SET v = 1");

	$other->query("BEGIN; UPDATE $table SET v = 2");
	$undoer->start($undo);
	wait_until_blocked($node, $undoer);
	$other->query('COMMIT');
	like(
		($undoer->finish)[1],
		qr/55000: conflict/,
		"$table: an update that commits meanwhile is a conflict");
}

my $undo = undo_of('DELETE FROM child');
$undoer->query("BEGIN; $undo");
$other->start('DELETE FROM parent');
wait_until_blocked($node, $other);
$undoer->query('COMMIT');
like(($other->finish)[1],
	qr/23503/, 'the parent of a restored row cannot be deleted under it');

for my $level ('READ COMMITTED', 'REPEATABLE READ')
{
	my $id = length $level;

	$undo = undo_of("INSERT INTO parent VALUES ($id)");
	$other->query("BEGIN; INSERT INTO child VALUES ($id)");
	$undoer->start("BEGIN ISOLATION LEVEL $level; $undo COMMIT");
	wait_until_blocked($node, $undoer);
	$other->query('COMMIT');
	like(($undoer->finish)[1],
		qr/23503/, "$level: a child that commits meanwhile keeps its parent");
}

done_testing();
