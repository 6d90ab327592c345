# With full_page_writes off, a value is given only if the WAL has it whole.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Twins;
use Test::More;

my $node = start_node(
	'main',
	extension => 0,
	conf => "full_page_writes = off\nwal_level = replica");
my $session = session($node);

prepare_twins($session);
$session->query(<<'SQL');
CREATE TABLE lost (id int PRIMARY KEY, v text);
CREATE TABLE chunks_lost (id int PRIMARY KEY, v text, big text);
CREATE TABLE shortened (id int PRIMARY KEY, a text, n int, b text);
CREATE TABLE inserted (id int PRIMARY KEY, v text);
INSERT INTO lost VALUES (1, 'one'), (2, 'two');
INSERT INTO chunks_lost VALUES (1, 'one', noise(1, 9000)), (2, 'two', noise(2, 9000));
SELECT pg_switch_wal(); CHECKPOINT; SELECT pg_switch_wal(); CHECKPOINT;
ALTER SYSTEM SET wal_keep_size = '64MB';
SELECT pg_reload_conf();
SQL

# Below wal_level logical an update logs only the bytes that differ.  Its row
# takes the line pointer of another, whose contents the WAL does have.
$session->query(<<'SQL');
INSERT INTO shortened VALUES (1, 'another row', 1, 'altogether'), (2, 'the same start', 1, 'the same end');
DELETE FROM shortened WHERE id = 1;
VACUUM (INDEX_CLEANUP on) shortened;
UPDATE shortened SET n = 2;
INSERT INTO inserted VALUES (1, 'one');
SQL
is($session->query('SELECT ctid FROM shortened'),
	'(0,1)', 'the line pointer is reused');

restart_with($node, 'wal_level = logical');
sql($node, 'CREATE EXTENSION pg_slotctl');
wait_for_history($node);
$session = session($node);

my $start = mark($node);
$session->query(<<'SQL');
UPDATE lost SET v = 'changed' WHERE id = 1;
DELETE FROM lost;
UPDATE chunks_lost SET v = 'changed' WHERE id = 1;
DELETE FROM chunks_lost WHERE id = 1;
UPDATE chunks_lost SET v = 'changed' WHERE id = 2;
UPDATE chunks_lost SET v = 'again' WHERE id = 2;
UPDATE chunks_lost SET big = noise(3, 9000) WHERE id = 2;
DELETE FROM shortened;
DELETE FROM inserted;
SQL

sub deleted
{
	my ($table, $id) = @_;

	return $session->query(<<"SQL");
SELECT old_row, undo_sql IS NOT NULL, note FROM slotctl.changes('$start', tables => '{$table}')
WHERE op = 'delete' AND old_row->'id' = '$id'
SQL
}

my $why = qr/full_page_writes was off/;

like(
	deleted('lost', 2),
	qr/^\{"id": 2\}\|f\|.*$why/,
	'a row from before the WAL');
is( deleted('lost', 1),
	'{"v": "changed", "id": 1}|t|',
	'a row that an update logged');
is( deleted('inserted', 1),
	'{"v": "one", "id": 1}|t|',
	'a row inserted checkpoints ago');
like(
	deleted('chunks_lost', 1),
	qr/^\{"v": "changed", "id": 1\}\|f\|.*big.*$why/,
	'a row whose chunks are missing');
like(
	deleted('shortened', 2),
	qr/^\{"id": 2\}\|f\|.*$why/,
	'a row that was logged in part');
like(
	$session->query(<<"SQL"),
SELECT note FROM slotctl.changes('$start', tables => '{chunks_lost}')
WHERE op = 'update' AND old_row ? 'v' ORDER BY lsn
SQL
	qr/^.*big.*leaves alone.*\n.*big.*$why.*$/,
	'a value left alone and one overwritten each have their own cause');
fails_with($node, "SELECT slotctl.flashback('$start', tables => '{lost}')",
	'55000', $why, 'flashback refuses');

set_config($node, full_page_writes => 'on');
like(deleted('lost', 2), $why, 'the cause is the setting of the time');

done_testing();
