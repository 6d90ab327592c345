# The examples in docs/undo.md give what they claim to, the recipe for the
# commits that a failover left behind among them.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Docs qw(doc_blocks doc_sql unread_blocks);
use SlotCtl::Test;
use Test::More;

my $doc = 'docs/undo.md';
my $old = start_node('old');
my $session = session($old);

$session->query(scalar doc_sql($doc, 'Choosing the changes'));
my $id = $session->query('SELECT :id');
is($session->query(scalar doc_sql($doc, 'Transaction IDs of other types')),
	"{$id}\n{$id}\n{$id}", 'each way to pass an ID');

my $shown = join "\n", map { s/^ +//r =~ s/ *\| */|/gr }
  map { split /\n/ }
  map { /^-[-+]*\n(.*?)$ (?:\n\n|\n\z)/gmsx }
  doc_blocks($doc, 'Conflicts', 'text');
is($session->query(scalar doc_sql($doc, 'Conflicts')),
	$shown, 'the conflicts and the repair');

$session->query(
	'CREATE TABLE sales (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
		price int REFERENCES prices ON DELETE CASCADE);
	 CREATE TABLE notes (note text);
	 INSERT INTO sales (price) VALUES (3)');
my $new = start_standby('new', $old);
$old->wait_for_catchup($new);
$new->promote;
sql($new, 'UPDATE prices SET price = 99 WHERE id = 2');

$session->query(
	"BEGIN; INSERT INTO prices VALUES (4, 'east', 1); INSERT INTO sales (price) VALUES (4); COMMIT;
	 UPDATE prices SET price = price + 1 WHERE id = 4;
	 BEGIN; INSERT INTO notes VALUES ('lost'); UPDATE prices SET price = 26 WHERE id = 2; COMMIT;
	 INSERT INTO notes VALUES ('twin'), ('twin'), ('twin');
	 DELETE FROM notes WHERE ctid = (SELECT max(ctid) FROM notes);
	 DELETE FROM prices WHERE id = 3");
crash($old);

my $recipe = 'Commits that a failover left behind';
my $directory = PostgreSQL::Test::Utils::tempdir;
local @ENV{qw(LSN OLD NEW)} = (
	sql($new, scalar doc_sql($doc, $recipe)),
	map { $_->connstr('postgres') } $old, $new);
my (undef, $errors) = run_command(
	[
		'sh', '-c',
		"cd '$directory'\n" . join '', doc_blocks($doc, $recipe, 'sh')
	]);

like(
	$errors,
	qr/\A[^\n]*conflict.*\n.*\(id\)=\(2\) had \(price\)=\(25\).*has \(99\)[^\n]*\n[^\n]*\z/,
	'the recipe reports the one conflict');
is(scalar(() = glob "$directory/*"), 1, 'and keeps its script');
is( sql($new,
		'SELECT id, price FROM prices ORDER BY id; TABLE sales; TABLE notes'),
	"1|10\n2|99\n4|2\n2|4\ntwin\ntwin",
	'every other transaction is applied');

my $start = mark($old);
sql($old, 'ALTER TABLE notes ADD n int');
warns_with($old, "SELECT slotctl.redo('$start')",
	'01000', qr/no DDL/, 'redo() warns of DDL');
sql($old, 'TRUNCATE notes');
fails_with($old, "SELECT slotctl.redo('$start')",
	'55000', qr/truncated/, 'and refuses TRUNCATE');

is_deeply([ unread_blocks($doc, 'sql') ], [], 'no example is left out');

done_testing();
