# A worker that is ended costs one cycle.  Only failures that last are reported.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $before = mark($node);

# Slots that go while the worker writes their metadata cost no cycle at all.
# Flushing gives them the time to.
set_config($node, fsync => 'on');
my $churner = session($node);
$churner->start(
	"SELECT pg_create_logical_replication_slot('s' || g, 'test_decoding') FROM generate_series(1, 8) g;
	 SELECT pg_drop_replication_slot('s' || g) FROM generate_series(1, 8) g;" x 8
);
my ($marker, $failures) = (session($node), '');
$failures .= ($marker->attempt('SELECT slotctl.mark()'))[1] for 1 .. 40;
$churner->output;
is($failures, '', 'marks go on while slots are created and dropped');
set_config($node, fsync => 'off');

my ($blocker, $caller) = (session($node), session($node));

# Blocks a call's worker and ends it.  Returns what the caller is told.
sub end_worker
{
	# After this no cycle is due, so the worker that is ended is the caller's.
	mark($node);
	$blocker->query(
		'BEGIN; REINDEX INDEX slotctl.txn_lsn_time_create_lsn_idx');
	$caller->start('SELECT slotctl.mark()');
	wait_until(
		$node,
		"SELECT bool_or(pg_terminate_backend(pid)) FROM pg_stat_activity
		 WHERE backend_type = 'pg_slotctl worker' AND wait_event_type = 'Lock'"
	);
	return ($caller->finish)[1];
}

# A worker gives up on a lock after a second, which may be before we end it.
my $told;
await(
	'a worker is ended in time',
	sub {
		$blocker->query('ROLLBACK') if defined $told;
		($told = end_worker()) !~ /lock timeout/;
	});
like($told, qr/The worker exited before it was done/, 'the caller is told');
$caller->quit;
ok(!$node->log_contains(qr/history is stalled.*\n.*The worker exited/),
	'one failed cycle is not logged');

await(
	'the launcher warns',
	sub {
		attempt($node, 'SELECT slotctl.mark()');
		$node->log_contains(qr/WARNING: +history is stalled/);
	});
ok($node->log_contains(qr/history is stalled.*\n.*lock timeout/),
	'a lock that stays is');
$blocker->query('COMMIT');
$blocker->quit;

is(sql($node, "SELECT slotctl.mark() > '$before'"), 't', 'marks go on');

done_testing();
