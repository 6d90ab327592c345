# Consumers get only what the listed standbys have flushed.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use IPC::Run;
use SlotCtl::Wal qw(lsn_number);
use Test::More;

my ($primary, $standby) = start_pair(
	'hold',
	conf => "slotctl.standby_slot_names = 'b'",
	standby_conf => "primary_slot_name = 'b'");
my $sender =
  "FROM pg_stat_activity JOIN pg_replication_slots ON pid = active_pid
	WHERE slot_name = 'cdc'";
my ($output, $errors) = ('', '');

# It replies only when asked to, and logs the position that it then confirms.
sub start_consumer
{
	return IPC::Run::start(
		[
			qw(pg_recvlogical --start --no-loop -v -s 0 -F 0 -f - -S cdc -d),
			$primary->connstr('postgres')
		],
		'>',
		\$output,
		'2>',
		\$errors);
}

sub wait_for_output
{
	my ($consumer, $id) = @_;

	return await(sub { "row $id arrives: $errors" },
		sub { $consumer->pump_nb; $output =~ /:$id\nCOMMIT/ });
}

sub wait_until_held
{
	return wait_until(
		$primary,
		"SELECT wait_event $sender",
		is => major() >= 17 ? 'SlotctlStandbyFlush' : 'Extension');
}

make_slot($primary, 'polled');

# Before the stream starts, or its last reply could already be too old.
set_config($primary, wal_sender_timeout => "'5s'");
my $consumer = start_consumer();
insert($primary, 1);
wait_for_output($consumer, 1);
$standby->stop;
wait_until_inactive($primary, 'b');
my $flushed = sql($primary,
	"SELECT restart_lsn FROM pg_replication_slots WHERE slot_name = 'b'");
my $pid = sql($primary, "SELECT pid $sender");

# A mark gives no output, so only a keepalive could tell of its position.
mark($primary);
$consumer->pump_nb;
$errors = '';
my @confirmed;
await(
	sub { "the consumer has been asked for six replies: $errors" },
	sub {
		$consumer->pump_nb;
		(@confirmed = $errors =~ m{confirming write up to (\w+/\w+)}g) >= 6;
	});
cmp_ok(lsn_number($confirmed[-1]),
	'<=', lsn_number($flushed),
	'keepalives go on, but tell of no position that the standby lacks');

insert($primary, 2);
my $poll = "SELECT data FROM slotctl.get_changes('polled', NULL, NULL)";
is(ids(sql($primary, $poll)), '1', 'get_changes stops where the standby did');
$consumer->pump_nb;
is(ids($output), '1', 'a stream is held');

set_config(
	$primary,
	'slotctl.standby_slot_names' => "'b, absent'",
	'slotctl.standby_slots_min_confirmed' => 1);
$standby->start;
wait_for_output($consumer, 2);
is(sql($primary, "SELECT pid $sender"),
	$pid, 'the hold outlasts wal_sender_timeout');
is(ids(sql($primary, $poll)), '2', 'one of two standbys is enough');

set_config(
	$primary,
	'slotctl.standby_slots_min_confirmed' => 'DEFAULT',
	wal_sender_timeout => 'DEFAULT');
insert($primary, 3);
wait_until_held();
$consumer->signal('KILL');
$consumer->finish;
wait_until($primary, "SELECT count(*) = 0 $sender");
pass('a held consumer that goes away frees its slot');

$consumer = start_consumer();
wait_until_held();
$primary->stop('fast');
$consumer->finish;
unlike(ids($output), qr/3/,
	'a shutdown ends the hold and gives nothing away');

$primary->start;
set_config($primary, 'slotctl.standby_slot_names' => "''");
$consumer = start_consumer();
wait_for_output($consumer, 3);
set_config($primary, 'slotctl.standby_slot_names' => "'absent'");
insert($primary, 4);
wait_until_held();
$consumer->signal('KILL');
$consumer->finish;
unlike(ids($output), qr/4/,
	'a stream that began without the setting obeys it');

done_testing();
