# export_slots() and import_slots(), before and after promotion.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my ($old, $new) = start_pair('import');

insert($old, 1);
my $older = export_slots($old);
consume($old, 'cdc');
my $newer = export_slots($old);
my $position = position_of($old, 'cdc');

like(import_slots($new, $newer),
	qr/^cdc\|(advanced|kept)\|$position\|/, 'newer');
like(import_slots($new, $older),
	qr/^cdc\|kept\|$position\|It is already past/, 'older');
is(import_slots($new, $newer), "cdc|kept|$position|", 'newer again');
like(
	import_slots($new, $newer =~ s/test_decoding/pgoutput/r),
	qr/refused.*exists with plugin/,
	'another plugin');

# Format 1 as it was released, which must stay readable.
my ($system) = $newer =~ /"system_identifier": "(\d+)"/;
my $stored = <<"JSON";
{"format": 1, "system_identifier": "$system", "database": "postgres",
 "timeline": 1, "timeline_history": [{"timeline": 1, "begin_lsn": "0/0"}],
 "slots": [{"slot_name": "stored", "plugin": "test_decoding",
            "confirmed_flush_lsn": "$position", "consumer_timeline": 1,
            "failover": false, "two_phase": false}]}
JSON
is( import_slots($new, $stored),
	"stored|created|$position|",
	'a stored document');

for (
	[ substr($newer, 0, -9), '22P02', qr/json/, 'a cut-off document' ],
	[ '{"format": 1}', '22023', qr/malformed/, 'a missing key' ],
	[
		$newer =~ s/"format": 1/"format": 2/r,
		'0A000', qr/format 2/, 'a newer format'
	],
	[
		$newer =~ s/$system/1/r,
		'22023',
		qr/another cluster/,
		'another cluster'
	],
	[
		$newer =~ s/oid": \d+/oid": 9/r,
		'22023',
		qr/another database/,
		'a recreated database'
	])
{
	my ($state, @expected) = @$_;

	fails_with($new, "SELECT slotctl.import_slots('$state')", @expected);
}
my $future = $stored =~ s/"stored"/"future"/r =~ s/$position/F\/0/r;
fails_with($new,
	"SET statement_timeout = 100; SELECT slotctl.import_slots('$future')",
	'57014', qr/timeout/, 'an import can be cancelled');
is(slot_names($new), 'cdc,stored', 'and leaves nothing');

# The consumer reads a commit that the standby never gets.
insert($old, 2);
catch_up($old, $new);
$new->promote;
my $switchpoint = sql($new, 'SELECT pg_last_wal_replay_lsn()');
is(consume($new, 'stored'), '2', 'a slot imported on the standby is exact');
is(ids(peek($new, 'cdc')), '2', 'an imported position outlasts promotion');
insert($old, 3);
consume($old, 'cdc');
my $ahead = position_of($old, 'cdc');
my $diverged = export_slots($old);
insert($new, 4);
sql($new, 'SELECT pg_switch_wal(); CHECKPOINT');

like(
	import_slots($new, $diverged),
	qr/^cdc\|refused\|.*switchpoint at $switchpoint/,
	'the switchpoint is named');
is( import_slots(
		$new, $stored =~ s/"stored"/"edge"/r =~ s/$position/$switchpoint/r),
	"edge|created|$switchpoint|",
	'a position at the switchpoint is fine');
like(import_slots($new, $diverged, 'rewind'),
	qr/^cdc\|advanced\|$switchpoint\|/, 'rewind');

my @stream = (
	qw(pg_recvlogical --start --no-loop -f - -S cdc -d),
	$new->connstr('postgres'),
	'--endpos' => sql($new, 'SELECT pg_current_wal_flush_lsn()'));
$new->command_fails_like(
	[ @stream, '--startpos' => $ahead ],
	qr/has diverged.*$switchpoint/s,
	'a consumer that starts past the switchpoint is stopped');
wait_until_inactive($new, 'cdc');
$new->command_fails_like(\@stream, qr/has diverged/, 'however it asks next');
wait_until_inactive($new, 'cdc');
sql($new, "SELECT slotctl.seek_slot('cdc', '$switchpoint')");
$new->command_like(\@stream, qr/id\S+:4$/m, 'until a seek settles it');
set_config($new, 'slotctl.on_diverged_consumer' => 'warning');
$new->command_checks_all(
	[ @stream, '-S' => 'edge', '--startpos' => $ahead ],
	0, [],
	[qr/WARNING: .*has diverged/],
	'or it is only warned');

done_testing();
