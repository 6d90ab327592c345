# Slots are synced, also down a cascade, and the view says why one is not.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my ($primary, $standby) = start_pair('synced');
my $cascaded = start_standby('cascaded', $standby);

insert($primary, 1);
mark($primary);
my $after_one = now_lsn($primary);
insert($primary, 2);
consume($primary, 'cdc');
mark($primary);
wait_for_sync($primary, $_, 'cdc') for $standby, $cascaded;
sql($primary, "SELECT slotctl.seek_slot('cdc', '$after_one')");
wait_for_sync($primary, $_, 'cdc') for $standby, $cascaded;
is(position_of($cascaded, 'cdc'),
	$after_one, 'progress and a move back cascade');

make_slot($primary, 'brief');
wait_for_sync($primary, $cascaded, 'brief');
sql($primary, "SELECT pg_drop_replication_slot('brief')");
sql($standby, "SELECT pg_create_physical_replication_slot('physical')");
wait_until($_,
	"SELECT count(*) = 0 FROM slotctl.slots WHERE slot_name = 'brief'")
  for $standby, $cascaded;
is(slot_names($standby), 'cdc,physical',
	'a drop takes the synced slot and no more');

make_slot($primary, 'extra');
set_config($primary, 'slotctl.synchronize_slot_names' => "'name_like:c%'");
wait_for_reason($primary, 'extra', 'does not choose', 'not chosen');
wait_for_reason(
	$standby, 'extra',
	'not been synced.*on the primary does not choose',
	'the standby knows');
set_config($standby, 'slotctl.synchronize_slot_names' => "'plugin:pgoutput'");
wait_for_reason(
	$standby, 'cdc',
	'not been synced.*this server does not choose',
	'its own setting counts too');
set_config($_, 'slotctl.synchronize_slot_names' => 'DEFAULT')
  for $primary, $standby;
wait_for_sync($primary, $standby, $_) for qw(cdc extra);
fails_with(
	$primary, "ALTER SYSTEM SET slotctl.synchronize_slot_names = 'kind:x'",
	'22023',
	qr/not one of name/,
	'a bad list is refused');

sql($primary, 'CREATE DATABASE bare');
sql($primary,
	"SELECT pg_create_logical_replication_slot('bare', 'pgoutput')",
	db => 'bare');
wait_for_reason(
	$_, 'bare',
	'keeps no history',
	'a database without the extension') for $primary, $standby;
my $session = session($primary);
$session->query(
	"SELECT pg_create_logical_replication_slot('temp', 'pgoutput', true)");
wait_for_reason($primary, 'temp', 'temporary', 'a temporary slot');

if (major() >= 16)
{
	is(ids(sql($standby, "SELECT data FROM slotctl.decode('$after_one')")),
		'2', 'a standby reads ranges');
	sql($standby,
		"SELECT slotctl.create_slot('own', 'test_decoding', '$after_one')");
	is(ids(peek($standby, 'own')), '2', 'and makes slots');
	make_slot($primary, 'later');
	wait_for_sync($primary, $standby, 'later');
	is(consume($standby, 'own'), '2', 'which the worker leaves alone');
}
else
{
	fails_with(
		$standby, "SELECT slotctl.decode('$after_one')",
		'0A000',
		qr/before PostgreSQL 16/,
		'an old standby reads no ranges');
}

# Both slots are older than this standby's WAL; only one has a consumer.
sql($primary, 'SELECT pg_switch_wal(); CHECKPOINT');
my $late = start_standby('late', $primary);
wait_for_reason(
	$late, 'cdc',
	'not been synced.*WAL',
	'a slot older than the standby');
insert($primary, 3);
consume($primary, 'extra');
mark($primary);
wait_for_sync($primary, $late, 'extra');
wait_for_reason(
	$late, 'cdc',
	'not been synced.*WAL',
	'does not block another');

catch_up($primary, $cascaded);
fail_over($primary, $cascaded);
is(consume($cascaded, 'cdc'), '2 3', 'a cascaded slot is exact');

done_testing();
