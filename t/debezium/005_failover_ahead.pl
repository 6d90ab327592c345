# The primary crashes after Debezium has read commits that the standby lacks.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Debezium qw($LOOPBACK);
use SlotCtl::Docs     qw(doc_sql);
use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

# Debezium starts at the LSN of its last row.  That lies after the switchpoint,
# or before it if the standby lacks only the commit.
for my $lost ('transaction', 'commit')
{
	my ($primary, $standby) = start_pair($lost, conf => $LOOPBACK);
	my $debezium = SlotCtl::Debezium->new($primary);
	my $open = session($primary);

	mark($primary);
	wait_for_sync($primary, $standby, 'orders_cdc');
	$open->query('BEGIN; INSERT INTO t VALUES (2), (3)');
	mark($primary);
	catch_up($primary, $standby);
	$standby->stop;

	$open->query(
		'INSERT INTO t SELECT generate_series(-50, -1); INSERT INTO t VALUES (4)'
	) if $lost eq 'transaction';
	$open->query('COMMIT');
	$open->quit;
	like($debezium->read_until($lost eq 'commit' ? 3 : 4),
		qr/^2 3\b/, "it reads a $lost that will be lost");
	$primary->stop('immediate');
	$standby->start;
	$standby->promote;

	insert($standby, 11 .. 20);
	$debezium->point_at($standby);
	like(
		$debezium->read_until(20),
		qr/^error: .* has diverged from this server/,
		'and is refused after the failover');

	$debezium->reset_offset(
		sql($standby, scalar doc_sql('docs/debezium.md', 'After a failover'))
	);
	is( $debezium->read_until(20),
		join(' ', 11 .. 20),
		'from the switchpoint it gets every new row');
	$standby->stop;
}

done_testing();
