# ignore_columns, matching and on_conflict do the same in flashback() and in the
# script of undo(), and conflicts() tells beforehand.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $session = session($node);
my $chosen;

# Makes table t and has the accident, which "$chosen" then stands for.
sub scene
{
	my ($table, $accident, $later) = @_;

	$session->query("DROP TABLE IF EXISTS t CASCADE; $table; CHECKPOINT");
	my $start = mark($node);
	my $xid = $session->query(
		"BEGIN; $accident; SELECT pg_current_xact_id()::xid; COMMIT");

	$session->query($later) if $later;
	$chosen = "'$start', xids => '{$xid}'";
	return;
}

# Both ways leave these rows in t, or fail with a message like this.
sub gives
{
	my ($arguments, $expected, $name, $notice) = @_;
	my $rows = "SELECT string_agg(t::text, '' ORDER BY t::text) FROM t";
	my ($script, $refusal) =
	  $session->attempt("SELECT slotctl.undo($chosen $arguments)");
	my %ways = (
		flashback =>
		  "BEGIN; SELECT slotctl.flashback($chosen $arguments) \\gset\n",
		script => $script =~ s/COMMIT;$//r);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	for my $way (sort keys %ways)
	{
		my ($output, $messages) =
		  $session->attempt("$ways{$way} $rows; ROLLBACK");

		$messages = $refusal if $way eq 'script' and $refusal =~ /ERROR/;
		if (ref $expected) { like($messages, $expected, "$name: $way") }
		else { is($output, $expected, "$name: $way") or diag $messages }
		like($messages, $notice, "$name: $way says so") if $notice;
	}
	return;
}

sub conflicts
{
	my ($arguments) = @_;

	return $session->query(
		"SELECT key, column_name, expected, found
		 FROM slotctl.conflicts($chosen $arguments) ORDER BY 1, 2");
}

my $three = "CREATE TABLE t (id int PRIMARY KEY, a text, stamp int);
	INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0)";

scene(
	$three,
	"UPDATE t SET a = 'bad', stamp = 1; INSERT INTO t VALUES (4, 'd', 0);
	 UPDATE t SET stamp = 1 WHERE id = 4",
	'UPDATE t SET stamp = 2 WHERE id = 2');
gives(
	'',
	qr/conflict.*\(id\)=\(2\).*column stamp as \(1\).*\(2\)/s,
	'a conflict names the key, the column and both values');
is(conflicts(''), '{"id": 2}|stamp|1|2', 'conflicts() does too');
like(
	($session->attempt("SELECT slotctl.flashback($chosen)"))[1],
	qr/HINT: .*conflicts\(\).*ignore_columns/,
	'and the hint leads there');
gives(", ignore_columns => '{$_}'", '(1,a,1)(2,b,2)(3,c,1)', "ignoring $_")
  for 'stamp', 'T.Stamp', 'public.t.stamp';
is(conflicts(", ignore_columns => '{stamp}'"), '',
	'which leaves no conflict');
gives(", ignore_columns => '{$_}'", qr/42703/, "ignoring $_")
  for 'stmap', 't.stmap';
gives(
	", ignore_columns => '{id}'",
	qr/22023.*part of the key/s,
	'ignoring a key');
gives(", on_conflict => 'ignore'", qr/22023/, 'an unknown on_conflict');
gives(", matching => '[1]'", qr/22023/, 'matching that is no object');
gives(
	", on_conflict => ' Skip'", '(1,a,0)(2,bad,2)(3,c,0)',
	'skip', qr/skipped 1 row in/);
gives(
	", on_conflict => 'overwrite'", '(1,a,0)(2,b,0)(3,c,0)',
	'overwrite', qr/overwrote 1 row in/);
gives(
	q{, matching => '{"a": "c"}'},
	'(1,bad,1)(2,bad,2)(3,c,0)(4,d,1)',
	'matching an old row');

# The script looks at the rows when it runs.
scene($three, "UPDATE t SET a = 'bad'");
my %scripts = map {
	$_ => $session->query("SELECT slotctl.undo($chosen, on_conflict => '$_')")
} qw(error skip);
$session->query("UPDATE t SET a = 'new' WHERE id = 3");
like(
	($session->attempt($scripts{error}))[1],
	qr/\(id\)=\(3\) had \(a\)=\(bad\).*now has \(new\)/,
	'a script names a conflict that came after it was made');
is( $session->query(
		"$scripts{skip} SELECT string_agg(a, '' ORDER BY id) FROM t"),
	'abnew',
	'or skips it');

scene(
	$three,
	"UPDATE t SET stamp = 1 WHERE id = 1; UPDATE t SET id = 7 WHERE id = 1;
	 UPDATE t SET a = 'bad'",
	'UPDATE t SET stamp = 5 WHERE id = 7');
gives(
	", on_conflict => 'skip'",
	'(2,b,0)(3,c,0)(7,bad,5)',
	'a conflict with the oldest change skips the newer ones');
is(conflicts(''), '{"id": 7}|stamp|1|5',
	'and is shown under the present key');

scene(
	$three,
	"UPDATE t SET id = 9, a = 'bad' WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2;
	 DELETE FROM t WHERE id = 3",
	"UPDATE t SET a = 'new' WHERE id = 9; INSERT INTO t VALUES (2, 'other', 0)"
);
gives(
	", on_conflict => 'skip'",
	'(1,b,0)(2,other,0)(3,c,0)(9,new,0)',
	'keys that are in use again');
$session->query("UPDATE t SET a = 'bad' WHERE id = 9");
is( $session->query(
		"SELECT string_agg(DISTINCT key->>'id', ',') FROM slotctl.conflicts($chosen)"
	),
	'2,9',
	'are conflicts');

scene(
	$three,
	"UPDATE t SET a = 'bad'; INSERT INTO t VALUES (4, 'd', 0), (5, 'e', 0)",
	"DELETE FROM t WHERE id IN (1, 4); UPDATE t SET a = 'new' WHERE id = 5");
gives(
	", on_conflict => 'overwrite'",
	'(1,a,0)(2,b,0)(3,c,0)',
	'overwrite brings back an updated row that is gone',
	qr/overwrote 3 rows/);
$session->query("INSERT INTO t VALUES (1, 'bad', 9)");
gives(
	", on_conflict => 'overwrite'",
	qr/conflict.*gave its key to another row/s,
	'but takes over no other row');

scene($three, "INSERT INTO t VALUES (4, 'd', 0)");
$chosen .= ", end_at => '" . now_lsn($node) . "'";
$session->query(
	"DELETE FROM t WHERE id = 4; INSERT INTO t VALUES (4, 'other')");
gives(
	", on_conflict => 'overwrite'",
	qr/conflict.*gave its key to another row/s,
	'nor removes one that came after the range');

scene(
	"$three; CREATE TABLE child (id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE)",
	'INSERT INTO t VALUES (4); INSERT INTO child VALUES (1, 4)',
	'UPDATE child SET id = 2');
gives(
	", on_conflict => 'skip'",
	qr/23503/,
	'a skipped child keeps its parent');

scene(
	'CREATE TABLE t (v int); INSERT INTO t VALUES (1), (2), (3)',
	'UPDATE t SET v = 0 WHERE v < 3; UPDATE t SET v = -1 WHERE v = 3; UPDATE t SET v = 0 WHERE v < 0',
	'UPDATE t SET v = 5 WHERE ctid = (SELECT max(ctid) FROM t)');
gives(
	", on_conflict => 'skip'",
	'(1)(2)(5)',
	'rows with no key that look alike');
gives(", on_conflict => 'overwrite'", qr/conflict/, 'cannot be overwritten');

scene(
	"CREATE TABLE t (id int, state text, PRIMARY KEY (id, state), v int) PARTITION BY LIST (state);
	 CREATE TABLE t_open PARTITION OF t FOR VALUES IN ('open');
	 CREATE TABLE t_done PARTITION OF t DEFAULT;
	 INSERT INTO t VALUES (1, 'open', 1), (2, 'open', 2)",
	"UPDATE t SET state = 'done', v = -v");
gives(
	", matching => '{\"v\": $_}'",
	'(1,open,1)(2,done,-2)',
	"a move matches $_") for 1, -1;
gives(", tables => '{$_}'", qr/55000.*half of a move/s, "only $_")
  for qw(t_open t_done);
gives(
	", tables => '{t_open,t_done}'",
	'(1,open,1)(2,open,2)',
	'both partitions');
$session->query('UPDATE t SET v = 7 WHERE id = 2');
gives(
	", on_conflict => 'skip'",
	'(1,open,1)(2,done,7)',
	'a move is skipped whole');
gives(
	", ignore_columns => '{v}'",
	'(1,open,-1)(2,open,7)',
	'a row that is moved back keeps what is ignored');
$session->query('DELETE FROM t WHERE id = 1');
gives(", ignore_columns => '{v}', on_conflict => 'overwrite'",
	'(1,open,1)(2,open,7)', 'unless it is gone');
gives(", ignore_columns => '{v}', on_conflict => 'skip'",
	'(2,open,7)', 'and is then skipped');

scene(
	"$three; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE",
	'UPDATE t SET stamp = 1 WHERE id < 3; DELETE FROM t WHERE id = 3',
	"UPDATE t SET a = 'new' WHERE id = 1");
gives('', '(1,new,0)(2,b,0)(3,c,0)', 'a deferrable key finds a row');
$session->query("INSERT INTO t VALUES (3, 'other', 0)");
gives(
	", on_conflict => 'skip'",
	'(1,new,0)(2,b,0)(3,other,0)',
	'and can be in use again');

scene(
	"$three; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE",
	'UPDATE t SET id = id % 3 + 1');
gives(
	", on_conflict => 'skip'",
	'(1,a,0)(2,b,0)(3,c,0)',
	'rows that trade a deferrable key are not in conflict');

# On the way back, rows share keys with rows that have been restored already.
my $trade = 'UPDATE t SET id = 3 - id WHERE id < 3';
my $deferrable =
  "$three; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE";
scene($deferrable, "$trade; UPDATE t SET id = id % 3 + 1");
gives('', '(1,a,0)(2,b,0)(3,c,0)', 'keys that were traded twice');
scene($deferrable, $trade, 'UPDATE t SET stamp = 5');
gives('', '(1,a,5)(2,b,5)(3,c,5)', 'traded keys of rows that changed since');
scene(
	$deferrable,
	'UPDATE t SET stamp = 1 WHERE id = 1; UPDATE t SET id = 9 WHERE id = 3',
	'UPDATE t SET id = 11 - id WHERE id IN (2, 9)');
gives('', qr/gave its key to another row/, 'a key that passed on unlogged');

done_testing();
