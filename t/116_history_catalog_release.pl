# Wherever letting go of catalog rows leaves the window's start, slots from there
# on are exact, also among overlapping transactions with DDL.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Control qw(same_stream);
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number);
use SlotCtl::Workload;
use Test::More;

seed();
my $node = start_node(
	'main', conf => '
	log_statement = none
	slotctl.history_max_catalog_size = 1MB');
sql($node, 'CREATE DATABASE app');
my $workload = SlotCtl::Workload->new($node);
my $control = SlotCtl::Control->new($node);

# The limit is passed in the middle of the workload, in another database.
my @positions = $workload->run(100);
sql($node, "DO \$\$ BEGIN FOR i IN 1..500 LOOP
		EXECUTE format('CREATE TEMP TABLE t%s (a int, b int) ON COMMIT DROP', i);
		COMMIT;
	END LOOP; END \$\$", db => 'app');
push @positions, $workload->run(120);
$workload->finish;
my $end = now_lsn($node);
$control->finish;

mark($node) for 1 .. 3;
sql($node, 'VACUUM FREEZE');
my ($oldest, $limit) = split /\|/,
  sql($node, 'SELECT oldest_lsn, limited_by FROM slotctl.history');
is($limit, 'catalog_size', 'the window has been cut');

my @inside = grep { lsn_number($_) > lsn_number($oldest) } @positions;
cmp_ok(scalar @inside, '>', 0, 'in the middle of the workload');
for my $position ($oldest, map { pick(@inside) } 1 .. 5)
{
	same_stream(
		sql($node,
			"SELECT FROM slotctl.create_slot('s', 'test_decoding', '$position');
			 SELECT * FROM pg_logical_slot_get_changes('s', '$end', NULL);
			 SELECT FROM pg_drop_replication_slot('s')"),
		$control->stream($position),
		'a slot in the window is exact');
}

done_testing();
