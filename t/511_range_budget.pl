# Ranges leave the workers and the slot that history and an undo need, make do
# with fewer decoders, and wait a little before they refuse.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

my $node = start_node(
	'main', conf => 'slotctl.mark_distance = 64kB
slotctl.max_parallel_decoders = 3
max_logical_replication_workers = 0
max_replication_slots = 7
max_worker_processes = 8
log_min_messages = debug1');
my $admin = session($node);
my $decoders = "pg_stat_activity WHERE backend_type = 'pg_slotctl decoder'";

# Little WAL that makes 120MB of rows, far more than the queues hold.
$admin->query(
	'CREATE TABLE wide (pad text); CREATE TABLE t (id int PRIMARY KEY)');
my $start = mark($node);
$admin->query(
	"INSERT INTO wide SELECT repeat('x', 100000) FROM generate_series(1, 20);"
	  x 60);
my $end = mark($node);
my $range = "slotctl.changes('$start', '$end')";

sub decoders_used
{
	my $session = session($node);
	my $pid = $session->pid;
	my $rows = $session->query("SELECT count(*) FROM $range");
	my $count = () = slurp_file($node->logfile) =~
	  /\bregistering background worker "pg_slotctl decoder for PID $pid"/g;

	return "$rows rows by $count";
}

sub can_undo
{
	my ($name) = @_;
	my $before = now_lsn($node);

	$admin->query('INSERT INTO t VALUES (1)');
	return is(sql($node, "SELECT slotctl.flashback('$before')"), 1, $name);
}

sub take_slots
{
	my @numbers = @_;

	$admin->query("SELECT pg_create_physical_replication_slot('s$_')")
	  for @numbers;
	return;
}

is( decoders_used(),
	'1200 rows by 3',
	'with room, as many decoders as allowed');
take_slots(1, 2);
is(decoders_used(), '1200 rows by 2', 'fewer where four slots are free');
take_slots(3, 4);
is(decoders_used(), '1200 rows by 1', 'one where two are');

take_slots(5);
my $waiter = session($node);
$waiter->start("SELECT count(*) FROM $range");
can_undo('an undo gets the last slot');
like(
	($waiter->finish)[1],
	qr/53400.*kept for an undo.*max_replication_slots/s,
	'and an ordinary range does not');

my $pid = $waiter->pid;
$waiter->start("SELECT count(*) FROM $range");
wait_until($node,
	"SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = $pid"
);
$admin->query("SELECT pg_drop_replication_slot('s5')");
is($waiter->output, 1200, 'a range waits for a slot to come free');
$admin->query("SELECT pg_drop_replication_slot('s$_')") for 1 .. 4;

# More cursors than the server has workers or slots.
my @cursors = map { session($node) } 1 .. 8;
$_->query(
	"BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT redo_sql FROM $range; MOVE 1 IN c"
) for @cursors;
like(mark($node), qr{/}, 'open cursors do not stall history');
can_undo('nor block an undo');
is($cursors[0]->query("MOVE ALL IN c;\n\\echo :ROW_COUNT\n"),
	1199, 'and the first of them goes on');
$_->quit for @cursors;

# The launcher leaves one worker, which a range can only borrow.
restart_with(
	$node,
	'max_worker_processes = 2',
	'slotctl.mark_interval = 1h',
	'slotctl.mark_distance = 16MB');
$admin = session($node);
is( $admin->query(
		"SELECT FROM slotctl.create_slot('new', 'test_decoding', '$start');
		 SELECT count(*) FROM $range"),
	1200,
	"a range waits for history's worker to finish");

# The reader is never idle, and would take half a minute to finish.
my $reader = session($node);
my $moved = 0;
$reader->query(
	"BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT redo_sql FROM $range");
$moved += $reader->query("MOVE 4 IN c;\n\\echo :ROW_COUNT\n");
$admin->start('SELECT slotctl.mark()');
$moved += $reader->query("MOVE 4 IN c;\n\\echo :ROW_COUNT\n")
  until $admin->has_answered(0.1);
like($admin->output, qr{/}, 'history gets its worker back from a busy range');
cmp_ok($moved, '<', 1000, 'before that has ended');
is($moved + $reader->query("MOVE ALL IN c;\n\\echo :ROW_COUNT\n"),
	1200, 'and the range then gives the rest');

done_testing();
