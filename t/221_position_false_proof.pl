# No slot is taken as proof of more than it really held: not one that was placed
# with nothing to protect it, not its copy, and not one that is being moved.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', preload => 0, conf => 'wal_keep_size = 64MB');

sub create
{
	my ($name, $position, $more) = (@_, '');

	return
	  "SELECT slotctl.create_slot('$name', 'test_decoding', '$position' $more)";
}

sub is_refused
{
	my ($position, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return fails_with($node, create('wrong', $position),
		'55000', qr/cannot decode exactly/, $name);
}

sql($node, 'CREATE TABLE t (id int, v text); CHECKPOINT');
my $lost = now_lsn($node);
sql($node,
	"INSERT INTO t VALUES (1, 'a'); ALTER TABLE t RENAME v TO w;
	 VACUUM FREEZE pg_attribute, pg_class");
is_refused($lost, 'a position whose catalog rows are gone is refused');

sql($node, create('forced', $lost, ', force => true'));
is_refused($lost, 'also beside a slot that was forced there');
sql($node,
	"SELECT pg_copy_logical_replication_slot('forced', 'copied');
	 SELECT pg_create_logical_replication_slot('plain', 'test_decoding');
	 SELECT pg_drop_replication_slot('forced')");
crash($node);
is_refused($lost, 'or beside its copy, after a crash');

# The new slot has inherited the old xmin.  Its seek stops at a catalog lock,
# with the WAL reserved.
sql($node, "SELECT pg_drop_replication_slot('copied')");
my ($locker, $seeker) = (session($node), session($node));
$locker->query('BEGIN; LOCK pg_inherits');
$seeker->start("SELECT slotctl.seek_slot('plain', '$lost')");
wait_until(
	$node, "SELECT restart_lsn <= '$lost' FROM pg_replication_slots
	 WHERE slot_name = 'plain'");
my $other = session($node);
$other->start(create('wrong', $lost));
wait_until(
	$node,
	"SELECT count(*) = 1 FROM pg_stat_activity WHERE pid = @{[ $other->pid ]}
	 AND query ~ 'create_slot' AND (state = 'idle' OR wait_event_type = 'Lock')"
);
$locker->query('COMMIT');
like(($seeker->finish)[1], qr/55000/, 'a seek there is refused');
like(($other->finish)[1], qr/55000/, 'and so is a slot made during the seek');

# What a slot really holds still counts.
sql($node, 'CHECKPOINT');
my $held = now_lsn($node);
sql($node,
	"INSERT INTO t VALUES (2, 'b'); ALTER TABLE t RENAME w TO x;
	 VACUUM FREEZE pg_attribute, pg_class");
sql($node, create('forced', $lost, ', force => true'));
sql($node, create('s', $held));
is( peek($node, 's'),
	"table public.t: INSERT: id[integer]:2 w[text]:'b'",
	'an ordinary slot goes on protecting what it has held');

done_testing();
