# Living beside the slot synchronization and idle timeout of newer servers.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

plan skip_all => 'the server synchronizes slots from 17 on' if major() < 17;

my ($old, $new) = start_pair('sync',
	standby_conf => "primary_slot_name = 'b'\nhot_standby_feedback = on");
my $synced =
  "FROM pg_replication_slots WHERE slot_name = 'native' AND synced";

set_config(
	$new,
	sync_replication_slots => 'on',
	primary_conninfo =>
	  "'host=${\ $old->host } port=${\ $old->port } dbname=postgres'");
my $start = make_slot($old, 'native', 'false', 'false', 'true');
insert($old, 1);
await(
	'the server has synchronized the slot',
	sub {
		mark($old);
		consume($old, 'native');
		sql($new,
			"SELECT NOT temporary AND confirmed_flush_lsn > '$start' $synced")
		  eq 't';
	});
wait_until($new,
	"SELECT failover_ready FROM slotctl.slots WHERE slot_name = 'native'");
pass('a failover slot is left to the server');

warns_with(
	$old, "SELECT slotctl.seek_slot('native', '$start')",
	'01000',
	qr/do not move back/,
	'moving it back warns');
wait_until($new, "SELECT confirmed_flush_lsn = '$start' $synced");
pass('the standby moves its slot back');

my $other = make_slot($old, 'other', 'false', 'false', 'true');
await(
	'the server has synchronized another slot',
	sub {
		mark($old);
		consume($old, 'other');
		sql($new,
			"SELECT NOT temporary AND confirmed_flush_lsn > '$other'
			 FROM pg_replication_slots WHERE slot_name = 'other' AND synced"
		) eq 't';
	});
pass('and the server goes on synchronizing the others');
fail_over($old, $new);
is(consume($new, 'native'), '1', 'the changes come again after a promotion');

if (major() >= 18)
{
	my ($primary, $standby) = start_pair('idle');

	sql($standby, "SELECT pg_create_physical_replication_slot('idle', true)");
	set_config($standby, idle_replication_slot_timeout => "'4s'");
	my $since = sql($standby, 'SELECT now()');
	wait_until($standby, "SELECT now() > timestamptz '$since' + '5s'");
	sql($primary, 'CHECKPOINT');
	catch_up($primary, $standby);
	is( sql($standby,
			'CHECKPOINT; SELECT slot_name FROM pg_replication_slots
			 WHERE invalidation_reason IS NOT NULL'),
		'idle',
		'the idle timeout spares the keeper and the synced slot');
}

done_testing();
