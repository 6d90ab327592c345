# The README's settings, first query and rescue work on a fresh cluster.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Docs qw(doc_blocks doc_sql unread_blocks);
use SlotCtl::Test;
use Test::More;

my ($settings) = doc_blocks('README.md', 'Install', 'conf');
my $node = start_node(
	'main',
	preload => 0,
	extension => 0,
	conf => "wal_level = replica\n$settings");
my $output = sql($node, scalar doc_sql('README.md', 'First query'));

like(
	$output,
	qr/^table public\.orders: INSERT: id\[integer\]:1 item\[text\]:'anvil'$/m,
	'the slot gives the row');
like(
	$output,
	qr/^insert\|\{"id": 1, "item": "anvil"\}\|DELETE FROM /m,
	'so does changes(), with its undo');
is(slot_names($node), '', 'no slot is left behind');

sql($node, <<'SQL');
SELECT pg_create_logical_replication_slot('orders_cdc', 'test_decoding');
INSERT INTO orders VALUES (2, 'rope');
SELECT pg_drop_replication_slot('orders_cdc');
SQL
wait_until(
	$node,
	"SELECT count(*) = 1 FROM slotctl.slot_events
	 WHERE slot_name = 'orders_cdc' AND event = 'dropped'");
like(sql($node, scalar doc_sql('README.md', 'A slot was dropped')),
	qr/\|dropped\|\w+$/m, 'the rescue tells who dropped the slot');
like(peek($node, 'orders_cdc'),
	qr/rope/, '... and brings back its unread row');
is_deeply([ unread_blocks('README.md', 'sql') ],
	[], 'every example has been run');

done_testing();
