# The primary crashes while Debezium is behind the standby.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Debezium qw($LOOPBACK);
use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my ($primary, $standby) = start_pair('pair', conf => $LOOPBACK);
my $debezium = SlotCtl::Debezium->new($primary);
my $open = session($primary);

$open->query('BEGIN; INSERT INTO t VALUES (4)');
insert($primary, 2);
is($debezium->read_until(2), '2', 'it reads from the primary');
mark($primary);
wait_for_sync($primary, $standby, 'orders_cdc');

insert($primary, 3);
$open->query('COMMIT');
$open->quit;
fail_over($primary, $standby);
insert($standby, 5);
$debezium->point_at($standby);
is($debezium->read_until(5),
	'3 4 5', 'and gets the rest from the promoted standby, with no snapshot');

done_testing();
