# Keepers let go of dead catalog rows before they burden the server.  The window
# shrinks only as far as decoding needs some of those rows.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Control qw(same_stream);
use SlotCtl::Process qw(suspend suspend_launcher resume);
use SlotCtl::Test;
use SlotCtl::Wal qw(truncate_pg_xact);
use Test::More;

my $node = start_node(
	'main', conf => '
	log_statement = none
	slotctl.history_max_catalog_size = 16MB
	slotctl.mark_interval = 1h');
my $keeper_xmin =
  "(SELECT max(age(catalog_xmin)) FROM pg_replication_slots WHERE plugin = 'pg_slotctl')";

# Creates and drops temporary tables, each in its own transaction.  In the name,
# %s stands for the table's number.
sub churn
{
	my ($count, $name, %opt) = @_;

	return sql(
		$node, "DO \$\$ BEGIN FOR i IN 1..$count LOOP
			EXECUTE format('CREATE TEMP TABLE $name (a int, b int) ON COMMIT DROP', i);
			COMMIT;
		END LOOP; END \$\$", %opt);
}

sub next_xid { return sql($node, 'SELECT pg_current_xact_id()::xid') }

sub wait_for_release
{
	my ($xid) = @_;

	return wait_until($node, "SELECT $keeper_xmin < age(xid '$xid')");
}

sub window
{
	my ($position) = @_;

	wait_for_history($node);
	return sql($node,
		"SELECT oldest_lsn <= '$position', limited_by FROM slotctl.history");
}

# The same name over and over, here and in a database without the extension.
sql($node,
	"CREATE DATABASE app; CREATE TYPE mood AS ENUM ('sad');
	 CREATE TABLE t (id int, m mood);
	 SELECT slotctl.disable_history(); SELECT slotctl.enable_history()");
mark($node);
my $control = SlotCtl::Control->new($node);
my $start = mark($node);
my $xid = next_xid();
sql($node,
	"BEGIN; CREATE TEMP TABLE mine AS SELECT 1 AS id;
	 INSERT INTO t SELECT id, 'sad' FROM mine; COMMIT; ANALYZE t");
my $end = now_lsn($node);
churn(1100, 'same', db => 'app');
mark($node) for 1 .. 3;
is(sql($node, "SELECT $keeper_xmin >= age(xid '$xid')"),
	't', "the keeper holds on while a user's slot holds the rows anyway");
$control->finish;

churn(400, 'same');
wait_for_release($xid);
is(window($start), 't|start',
	'rows of temporary tables and ANALYZE go, and the window stays');

# DDL that comes later is held as usual.
$xid = next_xid();
sql($node,
	"ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'; ALTER TABLE t RENAME id TO renamed;
	 VACUUM FREEZE");
crash($node);
is(window($start), 't|start', 'also after later DDL and a crash');
sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$start')");
same_stream(
	sql($node,
		"SELECT * FROM pg_logical_slot_get_changes('s', '$end', NULL);
		 SELECT FROM pg_drop_replication_slot('s')"),
	$control->stream($start, $end),
	'and a slot there is exact');

# Distinct names count only by their size.
my $after_ddl = mark($node);
sql($node, 'INSERT INTO t VALUES (2)');
my $before_churn = next_xid();
for my $batch (1 .. 11)
{
	churn(100, "distinct_${batch}_%s");
	mark($node);
}
is(window($start), 't|start', 'distinct names are held');

set_config($node, 'slotctl.history_max_catalog_size' => "'1MB'");
wait_for_release($before_churn);
is(window($start), 'f|catalog_size',
	'past history_max_catalog_size, the window starts after the DDL');
like(
	sql($node, 'SELECT detail FROM slotctl.history'),
	qr/history_max_catalog_size.*rows of pg_attribute/,
	'and the view says so');
sql($node, 'VACUUM FREEZE');
is( sql($node,
		"SELECT data FROM slotctl.decode('$after_ddl') WHERE data LIKE 'table%'"
	),
	'table public.t: INSERT: renamed[integer]:2 m[mood]:null',
	'but no later');
fails_with($node, "SELECT slotctl.decode('$start')",
	'55000', qr/HINT/, 'what lies before it is refused');
cmp_ok(sql($node, "SELECT $keeper_xmin"),
	'>', 100, 'the newest rows are still held');

# Nothing holds pg_xact for the transactions whose catalog rows have gone.
truncate_pg_xact($node);
like(
	sql($node,
		"SELECT oldest_lsn <= '$after_ddl', limited_by, detail FROM slotctl.history"
	),
	qr/^f\|unreadable\|.*pg_xact/,
	'the window ends where pg_xact does');
my $hint = hinted(
	fails_with(
		$node, "SELECT slotctl.decode('$after_ddl')",
		'55000', qr/pg_xact/, 'an earlier position is refused'));
is((attempt($node, "SELECT slotctl.decode('$hint')"))[1],
	'', 'and the hinted one is not');

# A value that names a temporary table needs that table's row.
sql($node, 'CREATE TABLE names (r regclass)');
$start = mark($node);
sql($node, "CREATE TEMP TABLE gone (); INSERT INTO names VALUES ('gone')");
$xid = next_xid();
churn(600, 'distinct_%s');
wait_for_release($xid);
is(window($start), 'f|catalog_size',
	'temporary tables matter where a column can refer to them');

# Transaction IDs, with a worker and without.
restart_with($node, 'autovacuum_freeze_max_age = 100000');
$start = mark($node);
my $burn = 'DO $$ BEGIN FOR i IN 1..55000 LOOP
	PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$';
sql($node, $burn);
wait_until($node, "SELECT $keeper_xmin <= 50000");
is(window($start), 'f|xid_age',
	'the window ends at half of autovacuum_freeze_max_age');

# All between two of the launcher's ticks, and then nothing more.
$start = mark($node);
my $launcher = suspend_launcher($node);
sql($node, $burn);
resume($launcher);
wait_until($node, "SELECT $keeper_xmin <= 50000");
is(window($start), 'f|xid_age', 'also after a burst');

# The first of the marks that this takes is written, and the next cycle fails.
my $locker = session($node);
my $lock = 'BEGIN; REINDEX INDEX slotctl.txn_lsn_time_create_lsn_idx';
my $workers =
  "FROM pg_stat_activity WHERE backend_type = 'pg_slotctl worker'";
my $blocked = "$workers AND wait_event_type = 'Lock'";
$start = mark($node);
suspend_launcher($node);
sql($node, $burn);
$locker->query($lock);
resume($launcher);
wait_until($node, "SELECT true $blocked");
suspend($launcher);
$locker->query('ROLLBACK');
wait_until($node, "SELECT count(*) = 0 $workers");
$locker->query($lock);
resume($launcher);
wait_until($node, "SELECT pg_terminate_backend(pid) $blocked");
$locker->query('ROLLBACK');
wait_until($node, "SELECT $keeper_xmin <= 50000");
is(window($start), 'f|xid_age', 'also if a cycle fails on the way');
$locker->quit;

# An interrupted DROP DATABASE can leave datconnlimit = -2, and the keeper too.
sql($node, 'CREATE DATABASE half TEMPLATE postgres');
wait_for_history($node, db => 'half');
sql($node, "UPDATE pg_database SET datconnlimit = -2 WHERE datname = 'half'");
sql($node, $burn);
wait_until($node, "SELECT $keeper_xmin <= 50000");
is( sql($node,
		"SELECT age(catalog_xmin) <= 50000 FROM pg_replication_slots WHERE database = 'half'"
	),
	't',
	'also in a database that is half dropped');
sql($node, 'DROP DATABASE half');

restart_with(
	$node,
	'max_worker_processes = 1',
	'max_logical_replication_workers = 0');
sql($node, $burn);
wait_until($node, "SELECT $keeper_xmin <= 50000");
is( sql($node, 'SELECT oldest_lsn IS NULL, limited_by FROM slotctl.history'),
	't|xid_age',
	'also where no worker can run');

done_testing();
