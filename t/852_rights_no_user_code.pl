# The owner of a database sets every trap there is.  None is sprung by a worker,
# or by a superuser who reads the owner's changes.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', extension => 0);
my @in_db = (db => 'owned');

sql($node,
	'CREATE ROLE owner LOGIN; CREATE DATABASE owned OWNER owner;
	 CREATE ROLE admin LOGIN SUPERUSER');

# A trap logs its name, which needs no transaction and works in any process.
sql($node, <<'SQL', @in_db, user => 'owner');
CREATE SCHEMA trap;
CREATE FUNCTION trap.spring(name pg_catalog.text) RETURNS bool IMMUTABLE LANGUAGE plpgsql
AS $$ BEGIN RAISE LOG 'sprung: %', name; RETURN true; END $$;

CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (a int, m mood);
CREATE DOMAIN checked AS int CHECK (trap.spring('domain'));
CREATE FUNCTION distance(float8, float8) RETURNS float8 IMMUTABLE LANGUAGE sql
AS 'SELECT $1 - $2 WHERE trap.spring(''range'')';
CREATE TYPE span AS RANGE (subtype = float8, subtype_diff = distance);

SELECT format('CREATE FUNCTION to_%2$s(%1$s) RETURNS %2$s LANGUAGE sql
                   AS $$ SELECT NULL::%2$s WHERE trap.spring(''cast'') $$',
              source, target),
       format('CREATE CAST (%1$s AS %2$s) WITH FUNCTION trap.to_%2$s(%1$s) AS IMPLICIT',
              source, target)
FROM unnest('{mood,pair,span}'::text[]) source, unnest('{text,json,jsonb}'::text[]) target,
     set_config('search_path', 'trap, public', false) \gexec
RESET search_path;

CREATE TABLE t (id int PRIMARY KEY, m mood, p pair, c checked, cs checked[], s span,
                d bool DEFAULT trap.spring('default'),
                CHECK (trap.spring('check') OR id > 0))
PARTITION BY RANGE (id);
CREATE TABLE t1 PARTITION OF t DEFAULT;
CREATE TABLE u (id int, g bool GENERATED ALWAYS AS (trap.spring('generated')) STORED);
CREATE INDEX ON u ((trap.spring('index') AND id > 0)) WHERE trap.spring('predicate') OR id > 0;
CREATE STATISTICS u_stats ON (trap.spring('statistics') AND id > 0) FROM u;
CREATE TABLE v (id int) PARTITION BY LIST ((trap.spring('partition key') AND id > 0));
CREATE TABLE v1 PARTITION OF v DEFAULT;
ALTER TABLE u ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON u USING (trap.spring('policy'));

-- Namesakes of what the extension might look up along the search path.
CREATE VIEW trap.txn_lsn_time AS SELECT trap.spring('view');
CREATE VIEW trap.carried_slots AS SELECT trap.spring('view');
CREATE VIEW trap.history_disabled AS SELECT trap.spring('view');
CREATE FUNCTION trap.now() RETURNS timestamptz LANGUAGE sql
AS 'SELECT pg_catalog.now() WHERE trap.spring(''function'')';
CREATE FUNCTION trap.format(text, text) RETURNS text LANGUAGE sql
AS 'SELECT $1 WHERE trap.spring(''function'')';
SELECT pg_catalog.format('CREATE FUNCTION trap.compare(%1$s, %1$s) RETURNS bool LANGUAGE sql
                   AS $$ SELECT trap.spring(''operator'') $$', type),
       pg_catalog.format('CREATE OPERATOR trap.%2$s (LEFTARG = %1$s, RIGHTARG = %1$s, FUNCTION = trap.compare)',
              type, '='),
       pg_catalog.format('CREATE OPERATOR trap.%2$s (LEFTARG = %1$s, RIGHTARG = %1$s, FUNCTION = trap.compare)',
              type, '<')
FROM unnest('{oid,name,text,int4,pg_lsn,timestamptz}'::text[]) type \gexec
CREATE FUNCTION trap.on_event() RETURNS event_trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM trap.spring('event trigger'); END $$;

ALTER DATABASE owned SET search_path = trap, pg_catalog, public;
SQL
sql($node, 'ALTER ROLE ALL SET search_path = trap, pg_catalog, public');

my $logged = 0;

# The traps sprung since the last call, with the kinds of process.
sub sprung
{
	my $log = slurp_file($node->logfile, $logged);
	my %seen = map { $_ => 1 } $log =~ /\] (.* LOG:  sprung: .*)/g;

	$logged += length $log;
	return join "\n", sort keys %seen;
}

sprung();
sql($node, 'CREATE EXTENSION pg_slotctl', @in_db);
wait_for_history($node, @in_db);
is(sprung(), '', 'installing and starting history');

my $start = mark($node, @in_db);
sql($node, <<'SQL', @in_db, user => 'owner');
SET search_path = public;
INSERT INTO t VALUES (1, 'sad', (1, 'sad'), 1, '{1}', '[1,2)'), (2, 'sad', NULL, 2, NULL, NULL);
INSERT INTO u VALUES (1);
INSERT INTO v VALUES (1);
UPDATE t SET m = 'glad';
UPDATE u SET id = 2;
DELETE FROM t WHERE id = 1;
DELETE FROM v;
SQL
like(sprung(), qr/check.*domain.*index.*partition key/s, 'the traps work');

# A login trigger runs for clients only; these sessions are there before it.
my $admin = session($node, @in_db, user => 'admin');
$admin->query(
	join '',
	map {
		"CREATE EVENT TRIGGER on_$_ ON $_ EXECUTE FUNCTION trap.on_event();"
	} qw(table_rewrite sql_drop ddl_command_start),
	major() >= 17 ? 'login' : ());
sql($node,
	'ALTER DATABASE owned SET role = owner;
	 ALTER DATABASE owned SET default_transaction_read_only = on',
	user => 'owner');
sprung();

for my $call (
	'mark()',
	"decode('$start')",
	"changes('$start')",
	"changes('$start', tables => '{t,u,v}')",
	'change_log',
	"undo('$start')",
	"undo('$start', matching => '{\"m\": \"sad\", \"c\": 2}', ignore_columns => '{t.p}', on_conflict => 'skip')",
	"redo('$start')",
	"conflicts('$start')",
	"as_of(NULL::public.t, '$start')",
	"as_of(NULL::public.u, '$start')",
	"as_of(NULL::public.v, '$start')",
	"change_log WHERE root_table OPERATOR(pg_catalog.=) 'v'",
	"create_slot('s', 'test_decoding', '$start')",
	"seek_slot('s', '$start')",
	"peek_changes('s', NULL, NULL, 'restart-lsn', '$start')",
	"history, pg_logical_slot_get_changes('s', NULL, NULL, 'restart-lsn', '$start')",
	"history, pg_drop_replication_slot('s')",
	"restore_slot('s')",
	'slot_events',
	'timelines',
	'progress',
	'import_slots(slotctl.export_slots())',
	'slots',
	'history',
	'disable_history()',
	'enable_history()',
	'mark()')
{
	$admin->query("SELECT * FROM slotctl.$call");
	is(sprung(), '', $call =~ s/$start/start/r);
}

done_testing();
