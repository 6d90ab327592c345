# slot_events tells who did what to a slot, and restore_slot takes a loss back.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Process qw(suspend_launcher resume);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main');

sub events
{
	my ($slot, $columns) = @_;

	return sql($node,
		"SELECT $columns FROM slotctl.slot_events WHERE slot_name = '$slot'");
}

sub position_of
{
	return sql($node,
		"SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = '$_[0]'"
	);
}

sub create
{
	return
	  "SELECT lsn FROM pg_create_logical_replication_slot('$_[0]', 'test_decoding')";
}

sub restore { return "SELECT lsn FROM slotctl.restore_slot('$_[0]')" }

sub recvlogical
{
	system_or_bail('pg_recvlogical', '-d', $node->connstr('postgres'), @_);
	return;
}

sql($node,
	'CREATE TABLE t (id int); CREATE DATABASE other;
	 CREATE ROLE alice LOGIN REPLICATION; CREATE ROLE bob LOGIN REPLICATION');
my $created = sql(
	$node,
	"SELECT lsn FROM pg_create_logical_replication_slot('s', 'test_decoding', false, true)",
	user => 'alice');
sql($node, 'INSERT INTO t VALUES (1)');
my $confirmed = (
	split /\n/,
	sql($node,
		"SELECT FROM pg_logical_slot_get_changes('s', NULL, NULL);
		 SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = 's';
		 SET ROLE bob; SELECT pg_drop_replication_slot('s')"))[0];
is( events('s', 'database, plugin, event, from_lsn, to_lsn, role'),
	"postgres|test_decoding|created||$created|alice\n"
	  . "postgres|test_decoding|dropped|$confirmed||bob",
	'a drop is on record at once, with the role and the last position');

sql($node, 'INSERT INTO t VALUES (2); ALTER TABLE t RENAME id TO id2');
mark($node);
crash($node);
sql($node, 'ALTER TABLE t RENAME id2 TO id; VACUUM FREEZE pg_attribute');
is(sql($node, restore('s')), $confirmed,
	'restore_slot returns that position');
is(ids(peek($node, 's')), '2', 'the slot has what followed it');
is( sql($node,
		"SELECT two_phase FROM pg_replication_slots WHERE slot_name = 's'"),
	't',
	'and its flags');
fails_with(
	$node, restore('s'), '55000',
	qr/needs no restoring/,
	'a second call changes nothing');
sql($node, "SELECT slotctl.seek_slot('s', '$created')");
like(
	events('s', 'event, from_lsn, to_lsn'),
	qr/\nrestored\|\|$confirmed\nmoved\|$confirmed\|$created$/,
	'restoring and moving are on record');

# A consumer finds no slot and creates one, over the replication protocol.
# An event that a worker stores before the command has ended gets no role.
my $launcher = suspend_launcher($node);
recvlogical(qw(-S s --drop-slot -U alice));
sql($node, 'INSERT INTO t VALUES (3)');
recvlogical(qw(-S s --create-slot -P pgoutput -U bob));
resume($launcher);
like(
	events('s', 'event, role'),
	qr/\ndropped\|alice\ncreated\|bob$/,
	'replication commands name their role');
sql($node, restore('s'));
is(ids(peek($node, 's')), '1 2 3', 'the new slot gets the old state');

# pg_recvlogical drops a slot this way if it is given no database.
suspend_launcher($node);
$node->safe_psql(
	'postgres', 'DROP_REPLICATION_SLOT s',
	replication => 'true',
	extra_params => [qw(-U alice)]);
resume($launcher);
like(events('s', 'event, role'),
	qr/\ndropped\|alice$/, 'so does a physical replication connection');
sql($node, restore('s'));

sql($node,
	"SELECT pg_drop_replication_slot('s'), (@{[ create('s') ]});
	 SELECT pg_drop_replication_slot('s')");
warns_with(
	$node, restore('s'), '01000',
	qr/more than once.*seek_slot\('s', '$created'\)/s,
	'an earlier drop is pointed out, even one inside a statement');

sql($node,
	create('elsewhere') . "; SELECT pg_drop_replication_slot('elsewhere')",
	db => 'other');
is(events('elsewhere', 'database'),
	"other\nother", "other databases' slots are listed");
fails_with(
	$node, restore('elsewhere'), '55000',
	qr/database "other"/,
	'but not restored here');
fails_with($node, restore('typo'), '42704', qr/on record/,
	'an unknown name is refused');

sql($node,
	"SELECT pg_create_logical_replication_slot('brief', 'test_decoding', true);
	 @{[ create('pg_16400_sync_16384_7000000000000000000') ]};
	 SELECT pg_drop_replication_slot('pg_16400_sync_16384_7000000000000000000');
	 SELECT slotctl.create_slot('brief_too', 'test_decoding', '$created', true);
	 SELECT pg_create_physical_replication_slot('physical');
	 SELECT count(*) FROM slotctl.decode('$created')");
is( sql($node,
		'SELECT DISTINCT slot_name FROM slotctl.slot_events ORDER BY 1'),
	"elsewhere\ns",
	'temporary, table-sync, physical and our own slots are left out');

# The server invalidates the slot, but an unarchived segment stays in pg_wal.
restart_with(
	$node,
	'archive_mode = on',
	"archive_command = 'false'",
	'max_slot_wal_keep_size = 2MB');
my $lost_at = position_of('s');
sql($node,
		'INSERT INTO t VALUES (4);'
	  . "SELECT pg_logical_emit_message(true, 'p', ''), pg_switch_wal();" x 5
	  . 'CHECKPOINT');
like(
	events('s', 'event, from_lsn, role'),
	qr/\ninvalidated\|$lost_at\|$/,
	'an invalidation is on record');
fails_with($node, restore('s'), '55000', qr/max_slot_wal_keep_size/,
	'restoring is exact or refused');
set_config($node, max_slot_wal_keep_size => -1);
sql($node, restore('s'));
is(ids(peek($node, 's')), '4', 'an invalidated slot comes back');
is(scalar(() = events('s', 'event') =~ /invalidated/g),
	1, 'the refused attempt left no event');

mark($node);
set_config($node, 'slotctl.time_map_retention' => 0);
mark($node);
is(sql($node, 'SELECT count(*) FROM slotctl.slot_event_log'),
	'0', 'events expire');

done_testing();
