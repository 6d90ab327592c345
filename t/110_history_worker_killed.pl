# A cycle whose worker is ended is reported, also right after a good cycle, and
# history goes on.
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
ok( $node->wait_for_log(
		qr/WARNING: +history is stalled.*\n.*The worker exited before it was done/
	),
	'the launcher warns');
$caller->finish;
$caller->quit;
$blocker->query('COMMIT');
$blocker->quit;

is(sql($node, "SELECT slotctl.mark() > '$before'"), 't', 'marks go on');

done_testing();
