# Debezium's slot is dropped.  One call brings it back, and no row is lost.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Debezium qw($LOOPBACK);
use SlotCtl::Docs     qw(doc_sql);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => $LOOPBACK);
my $debezium = SlotCtl::Debezium->new($node);
my $open = session($node);
my $drop = "SELECT pg_drop_replication_slot('orders_cdc');";

sub passes_airbyte_check
{
	my ($commit) = $debezium->offset =~ /"lsn_commit":(\d+)/;

	return sql(
		$node,
		"SELECT $commit >= confirmed_flush_lsn - '0/0' FROM pg_replication_slots
		 WHERE slot_name = 'orders_cdc'") eq 't';
}

unlike($debezium->offset, qr/lsn_commit/, 'the first offset has only lsn');
$open->query('BEGIN; INSERT INTO t VALUES (4)');
sql($node, "$drop INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)");
like(
	$debezium->read_until(3),
	qr/^error: .* no longer available/,
	'with no slot, Debezium does not start');
$debezium->run_recipe('The slot was dropped');
is($debezium->read_until(3), '2 3', 'then it gets the rows, and no snapshot');

sql($node, $drop);
$open->query('COMMIT; ALTER TABLE t ADD v text; INSERT INTO t VALUES (5)');
$debezium->run_recipe('The slot was dropped');
ok(passes_airbyte_check(),
	'a slot at lsn_commit passes the check of Airbyte');
is($debezium->read_until(5),
	'4 5', 'and gives a transaction that was open at the offset, across DDL');

sql($node, "$drop INSERT INTO t VALUES (6)");
sql($node, scalar doc_sql('README.md', 'A slot was dropped'));
ok(passes_airbyte_check(), 'so does a slot from restore_slot');
is($debezium->read_until(6), '6', 'and Debezium goes on from it');

done_testing();
