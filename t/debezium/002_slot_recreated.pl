# Debezium's slot is dropped, and Debezium has made a new one and skipped rows.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Debezium qw($LOOPBACK);
use SlotCtl::Docs     qw(doc_sql);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => $LOOPBACK);
my $debezium = SlotCtl::Debezium->new($node);
my $offset = $debezium->offset;

mark($node);
sql($node,
	"SELECT pg_drop_replication_slot('orders_cdc'); INSERT INTO t VALUES (2), (3)"
);
is( $debezium->read_until(
		4,
		'offset.mismatch.strategy' => 'trust_greater_lsn',
		when_streaming => sub { sql($node, 'INSERT INTO t VALUES (4)') }),
	'4',
	'with trust_greater_lsn, it makes a new slot and skips rows');

$debezium->reset_offset(
	sql($node,
		scalar doc_sql('docs/debezium.md', 'The connector has skipped ahead'))
);
like(
	$debezium->read_until(4),
	qr/^(1 )?2 3 4$/,
	'restore_slot brings them back');

# As if it had stored no offset from the new slot.
$debezium->set_offset($offset);
sql($node,
	"SELECT pg_drop_replication_slot('orders_cdc');
	 SELECT pg_create_logical_replication_slot('orders_cdc', 'pgoutput')");
like(
	$debezium->read_until(4),
	qr/^error: .* no longer available/,
	'by default it refuses a new slot');
$debezium->run_recipe('The offset is behind the slot');
is($debezium->read_until(4), '2 3 4', 'until that is moved to its offset');

done_testing();
