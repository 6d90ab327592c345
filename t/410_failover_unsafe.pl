# A synced slot that replay has overtaken is exact or unreadable, never wrong.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Process qw(suspend_launcher resume);
use SlotCtl::Test;
use Test::More;

my $ddl = 'ALTER TABLE t RENAME id TO n; ALTER TABLE t RENAME n TO id;
	VACUUM pg_attribute';

# The standby replays a long stretch with no worker to look on.
my ($old, $new) =
  start_pair('outrun', conf => 'slotctl.history_retention = 0');
my $launcher = suspend_launcher($new);
for my $id (1 .. 4)
{
	insert($old, $id);
	sql($old, $ddl);
	consume($old, 'cdc');
	mark($old) for 1, 2;
}
insert($old, 5);
catch_up($old, $new);
$old->stop('immediate');
sql($new, 'SELECT pg_promote(wait => false)');
resume($launcher);
wait_until($new, 'SELECT NOT pg_is_in_recovery()');
is(consume($new, 'cdc'), '5', 'promotion rebuilds a slot that replay outran');

# The primary loses its keeper and the slot, and writes no further mark.
($old, $new) = start_pair('lost');
insert($old, 1);
mark($old);
$launcher = suspend_launcher($old);
sql($old,
	"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
	 ALTER TABLE t RENAME id TO n; VACUUM pg_attribute");
catch_up($old, $new);

# An import waits for a cycle, which must not make a keeper that proves it.
import_slots($new, export_slots($old)) for 1, 2;
wait_for_reason($new, 'cdc', 'lost its keeper|invalidated', 'the view tells');
$new->promote;
resume($launcher);
fails_with($new, "SELECT pg_logical_slot_peek_changes('cdc', NULL, NULL)",
	'55000', qr/cdc/, 'and the slot cannot be read');

done_testing();
