# Out-of-line values of old rows, and images under every wal_compression.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Twins;
use Test::More;

my $node = start_node('main');
my $session = session($node);

sub choices
{
	my ($setting) = @_;

	return split ' ',
	  $session->query(
			"SELECT array_to_string(enumvals, ' ') FROM pg_settings "
		  . "WHERE name = '$setting'");
}

# Five rows whose values have one chunk's worth less or more, or many chunks.
sub fill
{
	return on_twins($session, <<'SQL');
INSERT INTO t (id, raw, packed)
SELECT n, noise(n, n), repeat(noise(n, 900), n / 10)
FROM unnest(ARRAY[3991, 3992, 3993, 5989, 20000]) n
SQL
}

prepare_twins($session);
create_twins($session, <<'SQL');
CREATE TABLE t (id int PRIMARY KEY, n int, raw text, packed text);
ALTER TABLE t ALTER raw SET STORAGE EXTERNAL
SQL

for my $method (choices('default_toast_compression'))
{
	$session->query("SET default_toast_compression = $method");
	fill();
	is( $session->query(
			'SELECT DISTINCT pg_column_compression(packed) FROM plain.t'),
		$method,
		"values are compressed with $method");
	$session->query('CHECKPOINT');

	my $start = mark($node);
	on_twins($session, 'DELETE FROM t');
	same_old_rows($session, $start, "deleted values, $method", rows => 5);
}

for my $method (
	major() >= 15
	? grep { !/^o/ } choices('wal_compression')
	: 'on')
{
	$session->query("SET wal_compression = $method");
	fill();
	$session->query('CHECKPOINT');

	my $start = mark($node);
	on_twins($session, "UPDATE t SET raw = reverse(raw), packed = NULL");
	$session->query('CHECKPOINT');
	on_twins($session, 'DELETE FROM t');
	same_old_rows($session, $start,
		"overwritten values, wal_compression $method",
		rows => 10);
}
$session->query('RESET wal_compression');

# The first delete takes the images of TOAST pages that the others share.
fill();
$session->query('CHECKPOINT');
on_twins($session, 'DELETE FROM t WHERE id = 3992');
my $start = mark($node);
on_twins($session, 'DELETE FROM t');
same_old_rows($session, $start, 'chunks whose images precede the range',
	rows => 4);

on_twins($session, 'VACUUM t');
fill();
$start = mark($node);
on_twins($session, 'UPDATE t SET n = 1');
same_old_rows($session, $start,
	'values left alone that were written since the checkpoint',
	rows => 5);

on_twins($session, 'VACUUM FULL t');
$start = mark($node);
on_twins($session, 'ALTER TABLE t DROP raw; DELETE FROM t');
same_old_rows($session, $start, 'after a rewrite, beside a dropped value',
	rows => 5);

# A value that the WAL does not have, because nothing touched it.
$session->query(<<'SQL');
CREATE TABLE docs (id int PRIMARY KEY, n int, body text);
INSERT INTO docs VALUES (1, 1, noise(1, 100000));
CHECKPOINT;
SQL
$start = mark($node);
$session->query('UPDATE docs SET n = 2');
my $updated =
  "SELECT old_row, note FROM slotctl.changes('$start') WHERE op = 'update'";
my $answer = $session->query($updated);
like(
	$answer,
	qr/^\{"n": 1, "id": 1\}\|.*body.*leaves alone/,
	'a value left alone is absent, and the note says why');

$session->query('BEGIN');
is($session->query("SELECT slotctl.flashback('$start')"),
	1, 'undo does not need it');
is($session->query('SELECT n, body = noise(1, 100000) FROM docs'),
	'1|t', 'and keeps it');
$session->query('ROLLBACK');

$session->query('DELETE FROM docs');
is($session->query($updated),
	$answer, 'later changes do not alter the answer');
$session->query("SELECT slotctl.flashback('$start')");
is($session->query('SELECT n, body = noise(1, 100000) FROM docs'),
	'1|t', 'the update and a delete are undone together');

done_testing();
