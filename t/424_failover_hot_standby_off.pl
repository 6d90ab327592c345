# Our slots do not stop a standby from starting with hot_standby off.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my ($primary, $standby) = start_pair('cold');

sub slots_on_disk
{
	return join ' ',
	  map { basename($_) =~ s/_\d+$//r }
	  glob shift->data_dir . '/pg_replslot/*';
}

sql($standby, "SELECT pg_create_physical_replication_slot('own')");
restart_with($primary, 'hot_standby = off');
is( slots_on_disk($primary),
	'cdc pg_slotctl_keeper',
	'a primary keeps its slots');

restart_with($standby, 'hot_standby = off');
insert($primary, 1);
$primary->wait_for_catchup($standby);
is(slots_on_disk($standby), 'own', "a standby keeps only its user's");
ok( $standby->log_contains(
		qr/removed its replication slot "cdc"\n.*hot_standby off/),
	'and logs why');

restart_with($standby, 'hot_standby = on');
wait_for_sync($primary, $standby, 'cdc');
fail_over($primary, $standby);
is(consume($standby, 'cdc'), '1', 'with hot_standby on they come back');

done_testing();
