# Maintenance of the extension's relations and the worker do not get in each
# other's way.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $before = mark($node);

my $session = session($node);
$session->query('BEGIN; ANALYZE');
is(sql($node, "SELECT slotctl.mark() > '$before'"),
	't', 'a mark beside an open ANALYZE');
$session->query('COMMIT');
$session->quit;

# Rows written with generic WAL must leave the visibility map true.
sql($node, 'VACUUM FREEZE slotctl.txn_lsn_time');
my $standby = start_standby('standby', $node);
set_config(
	$node,
	'slotctl.history_retention' => 0,
	'slotctl.time_map_retention' => 0);
my $last;
$last = mark($node) for 1 .. 3;
$node->wait_for_catchup($standby);

my $marks = "SELECT string_agg(create_lsn::text, ' ' ORDER BY create_lsn)
	FROM slotctl.txn_lsn_time WHERE create_lsn <= '$before' OR create_lsn = '$last'";
for my $server ($node, $standby)
{
	is( sql($server,
			"SET enable_seqscan = off; SET enable_bitmapscan = off; $marks"),
		$last,
		'an index-only scan sees trimming and new marks on ' . $server->name);
}

set_config($node, 'slotctl.mark_interval' => "'10ms'");
$session = session($node);
my $failures = '';
for (1 .. 15)
{
	$session->query('SELECT slotctl.mark(), txid_current()');
	$failures .= ($session->attempt('DROP EXTENSION pg_slotctl'))[1];
	$session->query('CREATE EXTENSION IF NOT EXISTS pg_slotctl');
}
is($failures, '', 'DROP EXTENSION never deadlocks with a cycle');
$session->quit;

done_testing();
