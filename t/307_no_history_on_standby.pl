# Without history, a slot on a standby is refused a transaction that wrote after
# its own DDL: a rewrite of a catalog on the primary could make it lose columns.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

plan skip_all => 'a standby decodes from PostgreSQL 16 on' if major() < 16;

my $primary = start_node('primary', preload => 0, conf => 'autovacuum = off');
sql($primary, "SELECT pg_create_physical_replication_slot('standby', true)");
my $standby = start_standby('standby', $primary,
	conf => "hot_standby_feedback = on\nprimary_slot_name = standby");

sub create
{
	return "SELECT slotctl.create_slot('$_[0]', 'test_decoding', '$_[1]')";
}

sql($primary, 'CREATE TABLE t (a int); CHECKPOINT');

# The old snapshot keeps the rewrite from freezing the new columns' rows.
my $reader = session($primary);
$reader->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my $before = now_lsn($primary);
sql($primary,
	"BEGIN; ALTER TABLE t ADD b text; INSERT INTO t VALUES (1, 'x'); COMMIT");
$primary->wait_for_catchup($standby);

fails_with(
	$standby, create('early', $before),
	'55000',
	qr/also ran DDL/,
	'the slot is refused');
like(
	sql($standby, "SELECT data FROM slotctl.decode('$before')"),
	qr/a\[integer\]:1 b\[text\]:'x'/,
	'a range is not');

my $after = now_lsn($primary);
sql($primary, 'ALTER TABLE t ADD c text');
sql($primary, "INSERT INTO t VALUES (2, 'y', 'z')");
$primary->wait_for_catchup($standby);
sql($standby, create('late', $after));
sql($primary, 'VACUUM FULL pg_class; VACUUM FULL pg_attribute');
$primary->wait_for_catchup($standby);
is( peek($standby, 'late'),
	"table public.t: INSERT: a[integer]:2 b[text]:'y' c[text]:'z'",
	'DDL in a transaction of its own does no harm');
$reader->quit;

done_testing();
