# Slots whose WAL is only in the archive are synced, imported and failed over
# like any others.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Archive qw(archive_node push_to_archive set_restore_command
  restore_command);
use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my $old = archive_node('old', conf => 'slotctl.history_max_size = 2MB');
sql($old, 'CREATE TABLE t (id int)');
my $new = start_standby('new', $old);

# The position lies inside a transaction, and before DDL on its table.
my $open = session($old);
$open->query('BEGIN; INSERT INTO t VALUES (1)');
insert($old, 0);
my $start = mark($old);
make_slot_in_past('exported');
my $state = export_slots($old);
sql($old, "SELECT pg_drop_replication_slot('exported')");
$open->query('COMMIT');
insert($old, 2);
mark($old);
my $middle = mark($old);
insert($old, 3);
sql($old,
	'ALTER TABLE t RENAME id TO n; ALTER TABLE t RENAME n TO id;
	 VACUUM FREEZE pg_attribute');

sub make_slot_in_past
{
	return sql($old,
		"SELECT slotctl.create_slot('$_[0]', 'test_decoding', '$start')");
}

sub condition
{
	my ($node, $slot) = @_;

	return sql($node,
		"SELECT state, failover_ready FROM slotctl.slots WHERE slot_name = '$slot'"
	);
}

my $last_is_local = "SELECT count(*) > 0 FROM pg_ls_waldir()
	WHERE name = '${\ sql($old, 'SELECT pg_walfile_name(pg_current_wal_lsn())') }'";
await(
	"that WAL has left the standby's pg_wal too",
	sub {
		push_to_archive($old);
		catch_up($old, $new);
		sql($new, "CHECKPOINT; $last_is_local") eq 'f';
	});

make_slot_in_past($_) for qw(cdc moving);
wait_for_sync($old, $new, $_) for qw(cdc moving);
is(condition($_, 'cdc'), 'in_archive|t', $_->name . ' has the slot ready')
  for $old, $new;
like(
	sql($old, "SELECT reason FROM slotctl.slots WHERE slot_name = 'cdc'"),
	qr/only in the archive/,
	'and explains its state');

sql($old, "SELECT slotctl.seek_slot('moving', '$middle')");
mark($old);
wait_for_sync($old, $new, 'moving');
is(condition($new, 'moving'),
	'in_archive|t', 'a synced slot moves within the archive');

set_restore_command($new, '');
wait_for_reason($new, 'cdc', 'restore_command',
	'a standby that cannot read the archive says so');
wait_until($new,
	"SELECT confirmed_flush_lsn > '$middle' FROM pg_replication_slots WHERE plugin = 'pg_slotctl'"
);
set_restore_command($new, restore_command($old));
wait_for_reason(
	$new, 'cdc',
	'drop this server.s keeper',
	'and that its window has been cut meanwhile');
await(
	'the keeper is dropped between two cycles',
	sub {
		(   attempt(
				$new,
				"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
				 WHERE plugin = 'pg_slotctl'"))[1] eq '';
	});
mark($old);
wait_for_sync($old, $new, $_) for qw(cdc moving);

like(import_slots($new, $state =~ s/"exported"/"early"/r),
	qr/^early\|created\|$start\|/,
	'a standby imports a slot into the archive');
$new->restart;
insert($old, 4);
fail_over($old, $new);
insert($new, 5);

is((stream($new, 'cdc'))[0], '1 2 3 4 5', 'a stream is whole after failover');
is(consume($new, 'moving'), '3 4 5', 'and so is a read in SQL');
is(consume($new, 'early'), '1 2 3 4 5', 'and the imported slot');
is(condition($new, 'moving'), 'ok|t',
	'a slot that has caught up is ordinary');
like(
	import_slots($new, $state),
	qr/^exported\|created\|$start\|/,
	'the promoted server imports into the archive too');
is(consume($new, 'exported'), '1 2 3 4 5', 'exactly');

# Through its feedback, a standby's own slot holds the primary's catalog rows.
sql($new, "SELECT pg_create_physical_replication_slot('third')");
my $third = start_standby('third', $new,
	conf => "hot_standby_feedback = on\nprimary_slot_name = third");
mark($new);
catch_up($new, $third);
import_slots($third, $state =~ s/"exported"/"forgotten"/r);
like(condition($third, 'forgotten'),
	qr/^in_archive/, 'a standby has a slot of its own in the archive');
set_config($new, 'slotctl.history_retention' => 0);
await("the primary's window has passed it",
	sub { mark($new); condition($third, 'forgotten') =~ /^lost/ });
is( sql($third,
		"SELECT catalog_xmin FROM pg_replication_slots WHERE slot_name = 'forgotten'"
	),
	'',
	'which holds nothing once the window has passed it');

done_testing();
