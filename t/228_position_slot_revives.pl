# A slot that loses its WAL comes back from the archive with nobody called, and
# is lost, with the reason, once the window has passed it.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Archive
  qw(archive_node push_to_archive restore_command set_restore_command
  wait_for_archiver);
use SlotCtl::Process qw(suspend_launcher resume);
use SlotCtl::Stream  qw(receive is_archive_backed);
use SlotCtl::Test;
use Test::More;

my $node = archive_node('main', conf => 'max_slot_wal_keep_size = 4MB');
my $slot = "FROM pg_replication_slots WHERE slot_name = 's'";
my $events = "SELECT string_agg(event, ' ') FROM slotctl.slot_events
   WHERE slot_name = 's' AND event <> 'moved'";
my $reason = "SELECT reason FROM slotctl.slots WHERE slot_name = 's'";

sql($node,
	"CREATE TABLE t (id int);
	 SELECT pg_create_logical_replication_slot('s', 'test_decoding');
	 INSERT INTO t VALUES (1); ALTER TABLE t RENAME id TO renamed");
push_to_archive($node);
wait_until($node, $events, is => 'created invalidated restored');
ok(is_archive_backed($node, 's'), 'the slot comes back by itself');

sql($node,
	'ALTER TABLE t RENAME renamed TO id; INSERT INTO t VALUES (2); VACUUM FREEZE'
);
push_to_archive($node);
is(ids(scalar receive($node, 's')), '1 2', 'its consumer misses nothing');

sql($node,
	"SELECT slotctl.seek_slot('s', slotctl.mark()); INSERT INTO t VALUES (3)"
);
set_restore_command($node, 'echo no tape >&2; false');

# Hold workers off during each checkpoint.  One that came between the invalidation
# and the removal of the WAL would bring the slot back without asking the archive.
await(
	'the slot has lost its WAL',
	sub {
		sql($node, 'SELECT pg_current_xact_id(); SELECT pg_switch_wal()');
		mark($node);
		wait_for_archiver($node);
		my $launcher = suspend_launcher($node);
		my $status = sql($node, "CHECKPOINT; SELECT wal_status $slot");

		resume($launcher);
		$status eq 'lost';
	});
wait_until($node, "SELECT ($reason) ~ 'no tape'");
is(sql($node, "SELECT wal_status $slot"),
	'lost', 'it stays lost, with the reason, while the archive fails');
set_restore_command($node, restore_command($node));

# The worker still has the slot for a moment after it has brought it back.
wait_until($node, "SELECT wal_status <> 'lost' AND NOT active $slot");
is(ids(peek($node, 's')), '3', 'and comes back when that is mended');

sql($node,
	"SELECT slotctl.seek_slot('s', slotctl.mark()); INSERT INTO t VALUES (4)"
);
set_restore_command($node, 'sleep 1000');
push_to_archive($node);
wait_until($node, "SELECT wal_status <> 'lost' $slot");
mark($node);
set_restore_command($node, restore_command($node));
is(ids(peek($node, 's')),
	'4', 'an archive that does not answer holds up neither it nor history');

mark($node);
set_config($node, 'slotctl.history_retention' => 0);
await(
	'the window has passed the slot',
	sub {
		mark($node);
		sql($node, "SELECT wal_status $slot") eq 'lost';
	});
like(
	sql($node, $reason),
	qr/window of history has passed its position/,
	'the window passes it in the end');
mark($node);
is(sql($node, "SELECT wal_status, restart_lsn, catalog_xmin $slot"),
	'lost||', 'after which it holds nothing');
is( sql($node, $events),
	'created' . ' invalidated restored' x 3 . ' invalidated',
	'all of which is on record');

done_testing();
