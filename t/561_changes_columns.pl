# Which rows a query of changes gives does not depend on the columns it selects,
# and redo_sql finds a row only by what is really a key.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $session = session($node);
my @tables = map { "other$_" } 1 .. 12;

$session->query("CREATE TABLE $_ (id int PRIMARY KEY, v text)") for @tables;
$session->query('CREATE SCHEMA was; CREATE TABLE was.t (id int PRIMARY KEY)');
mark($node);

# The search for old rows asks about every table that has WAL since the mark,
# once many tables need it.  In the range, was.t changes only as renamed.t.
$session->query('INSERT INTO was.t VALUES (1)');
my $start = now_lsn($node);
for my $batch (0 .. 9)
{
	$session->query(
		join '',
		map {
			"INSERT INTO $_ SELECT $batch * 200 + g, repeat('x', 100) FROM generate_series(1, 200) g;"
		} @tables);
}
$session->query("DELETE FROM $_ WHERE id = 1") for @tables;
$session->query(
	'ALTER SCHEMA was RENAME TO renamed; INSERT INTO renamed.t VALUES (2)');

my $names = join ',', 'was.t', @tables;
for my $column (qw(xid old_row new_row redo_sql undo_sql note))
{
	my ($counts, $messages) = $session->attempt(
		"SELECT count(*), count(*) FILTER (WHERE table_name = 't'), count($column) >= 0
		 FROM slotctl.changes('$start', tables => '{$names}')");

	is($counts, '24012|0|t', "the same rows with $column");
	like($messages, qr/was\.t does not exist/, 'and the same warning');
}

SKIP:
{
	skip 'NOT NULL ... NOT VALID is new in 18', 1 if major() < 18;
	$session->query(
		"CREATE TABLE nulls (k int UNIQUE, v text);
		 INSERT INTO nulls VALUES (NULL, 'gone'), (NULL, 'stays');
		 ALTER TABLE nulls ADD CONSTRAINT k_set NOT NULL k NOT VALID");
	$start = mark($node);
	$session->query("DELETE FROM nulls WHERE v = 'gone'");
	is( $session->query(
			"SELECT redo_sql FROM slotctl.changes('$start') \\gexec\nSELECT v FROM nulls"
		),
		'stays',
		'a unique column that may still hold nulls is no key');
}

done_testing();
