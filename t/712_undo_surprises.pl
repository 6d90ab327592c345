# Where an undo could do something other than its caller expects, it works as
# expected, warns, or is refused.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $session = session($node);
my ($start, $stop, $xid);

sub scene
{
	my ($tables, $accident, $later) = @_;

	$session->query(
		"DROP SCHEMA public CASCADE; CREATE SCHEMA public; $tables; CHECKPOINT"
	);
	$start = mark($node);
	$xid = $session->query(
		"BEGIN; $accident; SELECT pg_current_xact_id()::xid; COMMIT");
	$stop = now_lsn($node);
	$session->query($later) if $later;
	return;
}

sub by_xid   { return "SELECT slotctl.flashback('$start', xids => '{$xid}')" }
sub by_range { return "SELECT slotctl.flashback('$start', '$stop')" }

# flashback() and the script both leave a query with this result.
sub both_restore
{
	my ($query, $expected, $name) = @_;
	my $script = $session->query("SELECT slotctl.undo('$start', '$stop')");

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is( $session->query('BEGIN;' . by_range() . " \\gset\n$query; ROLLBACK"),
		$expected,
		"$name: flashback");
	is($session->query("$script $query"), $expected, "$name: script");
	return;
}

my $two = "CREATE TABLE t (id int PRIMARY KEY, a text);
	INSERT INTO t VALUES (1, 'a'), (2, 'b')";

scene($two, 'DELETE FROM t');
warns_with(
	$node,
	"BEGIN; SELECT slotctl.flashback('$start', $_ => (SELECT array_agg(NULL::"
	  . ($_ eq 'xids' ? 'xid' : 'text')
	  . ') WHERE false))',
	'01000',
	qr/$_ is null.*taken back by slotctl.flashback/s,
	"a subquery gives null for $_") for qw(xids tables);
is( join(
		'',
		attempt(
			$node,
			"BEGIN; SELECT slotctl.flashback('$start', NULL, NULL, NULL)")),
	2,
	'a null that is written out means all, silently');

scene(
	$two,
	"UPDATE t SET a = 'bad'",
	"UPDATE t SET a = 'paid' WHERE id = 1; UPDATE t SET a = 'bad' WHERE id = 1;
	 SELECT slotctl.mark()");
fails_with(
	$node, by_xid(), '55000',
	qr/then set it to \(paid\)/,
	'a value that was changed and changed back');

# Here the marks show that the transaction is over long before the range is.
scene(
	$two,
	"UPDATE t SET a = 'bad'",
	'SELECT slotctl.mark(); SELECT slotctl.mark()');
is(sql($node, 'BEGIN;' . by_xid()), 2, 'rows that nobody has touched since');
sql($node, "UPDATE t SET a = 'paid'; UPDATE t SET a = 'bad'");
fails_with(
	$node, by_xid(), '55000',
	qr/then set it to \(paid\)/,
	'and rows that somebody has');

scene($two, 'DELETE FROM t', 'SELECT slotctl.mark(); VACUUM FULL t');
my $end = hinted(
	fails_with($node, by_xid(), '55000', qr/rewritten/, 'a later rewrite'));
is( sql($node, "SELECT slotctl.flashback('$start', '$end', xids => '{$xid}')"
	),
	2,
	'has a hint with an end that works');

scene(
	"CREATE EXTENSION citext; CREATE TABLE t (k citext PRIMARY KEY, v int);
	 INSERT INTO t VALUES ('Ann', 1)",
	'UPDATE t SET v = 0',
	"DELETE FROM t; INSERT INTO t VALUES ('ann', 0)");
fails_with(
	$node, by_xid(), '55000',
	qr/gave its key to another/,
	'a key that passed on in another case');
scene(
	"CREATE EXTENSION citext; CREATE TABLE t (k citext PRIMARY KEY);
	 INSERT INTO t VALUES ('Ann')",
	'UPDATE t SET k = upper(k)',
	'UPDATE t SET k = lower(k)');
fails_with($node, $_, '55000', qr/conflict/, 'a key whose case has changed')
  for by_range(), sql($node, "SELECT slotctl.undo('$start', '$stop')");

scene(
	"CREATE TABLE t (id int PRIMARY KEY, v float8[]); INSERT INTO t VALUES (1, '{1}')",
	"UPDATE t SET v = '{0.1}'",
	"UPDATE t SET v = '{0.10000000000000002}'");
fails_with($node, 'SET extra_float_digits = 0;' . by_range(),
	'55000', qr/conflict/, "a change that the caller's settings hide");

scene($two, 'DELETE FROM t', 'ALTER TABLE t DROP a');
warns_with(
	$node, 'BEGIN;' . by_range(),
	'01000',
	qr/column a .* left out/,
	'a dropped column');
sql($node, 'ALTER TABLE t ADD a text');
fails_with(
	$node, by_range(), '55000',
	qr/another column has its name/,
	'whose name is in use again');

scene(
	$two, 'DELETE FROM t',
	'ALTER TABLE t ADD c int DEFAULT 1, ADD d int;
	 ALTER TABLE t ALTER c SET DEFAULT 2, ALTER d SET DEFAULT 2');
warns_with(
	$node, 'BEGIN;' . by_range(),
	'01000',
	qr/column c .* was added/,
	'an added column');
both_restore('SELECT DISTINCT c, d FROM t', '1|', 'gets what old rows got');

scene($two, 'DELETE FROM t',
	'ALTER TABLE t RENAME TO old; CREATE TABLE t ()');
warns_with(
	$node, by_range(), '01000',
	qr/written to table public.old/,
	'a table that was swapped');
scene(
	'CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id);
	 CREATE TABLE p1 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1)',
	'DELETE FROM p',
	'ALTER TABLE p DETACH PARTITION p1');
warns_with(
	$node, by_range(), '01000',
	qr/written to table public.p1/,
	'a partition that was detached');

scene(
	'CREATE TABLE p (id int) PARTITION BY LIST (id);
	 CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
	 CREATE UNLOGGED TABLE p2 PARTITION OF p DEFAULT; INSERT INTO p VALUES (2)',
	'UPDATE p SET id = 1');
warns_with(
	$node, by_range(), '01000',
	qr/unlogged or foreign partitions/,
	'a row that came from an unlogged partition');

if (major() < 16)
{
	scene(
		'CREATE TABLE t AS SELECT 1 AS a',
		'DELETE FROM t',
		'CREATE RULE "_RETURN" AS ON SELECT TO t DO INSTEAD SELECT 1 AS a');
	fails_with($node, by_range(), '55000', qr/dropped/,
		'a table that has become a view');
}

scene($two, 'DELETE FROM t', 'ALTER TABLE t ALTER id TYPE bigint');
both_restore('SELECT sum(id) FROM t', 3, 'a key that was widened');

scene(
	"CREATE TABLE t (id int PRIMARY KEY, body oid);
	 INSERT INTO t VALUES (1, lo_from_bytea(0, 'x'))",
	'DELETE FROM t',
	'SELECT lo_unlink(oid) FROM pg_largeobject_metadata');
warns_with(
	$node, by_range(), '01000',
	qr/no large object/,
	'a large object that is gone');

scene(
	"CREATE TABLE a (); CREATE TABLE t (id int PRIMARY KEY, r regclass);
	 INSERT INTO t VALUES (1, 'a')",
	'DELETE FROM t',
	'ALTER TABLE a RENAME TO b; CREATE TABLE a ()');
both_restore('SELECT r FROM t', 'b', 'a regclass whose name has passed on');

scene(
	"CREATE TABLE t (id int PRIMARY KEY, q tsquery);
	 INSERT INTO t VALUES (1, 'a & (b & c)')",
	'DELETE FROM t');
warns_with(
	$node, "SELECT slotctl.undo('$start')",
	'01000',
	qr/may alter values of column q/,
	'a value that text does not keep');
is(sql($node, by_range() . "; SELECT q = 'a & (b & c)' FROM t"),
	"1\nt", 'comes back exactly by flashback()');

scene(
	"CREATE FUNCTION inner_f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT \$1';
	 CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN inner_f(\$1); END';
	 CREATE TABLE t (id int PRIMARY KEY CHECK (f(id) > 0), k varchar, n int);
	 ALTER TABLE t REPLICA IDENTITY FULL;
	 INSERT INTO t VALUES (1, 'a'), (2, 'b');
	 CREATE FUNCTION trap(varchar, varchar) RETURNS bool LANGUAGE sql AS 'SELECT 1 / 0 = 1';
	 CREATE OPERATOR = (LEFTARG = varchar, RIGHTARG = varchar, FUNCTION = trap)",
	"UPDATE t SET k = 'bad'; DELETE FROM t WHERE id = 1");
both_restore('SELECT k FROM t ORDER BY id',
	"a\nb",
	"the table's functions see the search path, and our statements do not");

scene(
	"CREATE TYPE e AS ENUM ('a'); CREATE DOMAIN d AS e;
	 CREATE TABLE t (id int PRIMARY KEY, v varchar(3)[] UNIQUE DEFERRABLE, w d UNIQUE DEFERRABLE);
	 INSERT INTO t VALUES (1, '{a}', 'a')",
	'DELETE FROM t');
both_restore('TABLE t', '1|{a}|a',
	'deferrable constraints on arrays and enums');

scene(
	"CREATE TABLE t (doc text, v int); ALTER TABLE t ALTER doc SET STORAGE EXTERNAL;
	 INSERT INTO t VALUES ('short', 0), (repeat('x', 9000), 1)",
	'UPDATE t SET v = 0 WHERE v = 1; DELETE FROM t WHERE length(doc) > 9');
both_restore(
	'SELECT length(doc), v FROM t ORDER BY v',
	"5|0\n9000|1",
	'no key and a long value');

scene(
	'CREATE DOMAIN positive AS int; CREATE TABLE t (id int PRIMARY KEY, v positive, w int);
	 INSERT INTO t VALUES (1, -1, -1), (2, -1, 1)',
	'DELETE FROM t WHERE id = 1; UPDATE t SET v = 1');
for my $constraint (
	'DOMAIN positive ADD CHECK (VALUE > 0)',
	'TABLE t ADD CHECK (v > 0)',
	'TABLE t ADD CHECK (w > 0)',
	'TABLE t ADD UNIQUE (v)')
{
	like((attempt($node, "BEGIN; ALTER $constraint;" . by_range()))[1],
		qr/ERROR:  23/, "a constraint that came later holds: $constraint");
}

scene(
	'CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (0), (1);
	 CREATE TABLE t (id int PRIMARY KEY, a int, b int, g int GENERATED ALWAYS AS (a * b) STORED REFERENCES p);
	 INSERT INTO t VALUES (1, 7, 0)',
	'UPDATE t SET a = 1',
	'UPDATE t SET b = 1');
fails_with($node, by_range(), '23503', qr/t_g_fkey/,
	'a foreign key on a generated column');

$session->query(
	'CREATE ROLE viewer LOGIN REPLICATION; GRANT USAGE ON SCHEMA public TO viewer;
	 GRANT SELECT (id, a, b) ON t TO viewer');
fails_with(
	$node,
	"SELECT slotctl.conflicts('$start', '$stop')",
	'42501',
	qr/SELECT privilege/,
	'conflicts() shows no column that its caller may not read',
	user => 'viewer');

# Damage shows which WAL is read: none after the commit, while the rows are as the
# transaction left them, even if it wrote them twice.
my $pair = "$two; CREATE TABLE keyless AS TABLE t";
my $twice = join ';',
  map { "UPDATE $_ SET a = a || '!'" } qw(t keyless t keyless);

scene($pair, $twice,
	"UPDATE t SET a = 'x' WHERE id = 1; UPDATE t SET a = 'a!!' WHERE id = 1");
fails_with(
	$node, by_xid(), '55000',
	qr/then set it to \(x\)/,
	'rows written twice, and again afterwards');

scene($pair, $twice,
	"SELECT pg_logical_emit_message(false, 'filler', repeat('x', 100000))");
$session->query('SELECT pg_switch_wal()');
mark($node);
my ($segment, $offset) = split /\|/,
  sql($node, "SELECT * FROM pg_walfile_name_offset('$stop'::pg_lsn + 50000)");
open my $file, '+<', $node->data_dir . "/pg_wal/$segment" or die "open: $!";
seek $file, $offset, 0;
print {$file} 'damage' x 10;
close $file or die "close: $!";
fails_with(
	$node, "SELECT slotctl.flashback('$start')",
	'XX001',
	qr/could not read the WAL record/,
	'the whole range has the damage');
is(sql($node, by_xid()), 8, 'an undo by xid reads nothing after the commit');

# In yen, the text of a money value has no cents.
my $locales = PostgreSQL::Test::Utils::tempdir;
SKIP:
{
	skip 'localedef cannot make a Japanese locale', 2
	  unless run_log(
		[ 'sh', '-c', 'localedef -i ja_JP -f UTF-8 "$0/yen"', $locales ]);
	local $ENV{LOCPATH} = $locales;
	$node = start_node('yen', conf => 'lc_monetary = yen');
	$session = session($node);
	scene(
		'CREATE TABLE t (price money CHECK (price >= 100::money)); INSERT INTO t VALUES (500)',
		'DELETE FROM t');
	both_restore('SELECT price::numeric FROM t', 500, 'money');
}

done_testing();
