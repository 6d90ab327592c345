# Debezium has been down until the WAL at its offset is in the archive only.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Archive  qw(archive_node push_to_archive);
use SlotCtl::Debezium qw($LOOPBACK);
use SlotCtl::Stream   qw(is_archive_backed);
use SlotCtl::Test;
use Test::More;

my $node =
  archive_node('main', conf => "$LOOPBACK\nslotctl.history_max_size = 2MB");
my $debezium = SlotCtl::Debezium->new($node);

sql($node, 'INSERT INTO t VALUES (2)');
is($debezium->read_until(2), '2', 'it reads a row');
sql($node, "SELECT pg_drop_replication_slot('orders_cdc')");
for my $id (3, 4)
{
	sql($node, "INSERT INTO t VALUES ($id)");
	push_to_archive($node);
}
sql($node, 'INSERT INTO t VALUES (5)');

$debezium->run_recipe('The slot was dropped');
ok(is_archive_backed($node, 'orders_cdc'), 'its slot reads the archive');
like(
	$debezium->read_until(5),
	qr/^error: .* no longer available/,
	'by default, Debezium does not start');

my %setting = ('offset.mismatch.strategy' => 'trust_greater_lsn');
is($debezium->read_until(5, %setting),
	'3 4 5', 'with the setting it gets every row, and takes no snapshot');
sql($node, 'INSERT INTO t VALUES (6)');
is($debezium->read_until(6, %setting), '6', 'it can start again at once');
sql($node, 'INSERT INTO t VALUES (7)');
is($debezium->read_until(7), '7', 'having caught up, it needs no setting');

done_testing();
