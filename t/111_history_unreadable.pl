# A command or tool that makes earlier WAL unreadable moves the window's start
# at once, and the view gives the reason.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Process qw(suspend_launcher resume);
use SlotCtl::Test;
use SlotCtl::Wal qw(switch_wal);
use Test::More;

my $node = start_node('main', conf => 'slotctl.mark_interval = 1h');

sub create_slot
{
	return "SELECT slotctl.create_slot('s', 'test_decoding', '$_[0]')";
}

# Checks that the window has moved past $start for the reason given, and that a
# slot at its new start gets a row that is written afterwards.
sub window_has_moved
{
	my ($start, $reason, $event, %opt) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	mark($node, %opt);
	wait_for_history($node, %opt);
	like(
		sql($node,
			"SELECT oldest_lsn > '$start', limited_by, detail FROM slotctl.history",
			%opt),
		qr/^t\|unreadable\|.*$reason/,
		"$event moves the window, with the reason");
	sql($node,
		"INSERT INTO t VALUES (2);
		 SELECT slotctl.create_slot('s', 'test_decoding', oldest_lsn) FROM slotctl.history",
		%opt);
	is(ids(peek($node, 's', %opt)), 2, 'the new window works');
	sql($node, "SELECT pg_drop_replication_slot('s')");
	return;
}

sub includes
{
	my ($position, %opt) = @_;

	return sql(
		$node,
		"SELECT coalesce(oldest_lsn <= '$position', false) FROM slotctl.history",
		%opt);
}

# Moving the database.
my %app = (db => 'app');
my $directory = PostgreSQL::Test::Utils::tempdir();
sql($node,
	"CREATE DATABASE app; CREATE TABLESPACE other LOCATION '$directory'");
sql($node, 'CREATE EXTENSION pg_slotctl; CREATE TABLE t (id int)', %app);
my $start = mark($node, %app);
my $elsewhere = mark($node);
sql($node, 'INSERT INTO t VALUES (1)', %app);

sql($node, 'ALTER DATABASE app SET TABLESPACE other');
my $launcher = suspend_launcher($node);
is(includes($start, %app), 'f', 'a move shows at once');
my $hint = hinted(
	fails_with(
		$node, create_slot($start), '55000',
		qr/another tablespace/,
		'a slot from before it is refused', %app));
is( sql($node,
		create_slot($hint)
		  . " IS NOT NULL; SELECT FROM pg_drop_replication_slot('s')",
		%app),
	't',
	'and the hinted position is not');
fails_with(
	$node, "SELECT slotctl.decode('$start')",
	'55000',
	qr/another tablespace/,
	'so is a range', %app);
resume($launcher);
window_has_moved($start, 'another tablespace', 'moving the database', %app);
is(includes($elsewhere), 't', 'other databases keep their windows');

$start = mark($node, %app);
sql($node, 'INSERT INTO t VALUES (1)', %app);
sql($node, 'ALTER DATABASE app SET TABLESPACE pg_default');
window_has_moved($start, 'another tablespace', 'moving it back', %app);
sql($node, 'DROP DATABASE app');

# A user catalog table.
sql($node,
	'CREATE TABLE t (id int); CREATE TABLE c (x int) WITH (user_catalog_table)'
);
$start = mark($node);
sql($node,
	'INSERT INTO t VALUES (1); INSERT INTO c VALUES (1); ALTER TABLE c ADD y int; VACUUM FULL c'
);
is(includes($start), 't', 'altering a user catalog table does no harm');
sql($node, 'DROP TABLE c; VACUUM');
is(includes($start), 'f', 'dropping it shows at once');
$hint = hinted(
	fails_with(
		$node, create_slot($start), '55000',
		qr/User catalog table c was dropped/,
		'a slot from before that is refused'));
sql($node, create_slot($hint));
is(peek($node, 's'), '', 'and the hinted position can be read');
sql($node, "SELECT pg_drop_replication_slot('s')");
window_has_moved($start, 'table c was dropped.*undo still reach',
	'dropping it');

# An older transaction still runs at the restart point, which follows the drop.
my ($older, $younger) = (session($node), session($node));
sql($node, 'CREATE TABLE c (x int) WITH (user_catalog_table)');
$older->query('BEGIN; SELECT pg_current_xact_id()');
sql($node, 'DROP TABLE c');
mark($node);
$younger->query('BEGIN; SELECT pg_current_xact_id()');
$older->query('COMMIT');
mark($node);
$younger->query('COMMIT');
window_has_moved($start, 'table c was dropped', 'a drop among transactions');

# A refresh writes to a table of its own, with the view's options, and drops it.
# Decoding opens that table if the view's query runs a command.
sql($node, <<'SQL');
CREATE FUNCTION one() RETURNS int LANGUAGE plpgsql AS 'BEGIN PERFORM; RETURN 1; END';
CREATE MATERIALIZED VIEW m WITH (user_catalog_table) AS SELECT one();
SQL
$start = mark($node);
sql($node,
	"SELECT pg_create_logical_replication_slot('plain', 'test_decoding');
	 INSERT INTO t VALUES (1); REFRESH MATERIALIZED VIEW m");
like(
	(   attempt(
			$node, "SELECT pg_logical_slot_peek_changes('plain', NULL, NULL)")
	)[1],
	qr/could not find pg_class entry/,
	'an ordinary slot fails on the refresh of a user catalog');
sql($node, "SELECT pg_drop_replication_slot('plain')");
is(ids(sql($node, "SELECT data FROM slotctl.decode('$start')")),
	1, 'a range passes it');
fails_with(
	$node, create_slot($start), '55000',
	qr/view m was refreshed/,
	'a slot is refused');
window_has_moved($start, 'view m was refreshed', 'the refresh');

# Tools and settings.
$start = mark($node);
sql($node, 'INSERT INTO t VALUES (1)');
$node->stop;
system_or_bail('pg_resetwal', $node->data_dir);
$node->start;
is(includes($start), 'f', 'pg_resetwal shows at once');
window_has_moved($start, 'pg_resetwal', 'it');

$start = mark($node);
sql($node, 'INSERT INTO t VALUES (1)');
my $segment = sql($node, 'SELECT pg_walfile_name(pg_current_wal_lsn())');
switch_wal($node, 2);
unlink $node->data_dir . "/pg_wal/$segment" or die "$segment: $!";
window_has_moved($start, 'by hand', 'removing a segment');

$start = mark($node);
$launcher = suspend_launcher($node);
sql($node,
	'SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
resume($launcher);
window_has_moved($start, 'keeper was dropped', 'dropping the keeper');

done_testing();
