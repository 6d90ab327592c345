# A worker that is ended costs one cycle.  Only failures that last are reported.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $before = mark($node);

my $blocker = session($node);
$blocker->query('BEGIN; REINDEX INDEX slotctl.txn_lsn_time_create_lsn_idx');
my $caller = session($node);
$caller->start('SELECT slotctl.mark()');
wait_until(
	$node,
	"SELECT bool_or(pg_terminate_backend(pid)) FROM pg_stat_activity
	 WHERE backend_type = 'pg_slotctl worker' AND wait_event_type = 'Lock'");
like(
	($caller->finish)[1],
	qr/The worker exited before it was done/,
	'the caller is told');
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
