# After a promotion, no reader gets at a slot before it has been checked, and
# nobody else waits.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Process qw(suspend_launcher resume);
use SlotCtl::Replication;
use SlotCtl::Test;
use Test::More;

# Returns a promoted server and its suspended launcher.  Slot "cdc" is still
# past row 1, although the primary had moved it back.  Slot "sound" is in order.
sub promote_unchecked
{
	my ($name, $before_promotion) = @_;
	my ($old, $new) = start_pair($name);
	my $start = position_of($old, 'cdc');

	make_slot($old, 'sound');
	insert($old, 1);
	consume($old, 'cdc');
	mark($old);
	wait_for_sync($old, $new, $_) for qw(cdc sound);
	my $launcher = suspend_launcher($new);
	sql($old, "SELECT slotctl.seek_slot('cdc', '$start')");
	insert($old, 2);
	$before_promotion->($new) if $before_promotion;
	fail_over($old, $new);
	return ($new, $launcher);
}

sub wait_until_waiting
{
	my ($node, $count) = @_;

	return wait_until(
		$node,
		"SELECT count(*) = $count FROM pg_stat_activity WHERE wait_event_type = 'Extension'
		 AND backend_type IN ('client backend', 'walsender')");
}

my $peek = "SELECT data FROM pg_logical_slot_peek_changes('cdc', NULL, NULL)";
my $early;
my ($node, $launcher) =
  promote_unchecked('waits', sub { $early = SlotCtl::Replication->new(@_) });
like(
	sql($node, "SELECT reason FROM slotctl.slots WHERE slot_name = 'cdc'"),
	qr/not been checked since the promotion/,
	'an ordinary connection does not wait');

my $reader = session($node);
$reader->start($peek =~ s/cdc/sound/r);
$early->start_stream('cdc');
wait_until_waiting($node, 2);
resume($launcher);
is(ids(($reader->finish)[0]), '1 2', 'a reader waits for the check');
like(
	$early->read_until_error,
	qr/^C55000$ .* was\ moved\ by\ the\ check/msx,
	'a stream that was set up for the old position is refused');
wait_until_inactive($node, 'cdc');
is((stream($node, 'cdc'))[0], '1 2', 'and the next one misses nothing');

# The check cannot write slot "cdc", so it never ends.
($node, $launcher) = promote_unchecked('refuses');
my $folder = $node->data_dir . '/pg_replslot/cdc';
chmod 0500, $folder or die $!;
resume($launcher);
is(consume($node, 'sound'), '1 2', 'a reader waits only for its own slot');

my %calls = (
	peek => $peek,
	'our peek' => "SELECT slotctl.peek_changes('cdc', NULL, NULL)",
	'get, binary' =>
	  "SELECT pg_logical_slot_get_binary_changes('cdc', NULL, NULL)",
	advance =>
	  "SELECT pg_replication_slot_advance('cdc', pg_current_wal_lsn())",
	copy => "SELECT pg_copy_logical_replication_slot('cdc', 'other')",
	seek => "SELECT slotctl.seek_slot('cdc', pg_current_wal_lsn())");
my %sessions = map { $_ => session($node) } keys %calls;
$sessions{$_}->start($calls{$_}) for keys %calls;
like(
	(stream($node, 'cdc'))[1],
	qr/"cdc" has not been checked since the promotion/,
	'when the wait runs out, a stream is refused');
like(
	($sessions{$_}->finish)[1],
	qr/55000: .* not been checked since the promotion/,
	"and so is: $_") for sort keys %calls;

$node->stop('immediate');
chmod 0700, $folder or die $!;
$node->start;
is(ids(sql($node, $peek)), '1 2', 'a restart does not forget the check');

# The new primary writes more than a standby would trust without a mark.
($node, $launcher) = promote_unchecked('late',
	sub { set_config($_[0], 'slotctl.mark_distance' => "'1MB'") });
sql($node,
	"ALTER TABLE t RENAME id TO n;
	 SELECT pg_logical_emit_message(false, 'pad', repeat('x', 65 << 20))");
resume($launcher);
is(ids(peek($node, 'sound')), '1 2', 'a late check costs no sound slot');
my $position = position_of($node, 'sound');
sql($node, "SELECT pg_drop_replication_slot('sound')");
is(ids(sql($node, "SELECT data FROM slotctl.decode('$position')")),
	'1 2', 'and no history');

# A former primary replays a new primary's DDL with no worker to look on.
my ($one, $two) =
  start_pair('demoted', conf => 'slotctl.history_retention = 0');
$one->stop;
$two->promote;
$one->set_standby_mode;
$one->start;
$launcher = suspend_launcher($one);
set_config($one, primary_conninfo => "'${\ $two->connstr }'");

for my $id (1 .. 3)
{
	insert($two, $id);
	sql($two,
		'ALTER TABLE t RENAME id TO n; ALTER TABLE t RENAME n TO id;
		 VACUUM pg_attribute');
	consume($two, 'cdc');
	mark($two) for 1, 2;
}
insert($two, 4);
fail_over($two, $one);
resume($launcher);
is(consume($one, 'cdc'), '4', "a former primary's own slots are checked too");

done_testing();
