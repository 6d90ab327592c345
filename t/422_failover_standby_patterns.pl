# One value of standby_slot_names suits every node, and slots.state shows a hold.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my ($old, $new) = start_pair(
	'names',
	conf => "slotctl.standby_slot_names = 'b'",
	standby_conf => "primary_slot_name = 'b'");
my $state = "SELECT state, reason FROM slotctl.slots WHERE slot_name = 'cdc'";

sub peek_held
{
	return ids(
		sql($_[0], "SELECT data FROM slotctl.peek_changes('cdc', NULL, NULL)")
	);
}

sub list_standbys
{
	return set_config($_[0], 'slotctl.standby_slot_names' => "'$_[1]'");
}

list_standbys($old, ' Name_Like: B% ');
insert($old, 1);
wait_until($old, $state, is => 'ok|');
is(peek_held($old), '1', 'a pattern stands for a standby that keeps up');

my $backup = session($old);
$backup->query(
	"SELECT pg_create_physical_replication_slot('backup', true, true)");
insert($old, 2);
wait_until($old, $state, is => 'ok|');
is(peek_held($old), '1 2', 'and not for a temporary slot');

sql($old, "SELECT pg_create_physical_replication_slot('b2')");
is(peek_held($old), '', 'but for every other slot that matches');
like(
	sql($old, $state),
	qr/^held_back\|.*slot "b2" has flushed 0\/0 and is not connected/,
	'which the view names');

list_standbys($old, 'name_like:typo%');
like(
	sql($old, $state),
	qr/^held_back\|.*No physical slot matches "typo%"/,
	'a pattern that matches nothing holds everything back');
fails_with(
	$old, "ALTER SYSTEM SET slotctl.standby_slot_names = 'plugin:pgoutput'",
	'22023',
	qr/has no plugin/,
	'a plugin is refused');

fail_over($old, $new);
insert($new, 3);
is((stream($new, 'cdc'))[0],
	'1 2 3', 'a promoted standby does not wait for itself');
list_standbys($new, 'name_like:b%');
is(sql($new, $state), 'ok|', 'also where a pattern names it');

sql($new, "SELECT pg_create_physical_replication_slot('b', true)");
insert($new, 4);
is(peek_held($new), '',
	'but it waits for a standby that takes its name over');

sql($new,
	"SELECT pg_drop_replication_slot('b');
	 ALTER SYSTEM SET max_slot_wal_keep_size = 0; SELECT pg_reload_conf()");
await(
	'the slot has lost its WAL',
	sub {
		sql($new, 'SELECT pg_current_xact_id(), pg_switch_wal(); CHECKPOINT');
		sql($new, $state) =~ /^lost/;
	});
like(sql($new, $state), qr/^lost\|.*invalidated/, 'a lost slot is explained');

done_testing();
