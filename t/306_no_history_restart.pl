# A slot that was proven from the WAL keeps its xmin across a restart, so that a
# later rewrite of the catalogs leaves mappings for its first transactions.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', preload => 0);

# A query on a standby keeps the rewrite from freezing the catalog rows.
sql($node,
	"CREATE TABLE t (a int);
	 SELECT pg_create_physical_replication_slot('standby', true)");
my $standby = start_standby('standby', $node,
	conf => "hot_standby_feedback = on\nprimary_slot_name = standby");
my $report = session($standby);
$report->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
wait_until($node, 'SELECT xmin IS NOT NULL FROM pg_replication_slots');

sql($node, 'CHECKPOINT');
my $start = now_lsn($node);
sql($node,
	"BEGIN; ALTER TABLE t ADD b text; INSERT INTO t VALUES (1, 'x'); COMMIT");
sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$start')");
sql($node,
	"BEGIN; CREATE TABLE u (a int); INSERT INTO u VALUES (2); PREPARE TRANSACTION 'p'"
);
$node->restart;

sql($node, "ALTER TABLE t DROP b; COMMIT PREPARED 'p'");
sql($node, 'VACUUM FULL pg_class; VACUUM FULL pg_attribute');
is( peek($node, 's'),
	"table public.t: INSERT: a[integer]:1 b[text]:'x'\ntable public.u: INSERT: a[integer]:2",
	'no column is lost');
$report->quit;

done_testing();
