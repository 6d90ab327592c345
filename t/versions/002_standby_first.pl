# The standby gets the new library first, and takes over from a primary that
# still runs 1.0.  The old primary then follows it, with the old library.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my $old = start_node(
	'old',
	install => "$ENV{SLOTCTL_WORK}/old$ENV{SLOTCTL_PREFIX}",
	conf => 'wal_keep_size = 64MB');
my $new = start_standby('new', $old);

sql($old, 'CREATE TABLE t (id int PRIMARY KEY)');
make_slot($old, 'cdc');
wait_for_sync($old, $new, 'cdc');
insert($old, 1, 2);

$old->stop;
$new->promote;
insert($new, 3);
is(consume($new, 'cdc'),
	'1 2 3', 'the new library takes over a slot that 1.0 published');

follow($old, $new);
insert($new, 4);
mark($new);
wait_for_sync($new, $old, 'cdc');
fail_over($new, $old);
is(consume($old, 'cdc'),
	'4', 'and 1.0 takes over one that the new library published');

done_testing();
