# A transaction that outlives the window does not make each plan search its WAL,
# and a hint names only a position that is accepted.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Process qw(bytes_read suspend_launcher resume);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'slotctl.history_max_size = 2MB');
my $megabyte =
  "SELECT pg_logical_emit_message(true, 'p', repeat('x', 1000000));
   SELECT slotctl.mark();";

sql($node, "CREATE TABLE t (id int); $megabyte");
my $before = mark($node);
sql($node,
	"SELECT slotctl.create_slot('s', 'test_decoding', '$before');
	 BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'p';"
	  . $megabyte x 12);
is( sql($node, "SELECT oldest_lsn <= '$before' FROM slotctl.history") || 'f',
	'f',
	'the window has passed the start of the transaction');

my $bytes = bytes_read(session($node),
	"SELECT slotctl.seek_slot('s', pg_current_wal_lsn())");
SKIP:
{
	skip 'no /proc to read I/O from', 1 unless defined $bytes;
	cmp_ok($bytes, '<', 4e6, 'moving a slot reads little of its 12MB');
}
sql($node, "COMMIT PREPARED 'p'");
is(ids(peek($node, 's')), '1', 'and the slot has the transaction');
sql($node, "SELECT pg_drop_replication_slot('s')");

# The window still covers a position that a slot may no longer hold.
set_config($node, 'slotctl.history_max_size' => "'1GB'");
my $start = mark($node);
sql($node, $megabyte x 6 . 'CHECKPOINT');
my $launcher = suspend_launcher($node);
set_config($node, max_slot_wal_keep_size => "'3MB'");
my $create = "SELECT slotctl.create_slot('s', 'test_decoding', '%s')";
my $refusal = fails_with($node, sprintf($create, $start),
	'55000', qr/max_slot_wal_keep_size/, 'a position is refused');
is((attempt($node, sprintf $create, hinted($refusal)))[1],
	'', 'and the hinted one is accepted');
resume($launcher);

like(
	(attempt($node, "SELECT slotctl.decode('0/1', '0/2')"))[1],
	qr/HINT:  No position in this range works/,
	"a hint does not pass a range's end unremarked");

done_testing();
