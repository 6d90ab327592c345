# psql runs the script of undo() as it is, all or nothing.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $file = $node->basedir . '/undo.sql';
my @psql = ('psql', '-XAtq', '-d', $node->connstr('postgres'));

# Names and values that would be code if they were not quoted well.
my $table = qq{"a\n\\! echo \$undo\$ % ""b"};
sql($node, <<"SQL");
CREATE TABLE $table (n int PRIMARY KEY, found text);
CREATE TABLE child (id int PRIMARY KEY, n int REFERENCES $table ON DELETE CASCADE);
CREATE TABLE audit (what text);
ALTER TABLE $table REPLICA IDENTITY FULL;
ALTER TABLE child REPLICA IDENTITY FULL;
INSERT INTO $table VALUES (1, E'\\n\\\\q\\n\$undo1\$ :HOST ''; --'), (2, U&'\\00e9\\\\');
INSERT INTO child VALUES (10, 1), (20, 2);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
\$\$ BEGIN INSERT INTO public.audit VALUES (TG_OP); RETURN NULL; END \$\$;
CREATE TRIGGER audit AFTER INSERT OR DELETE ON child FOR EACH ROW EXECUTE FUNCTION audit();
ALTER TABLE child ENABLE ALWAYS TRIGGER audit;
SQL
my $state = "SELECT n, md5(found) FROM $table ORDER BY n;
	TABLE child ORDER BY id; TABLE audit";
my $before = sql($node, $state);
my $start = mark($node);

sql($node, "UPDATE $table SET found = 'bad'; DELETE FROM $table WHERE n = 1");
my $stop = now_lsn($node);

# Saves a script under one client encoding and runs it under another.
sub run_script
{
	my ($arguments) = @_;

	local $ENV{PGCLIENTENCODING} = 'LATIN1';
	system_or_bail(@psql, '-o', $file, '-c',
		"SELECT slotctl.undo('$start', '$stop' $arguments)");
	local $ENV{PGCLIENTENCODING} = 'UTF8';
	return (run_command([ @psql, '-f', $file ]))[1];
}

my $after = sql($node, $state);
like(
	run_script(", '{child}'"),
	qr/would violate foreign key constraint/,
	'the script checks foreign keys');
is(sql($node, $state), $after, 'and then changes nothing');

sql($node, "UPDATE $table SET found = 'newer'");
$after = sql($node, $state);
like(
	run_script(''),
	qr/conflict while undoing/,
	'it stops at a row that has changed since');
is(sql($node, $state), $after, 'and takes back what it had done');

sql($node, "UPDATE $table SET found = 'bad'");
is(run_script(''), '', 'with no conflict it runs silently');
is(sql($node, $state), $before, 'and restores every table');
is(sql($node, "SELECT tgenabled FROM pg_trigger WHERE tgname = 'audit'"),
	'A', 'leaving the trigger as it was');

# Lines are made as they are fetched, from changes that wait in a file.
sql($node, 'CREATE TABLE many (id int PRIMARY KEY)');
$start = mark($node);
sql($node, 'INSERT INTO many SELECT generate_series(1, 3000)');
my $undo = "slotctl.undo('$start', tables => '{many}')";
my $files = 'SELECT count(*) FROM pg_ls_tmpdir()';
my ($output, $messages) = attempt(
	$node, "SET work_mem = 64; BEGIN; DECLARE c CURSOR FOR SELECT $undo;
	MOVE 100 c; $files; SHOW search_path; CLOSE c; $files; COMMIT");
is( "$output$messages",
	qq{1\n"\$user", public\n0},
	'a script that is read in part leaves no file or setting behind');
is( sql($node,
		"SELECT (SELECT $undo LIMIT g OFFSET g - 1) FROM (VALUES (1), (1)) v(g)"
	),
	"BEGIN;\nBEGIN;",
	'and starts afresh when it is read again');

my $script = sql($node, "SELECT $undo");
is( sql($node,
		"SET work_mem = 64; BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT $undo;
		SAVEPOINT s; FETCH 100 c; ROLLBACK TO s; FETCH 100 c; COMMIT; FETCH ALL c"
	),
	$script,
	'a cursor over it outlasts a savepoint and its transaction');

# Shift JIS turns a yen sign into a backslash.  The oldest change is the last to
# be written, and is refused only then.
sql($node,
	"CREATE TABLE prices (p text); INSERT INTO prices VALUES (U&'\\00a5');
	 ALTER TABLE prices REPLICA IDENTITY FULL");
$start = mark($node);
sql($node, 'DELETE FROM prices; DELETE FROM many');
($output, $messages) = attempt(
	$node, "SET work_mem = 64; SET client_encoding = SJIS;
	DO \$\$ DECLARE line text; n int = 0; BEGIN
		FOR line IN SELECT slotctl.undo('$start') LOOP
			ASSERT line <> 'COMMIT;';
			n = n + 1;
		END LOOP;
	EXCEPTION WHEN untranslatable_character THEN
		RAISE 'refused after lines: %, files: %', n > 0, ($files);
	END \$\$");
like(
	$messages,
	qr/refused after lines: t, files: 0/,
	'a script that fails part way has no COMMIT, and leaves no file');

done_testing();
