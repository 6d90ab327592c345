# A consumer that has read past the switchpoint is refused, however it shows
# that, and one that has not is never refused.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Process qw(suspend resume);
use SlotCtl::Replication;
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number);
use Test::More;

my @slots = qw(plus_one plus_length advanced silent sought change healthy
  confirms leaves polled remade placed afresh early early_ahead);
my ($old, $new) = start_pair('diverge');

make_slot($old, $_) for @slots;
mark($old);
wait_for_sync($old, $new, $_) for @slots;

# The standby gets this transaction's rows, and not its commit.
my $open = session($old);
$open->query('BEGIN; INSERT INTO t VALUES (-1), (-2)');
insert($old, 1);
catch_up($old, $new);
$new->stop;
sql($old, "SELECT pg_logical_emit_message(false, 'pad', repeat('x', 50000))");
insert($old, 2 .. 20);
$open->query('COMMIT');
my $peek = "FROM pg_logical_slot_peek_changes('cdc', NULL, NULL)";
my $offset = sql($old, "SELECT max(lsn) $peek");
my $lost_change = sql($old, "SELECT lsn $peek WHERE data ~ ':-2\$'");
$old->stop('immediate');

# From 16 on, a stream can begin on a standby and outlast its promotion.
$new->start;
my %early;
for my $slot (major() >= 16 ? qw(early early_ahead) : ())
{
	await(
		"slot $slot is being read",
		sub {
			$early{$slot} = SlotCtl::Replication->new($new);
			$early{$slot}
			  ->start_stream($slot, $slot eq 'early' ? '0/0' : $offset);
			$early{$slot}->has_started;
		});
}
$new->promote;
my $switchpoint = sql($new, 'SELECT pg_last_wal_replay_lsn()');

# One record covers the lost commits, even if the worker writes before it.
sql($new,
	"SELECT pg_logical_emit_message(false, 'pad', repeat('x', 100000))");
insert($new, 100);

sub state_of
{
	return sql($new,
		"SELECT state FROM slotctl.slots WHERE slot_name = '$_[0]'");
}

# One test: the stream is refused for that reason, and the slot says so.
sub refused
{
	my ($slot, $arguments, $evidence, $name) = @_;
	my ($ids, $messages) = stream($new, $slot, @$arguments);

	return like("rows: $ids; " . state_of($slot) . "; $messages",
		qr/^rows: ; diverged; .*has diverged.*$evidence.*$switchpoint/s,
		$name);
}

sub accepted
{
	my ($slot, $arguments, $ids, $name) = @_;

	return is(join('|', stream($new, $slot, @$arguments), state_of($slot)),
		"$ids||ok", $name);
}

accepted(
	'plus_one', [ start => sql($new, "SELECT pg_lsn '$switchpoint' + 1") ],
	'100', 'the switchpoint plus one is no divergence');

# A widely copied Go client adds the length of the last message, 26 for a commit.
sub confirm_and_leave
{
	my ($client, $slot, $lsn) = @_;

	$client->confirm($lsn);
	wait_until(
		$new,
		"SELECT confirmed_flush_lsn >= '$lsn' FROM pg_replication_slots
		 WHERE slot_name = '$slot'");
	$client->disconnect;
	return wait_until_inactive($new, $slot);
}

my $client = SlotCtl::Replication->new($new);
$client->start_stream('plus_length',
	sql($new, "SELECT pg_lsn '$switchpoint' + 26"));
ok($client->has_started, 'nor is the switchpoint plus a message');
confirm_and_leave($client, 'plus_length',
	sql($new, 'SELECT pg_current_wal_insert_lsn() + 1000002'));
is(state_of('plus_length'), 'ok', 'nor such a sum past the end of the WAL');

if (%early)
{
	my $read = now_lsn($new);

	confirm_and_leave($early{early}, 'early', $read);
	accepted('early', [ start => $read ],
		'', 'a consumer that has read through the promotion can go on');
	like(
		$early{early_ahead}->read_until_error,
		qr/has diverged.*asked to start/s,
		'one that was waiting for lost WAL is stopped');
}

# A new slot takes the place of one that was never read on this timeline.
sql($new, "SELECT pg_drop_replication_slot('$_')")
  for qw(remade placed afresh);
make_slot($new, 'remade');
refused(
	'remade',
	[ start => $offset, earlier => 'rewind' ],
	'asked to start',
	'a new slot of the same name does not hide a late start');
sql($new, "SELECT slotctl.create_slot('placed', 'test_decoding', '$offset')");
refused(
	'placed',
	[ start => $offset ],
	'asked to start',
	'nor does one that is made at the offset');
accepted('afresh', [ start => make_slot($new, 'afresh') ],
	'', 'a consumer that starts afresh with a new slot passes');

sql($new, "SELECT pg_replication_slot_advance('$_', '$offset')")
  for qw(advanced silent);
refused(
	'advanced',
	[ start => $offset ],
	'asked to start',
	'advancing the slot does not hide a late start');
refused('silent', [], 'was advanced to', 'nor does asking for no start');

my $seek = "SELECT slotctl.seek_slot('sought', '$switchpoint')";
sql($new, $seek);
refused(
	'sought',
	[ start => $offset ],
	'asked to start',
	'nor a seek beforehand');
like(
	sql($new, "SELECT reason FROM slotctl.slots WHERE slot_name = 'sought'"),
	qr/read past $switchpoint/,
	'the view gives the reason');
refused(
	'sought',
	[ start => $switchpoint ],
	'earlier connection',
	'a new offset needs a seek too');
sql($new, $seek);
refused(
	'sought',
	[ start => $offset ],
	'asked to start',
	'and a seek needs a new offset');
sql($new, $seek);
accepted('sought', [ start => $switchpoint ],
	'100', 'both together settle it');
insert($new, 101);
accepted('sought', [ start => position_of($new, 'sought') ],
	'101', 'for good');

cmp_ok(
	lsn_number($lost_change),
	'<',
	lsn_number($switchpoint),
	'the change of the lost transaction is before the switchpoint');
local $ENV{PGAPPNAME} = 'Debezium Streaming';
refused(
	'change',
	[ start => $lost_change ],
	'never committed',
	'Debezium is refused when it starts at that change');
my $kept_change = sql($new,
	"SELECT lsn FROM pg_logical_slot_peek_changes('healthy', NULL, NULL) WHERE data ~ ':1\$'"
);
accepted('healthy', [ start => $kept_change ],
	'1 100 101', 'and not at a change that has survived');

is(consume($new, 'polled'), '1 100 101', 'a consumer reads through SQL');
insert($new, 102);
accepted('polled', [ start => position_of($new, 'polled') ],
	'102', 'and may go on as a stream');

$client = SlotCtl::Replication->new($new);
$client->start_stream('confirms');
$client->confirm($offset);
like(
	$client->read_until_error,
	qr/has diverged.*confirmed $offset/s,
	'a first confirmation from the old timeline ends the stream');
wait_until_inactive($new, 'confirms');
refused('confirms', [], '', 'and the consumer stays refused');

# The walsender finds both messages at once, and so flushes nothing between them.
$client = SlotCtl::Replication->new($new);
$client->start_stream('leaves');
ok($client->has_started, 'another such consumer starts');
my $walsender = sql($new,
	"SELECT active_pid FROM pg_replication_slots WHERE slot_name = 'leaves'");
suspend($walsender);
$client->confirm($offset);
$client->terminate;
resume($walsender);
wait_until_inactive($new, 'leaves');
refused('leaves', [], '',
	'it is refused although it left right after confirming');

done_testing();
