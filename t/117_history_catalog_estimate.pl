# The launcher counts the dead catalog rows that keepers hold: all of those,
# and no others.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node(
	'main', conf => '
	log_statement = none
	slotctl.history_max_catalog_size = 16MB
	slotctl.mark_interval = 1h');

sub begin_anew
{
	sql($node,
		'SELECT slotctl.disable_history(); SELECT slotctl.enable_history()');
	wait_for_history($node);
	return mark($node);
}

sub window_reaches
{
	my ($position) = @_;

	return sql($node,
		"SELECT oldest_lsn <= '$position', limited_by FROM slotctl.history");
}

# Large objects are catalog rows too, but cause no invalidation messages.
sql($node, 'CREATE TABLE t (id int)');
my $start = begin_anew();
my $xid = sql($node, 'SELECT pg_current_xact_id()::xid');
sql($node, "SELECT lo_unlink(lo_from_bytea(0, repeat('x', 10000000)::bytea))")
  for 1 .. 4;
wait_until($node,
	"SELECT age(catalog_xmin) < age(xid '$xid') FROM pg_replication_slots");
is(window_reaches($start), 't|start',
	'the rows of dropped large objects go, and the window stays');

# A nightly job, whose earlier runs have left the window.
sub run_job
{
	my ($statements) = @_;

	sql($node, "DO \$\$ BEGIN FOR i IN 1..$statements LOOP
		ALTER TABLE t SET (fillfactor = 90); COMMIT;
	 END LOOP; END \$\$");
	mark($node) for 1 .. 4;
	return;
}

set_config($node, 'slotctl.history_max_catalog_size' => 'DEFAULT');
run_job(700);
$start = begin_anew();
run_job(700);
is(window_reaches($start), 't|start',
	'bursts of DDL on one table do not add up once they have left the window'
);
run_job(700);
wait_until(
	$node,
	'SELECT limited_by FROM slotctl.history',
	is => 'catalog_size');
pass('within the window they do');

done_testing();
