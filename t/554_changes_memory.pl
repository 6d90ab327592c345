# A large transaction takes little memory, keeps its order, and can be cancelled.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Process qw(has_proc kilobytes);
use SlotCtl::Test;
use Test::More;

plan skip_all => 'needs /proc' unless has_proc();

my $node = start_node(
	'main', conf => 'work_mem = 64kB
logical_decoding_work_mem = 64kB
slotctl.max_parallel_decoders = 1
jit = off');
my $rows = 20_000;
my $little = 30 * 1024;

# Each change leans on the one before, so only the right order undoes them.
sql($node,
	"CREATE TABLE t (id int PRIMARY KEY, n int, pad text);
	 ALTER TABLE t REPLICA IDENTITY FULL;
	 INSERT INTO t SELECT g, 0, '' FROM generate_series(1, $rows / 10) g");
my $start = mark($node);
sql($node,
		'BEGIN;'
	  . "UPDATE t SET n = n + 1, pad = repeat(n::text, 1500);" x 10
	  . 'COMMIT');

# The rows come to over 150MB.
my $session = session($node);
$session->query(
	"BEGIN;
	 DECLARE c NO SCROLL CURSOR FOR SELECT * FROM slotctl.change_log WHERE commit_lsn >= '$start';
	 MOVE 18000 IN c");
my $worker = sql($node,
	"SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_slotctl decoder'"
);
cmp_ok(kilobytes($worker), '<', $little, 'the worker holds little');
cmp_ok(kilobytes($session->pid), '<', $little, 'and so does the reader');
$session->query('COMMIT');

# The script comes to over 50MB.
is( $session->query(
		"SELECT count(*) FROM slotctl.undo('$start') line WHERE line ~ '^DO'"
	),
	$rows,
	'the script has every change');
$session->query(
	"BEGIN; DECLARE c CURSOR FOR SELECT slotctl.undo('$start'); MOVE 18000 IN c"
);
cmp_ok(kilobytes($session->pid), '<', $little, 'and takes little memory');
$session->query('COMMIT');

# Hold flashback() up at the row that it comes to last.
my $blocker = session($node);
$blocker->query('BEGIN; SELECT FROM t WHERE id = 1 FOR UPDATE');
$session->start("SELECT slotctl.flashback('$start')");
wait_until_blocked($node, $session);
cmp_ok(kilobytes($session->pid), '<', $little, 'flashback() holds little');
isnt(leftovers($node), '', 'and the rest is in a file');
sql($node, 'SELECT pg_cancel_backend(' . $session->pid . ')');
like(($session->finish)[1], qr/57014/, 'it can be cancelled');
is(leftovers($node), '', 'which leaves nothing behind');
is($session->query('SELECT min(n) FROM t'), 10, 'and nothing undone');
$blocker->query('COMMIT');

is($session->query("SELECT slotctl.flashback('$start')"),
	$rows, 'it undoes every change');
is($session->query("SELECT count(*) FROM t WHERE n <> 0 OR pad <> ''"),
	0, 'in the right order');

done_testing();
