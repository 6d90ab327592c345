# Debezium has confirmed more than its offset store has kept.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Debezium qw($LOOPBACK);
use SlotCtl::Docs     qw(doc_sql);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => $LOOPBACK);
my $debezium = SlotCtl::Debezium->new($node);
my $open = session($node);

# Takes rows from the slot behind Debezium's back.
sub confirm_all
{
	return sql($node,
		"SELECT pg_replication_slot_advance('orders_cdc', slotctl.mark())");
}

# The open transaction keeps restart_lsn back, so Debezium notices nothing.
$open->query('BEGIN; INSERT INTO t VALUES (100)');
sql($node, 'INSERT INTO t VALUES (2)');
is($debezium->read_until(2), '2', 'it reads a row');
my $offset = $debezium->offset;
sql($node, 'INSERT INTO t VALUES (3)');
confirm_all();
sql($node, 'INSERT INTO t VALUES (4)');
is($debezium->read_until(4), '4', 'the server skips to the slot');

$debezium->set_offset($offset);
sql($node, scalar doc_sql('docs/debezium.md', 'Settings that lose rows'));
is($debezium->read_until(4), '3 4', 'with rewind it starts at the offset');

$open->query('ROLLBACK');
for my $id (5 .. 7)
{
	sql($node, "INSERT INTO t VALUES ($id)");
	confirm_all();
}
like(
	$debezium->read_until(7),
	qr/^error: .* no longer available/,
	'once restart_lsn is past the offset, Debezium does not start');
$debezium->run_recipe('The offset is behind the slot');
is($debezium->read_until(7), '5 6 7', 'until the slot is moved back');

done_testing();
