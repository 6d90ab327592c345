# A slot that was proven from the WAL forgets its older xmin in a restart.  A
# rewrite of the catalogs then leaves no mappings for its first transactions,
# but needs none, since it freezes their rows.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', preload => 0, conf => 'autovacuum = off');

sql($node, 'CREATE TABLE t (a int); CHECKPOINT');
my $start = now_lsn($node);
sql($node,
	"BEGIN; ALTER TABLE t ADD b text; INSERT INTO t VALUES (1, 'x'); COMMIT");

# All that can hold back freezing from before a restart, and from after it.
sql($node,
	"BEGIN; CREATE TABLE u (a int); INSERT INTO u VALUES (2); PREPARE TRANSACTION 'p'"
);
sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$start')");
$node->restart;
my $reader = session($node);
$reader->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');

sql($node, "ALTER TABLE t DROP b; COMMIT PREPARED 'p'");
sql($node, 'VACUUM FULL pg_class; VACUUM FULL pg_attribute');
is( peek($node, 's'),
	"table public.t: INSERT: a[integer]:1 b[text]:'x'\ntable public.u: INSERT: a[integer]:2",
	'no column is lost');
$reader->quit;

done_testing();
