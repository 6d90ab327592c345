# seek_slot is exact to the byte, lasting, harmless when it fails, and as cheap
# over a long distance as over a short one.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Process qw(bytes_read);
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number lsn_text);
use Test::More;

my $node = start_node('main');
my $slot = "FROM pg_replication_slots WHERE slot_name = 's'";

sql($node,
	"CREATE TABLE t (id int);
	 SELECT pg_create_logical_replication_slot('s', 'test_decoding');
	 INSERT INTO t VALUES (1)");
my $offset = lsn_text(lsn_number(now_lsn($node)) + 3);
sql($node, 'INSERT INTO t VALUES (2)');
my $later = now_lsn($node);
sql($node,
		'INSERT INTO t VALUES (3); ALTER TABLE t RENAME id TO renamed;'
	  . "CHECKPOINT; SELECT pg_logical_slot_get_changes('s', NULL, NULL);" x 3
	  . 'VACUUM pg_attribute');
is(ids(peek($node, 's')), '', 'the slot is confirmed past the offset');

is( sql($node, "SELECT slot_name, lsn FROM slotctl.seek_slot('s', '$offset')"
	),
	"s|$offset",
	'seek_slot returns the offset');
crash($node);
is(sql($node, "SELECT confirmed_flush_lsn $slot"),
	$offset, 'which the slot has to the byte after a crash');

# From here on the slot must hold what it needs by itself.
sql($node,
	'SELECT slotctl.disable_history(); VACUUM FULL pg_attribute; CHECKPOINT');
is( peek($node, 's'),
	"table public.t: INSERT: id[integer]:2\ntable public.t: INSERT: id[integer]:3",
	'the missed rows come again');

sql($node, "SELECT slotctl.seek_slot('s', '$later')");
crash($node);
is(ids(peek($node, 's')), '3', 'a seek forward lasts too');

my $state = "SELECT restart_lsn, confirmed_flush_lsn, catalog_xmin $slot";
my $before = sql($node, $state);
fails_with($node, "SELECT slotctl.seek_slot('s', '0/1')",
	'55000', qr/HINT/, 'a position that is too old is refused');
fails_with($node, "SELECT slotctl.seek_slot('s', 'FF/0')",
	'22023', qr/future/, 'and one in the future');
is(sql($node, $state), $before, 'the slot is unchanged');
is(ids(peek($node, 's')), '3', 'and still readable');
is(slot_names($node), 's', 'and the only one');

sql($node, 'SELECT slotctl.enable_history()');
my $near_end = mark($node);
sql($node,
	"SELECT pg_logical_emit_message(true, 'p', repeat('x', 500000));
	 SELECT slotctl.mark();" x 40);
my $far_end = now_lsn($node);
my $session = session($node);
for my $target ($far_end, $near_end)
{
	my $bytes =
	  bytes_read($session, "SELECT slotctl.seek_slot('s', '$target')");

  SKIP:
	{
		skip 'no /proc to read I/O from', 1 unless defined $bytes;
		cmp_ok($bytes, '<', 4e6, 'a seek over 20MB reads little of it');
	}
}

# A temporary slot is in use as long as its session lasts.
$session->query(
	"SELECT pg_create_physical_replication_slot('busy', temporary => true)");
fails_with(
	$node,
	"SELECT slotctl.seek_slot('busy', '$far_end')",
	'55000',
	qr/It is a physical slot/,
	'a slot of the wrong kind is refused as such while it is in use too');

done_testing();
