# The forms of undo() and flashback() with more arguments take no call away from
# those of version 1.0, and are open to no more roles than those.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', extension => 0);
my $session = session($node);
my @positions = (
	"'0/1'", 'NULL', "'0/1'::pg_lsn", "'0/1'::text",
	"'0/1'::varchar", "'0/1'::name", 'now()', 'localtimestamp',
	'current_date');
my @calls;

for my $start (@positions)
{
	push @calls, $start, "start_at => $start, xids => '{1}'",
	  map { ("$start, $_", "$start, $_, '{t}', '{1}'") } @positions;
}

$session->query(<<'SQL');
CREATE EXTENSION pg_slotctl VERSION '1.0';
CREATE FUNCTION resolve(call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'CREATE OR REPLACE TEMP VIEW v AS SELECT FROM slotctl.' || call;
	RETURN (SELECT refobjid::regprocedure FROM pg_depend JOIN pg_rewrite r ON r.oid = objid
	        WHERE ev_class = 'v'::regclass AND refclassid = 'pg_proc'::regclass);
EXCEPTION WHEN ambiguous_function OR undefined_function THEN
	RETURN 'none';
END $$;
CREATE ROLE trusted; CREATE ROLE partly; CREATE ROLE other;
SELECT format('REVOKE ALL ON FUNCTION %1$s FROM PUBLIC; GRANT EXECUTE ON FUNCTION %1$s TO trusted', oid::regprocedure)
FROM pg_proc WHERE proname = 'flashback' \gexec
GRANT EXECUTE ON FUNCTION slotctl.flashback(text, text, text[], xid[]) TO partly;
SQL

sub resolved
{
	return split /\n/, $session->query(
		join '',
		map {
			(   "SELECT resolve(\$\$undo($_)\$\$);",
				"SELECT resolve(\$\$flashback($_)\$\$);")
		} @calls);
}

my @before = resolved();
$session->query('ALTER EXTENSION pg_slotctl UPDATE');
my @after = resolved();
my @worked = grep { $before[$_] ne 'none' } 0 .. $#before;

cmp_ok(scalar @worked, '>', 300, 'most forms of call work in 1.0');
is_deeply(
	[ @after[@worked] ],
	[ @before[@worked] ],
	'and reach the same function in 1.1');

is( $session->query(
		"SELECT proname, string_agg(DISTINCT role, ',') FROM pg_proc, unnest('{trusted,partly,other}'::text[]) role
		 WHERE pronargs = 7 AND proname IN ('undo', 'flashback') AND has_function_privilege(role, oid, 'EXECUTE')
		 GROUP BY 1 ORDER BY 1"),
	"flashback|trusted\nundo|other,partly,trusted",
	'a new form takes the right to call all old ones');
like(
	(run_command([ 'pg_dump', $node->connstr('postgres') ]))[0],
	qr/REVOKE ALL ON FUNCTION slotctl.flashback\(start_at anycompatible/,
	'and a dump keeps that');

# With a new argument, positions can be of any two types.
wait_for_history($node);
$session->query('CREATE TABLE t (id int PRIMARY KEY)');

sub forms
{
	my $lsn = mark($node);
	my $time = $session->query('SELECT clock_timestamp()');

	return (
		"'$lsn'", "'$time'",
		"'$lsn'::pg_lsn", "'$lsn'::text",
		"'$lsn'::varchar", "'$time'::timestamptz",
		"'$time'::timestamptz::timestamp");
}

my @starts = forms();
$session->query('INSERT INTO t VALUES (1)');
my @ends = forms();
$session->query('INSERT INTO t VALUES (2)');

sub undone
{
	my ($range) = @_;

	return join '',
	  $session->attempt(
		"BEGIN; SELECT slotctl.flashback($range, on_conflict => 'skip'); ROLLBACK"
	  );
}

is_deeply([ grep { undone($_) ne '2' } @starts ], [], 'every type of start');
is_deeply(
	[
		grep { undone($_) ne '1' } map {
			my $start = $_;
			map { "$start, $_" } @ends
		} @starts
	],
	[],
	'with every type of end');

done_testing();
