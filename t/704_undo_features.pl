# Undoing changes to tables that use what only some servers have.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $session = session($node);

# Runs SQL that needs an optional part of the server; reports a skip if it fails.
sub has
{
	my ($sql) = @_;
	my ($error) = ($session->attempt($sql))[1] =~ /(ERROR.*)/;

	Test::More->builder->skip($error) if $error;
	return not $error;
}

# Makes a change to table t, and takes it back by undo_sql and by flashback().
sub round_trip
{
	my ($name, $columns, $rows, $change) = @_;
	my $content = 'SELECT t::text FROM t ORDER BY t::text COLLATE "C";';
	my $before = $session->query(
		"DROP TABLE IF EXISTS t; CREATE TABLE t ($columns);
		 ALTER TABLE t REPLICA IDENTITY FULL;
		 INSERT INTO t VALUES $rows; $content");
	my $start = mark($node);
	my $undo = $session->query(
		"$change; SELECT undo_sql FROM slotctl.changes('$start')
		 ORDER BY commit_lsn DESC, change_no DESC");

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is( $session->query(
			"BEGIN; SET LOCAL xmloption = document; SET LOCAL search_path = '';
			 $undo RESET search_path; $content ROLLBACK"),
		$before,
		"$name: undo_sql");
	is( $session->query("SELECT FROM slotctl.flashback('$start'); $content")
		  =~ s/^\n//r,
		$before,
		"$name: flashback()");
	return $start;
}

round_trip(
	'xml', 'x xml, a int',
	"('text<a/>', 1), ('<a></a>', 1), ('<a/>', 1)",
	"UPDATE t SET a = 2 WHERE x::text = '<a/>'; DELETE FROM t WHERE a = 1"
) if has("SELECT xml '<a/>'");

round_trip(
	'a loose collation',
	'a text COLLATE loose',
	"('a')",
	"INSERT INTO t VALUES ('A')")
  if has(
	"CREATE COLLATION loose (provider = icu, locale = '\@colStrength=secondary',
	                         deterministic = false)");

round_trip(
	'types of extensions',
	'k citext PRIMARY KEY, h hstore',
	"('a', 'x=>1'), ('b', NULL)",
	"UPDATE t SET k = upper(k), h = 'y=>NULL'"
) if has('CREATE EXTENSION citext; CREATE EXTENSION hstore');

my $start = round_trip(
	'a deferrable constraint',
	'a int UNIQUE '
	  . (major() >= 15 ? 'NULLS NOT DISTINCT' : '')
	  . ' DEFERRABLE',
	'(NULL), (1)',
	'DELETE FROM t');

if (major() >= 15)
{
	fails_with(
		$node, "DELETE FROM t WHERE a = 1;
		SELECT slotctl.flashback('$start', (SELECT commit_lsn + 1 FROM slotctl.changes('$start') LIMIT 1))",
		'23505', qr/t_a_key/, 'nulls that are not distinct conflict');

	$start = mark($node);
	$session->query(
		'DELETE FROM t;
		 CREATE ROLE repairer LOGIN REPLICATION;
		 GRANT ALL ON t TO repairer;
		 GRANT SET ON PARAMETER session_replication_role TO repairer');
	is( sql($node, "SELECT slotctl.flashback('$start')", user => 'repairer'),
		1,
		'the right to silence triggers can be granted');
}

if (major() >= 18)
{
	$start = round_trip(
		'a virtual column',
		'a int, v int GENERATED ALWAYS AS (a + 1) VIRTUAL',
		'(1), (2)', 'UPDATE t SET a = 5; DELETE FROM t');
	is( $session->query(
			"SELECT new_row, note FROM slotctl.changes('$start') LIMIT 1"),
		'{"a": 5}|no value for v: virtual generated column',
		'a virtual column is absent, and noted');

	$session->query(
		"CREATE TABLE room (id int4range, during int4range, PRIMARY KEY (id, during WITHOUT OVERLAPS));
		 CREATE TABLE stay (id int4range, during int4range, FOREIGN KEY (id, PERIOD during) REFERENCES room);
		 INSERT INTO room VALUES ('[1,2)', '[0,5)')");
	$start = mark($node);
	$session->query(
		"INSERT INTO room VALUES ('[1,2)', '[5,9)');
		 INSERT INTO stay VALUES ('[1,2)', '[3,7)'), ('[1,2)', '[1,2)')");
	fails_with($node,
		"SELECT slotctl.flashback('$start', tables => '{room}')",
		'23503', qr/stay/, 'a period must stay covered');
	is($session->query("SELECT slotctl.flashback('$start')"),
		3, 'which it does if all is undone');
}

done_testing();
