# The recipes for a dropped slot, for a subscription whose stored LSN is of no use.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Docs qw(doc_sql);
use SlotCtl::Test;
use Test::More;

my $doc = 'docs/recipes.md';
my $publisher = start_node(
	'pub',
	preload => 0,
	conf => 'max_wal_size = 2MB
min_wal_size = 2MB');
my $subscriber = start_node('sub', preload => 0, extension => 0);
my $table = 'CREATE TABLE orders (id int)';

sql($publisher, "$table; CREATE PUBLICATION p FOR TABLE orders");
sql($subscriber,
	"$table; CREATE SUBSCRIPTION orders_sub
	 CONNECTION '${\ $publisher->connstr } dbname=postgres'
	 PUBLICATION p WITH (copy_data = false)");

sub expect_rows
{
	my ($last, $name) = @_;

	wait_until($subscriber, "SELECT max(id) = $last FROM orders");
	return is(sql($subscriber, 'SELECT id FROM orders ORDER BY 1'),
		join("\n", 1 .. $last), $name);
}

sub stored_lsn
{
	return sql($subscriber,
		"SELECT coalesce(max(remote_lsn), '0/0') FROM pg_replication_origin_status"
	);
}

# Writes WAL that is nothing to the subscription, until its stored LSN is gone.
sub outlive_stored_lsn
{
	return await(
		'the stored LSN is refused',
		sub {
			sql($publisher,
				"SELECT pg_logical_emit_message(false, 'p', ''), pg_switch_wal();
				 CHECKPOINT");
			(   attempt(
					$publisher,
					"SELECT slotctl.create_slot('try', 'pgoutput', '@{[ stored_lsn() ]}', true)"
				))[1] =~ /ERROR:  55000/;
		});
}

sub drop_slot_and_insert
{
	my ($id) = @_;

	sql($subscriber, 'ALTER SUBSCRIPTION orders_sub DISABLE');
	wait_until_inactive($publisher, 'orders_sub');
	sql($publisher,
		"SELECT pg_drop_replication_slot('orders_sub');
		 INSERT INTO orders VALUES ($id)");
	sql($subscriber, 'ALTER SUBSCRIPTION orders_sub ENABLE');
	return;
}

sql($publisher, 'INSERT INTO orders VALUES (1)');
expect_rows(1, 'the subscription runs');
outlive_stored_lsn();

# With no marks, a time is found only after a transaction that wrote something.
set_config($publisher, wal_keep_size => "'64MB'");
sql($publisher,
	"CHECKPOINT; SELECT pg_logical_emit_message(true, 'p', ''); CHECKPOINT");
my $caught_up = sql($publisher, 'SELECT now()');
sql($publisher, 'INSERT INTO orders VALUES (2)');
expect_rows(2, 'and applies a row after the chosen time');
drop_slot_and_insert(3);
sql($publisher,
	scalar doc_sql(
		$doc,
		'A subscription that was quiet',
		'2026-12-25 10:00+08' => $caught_up));
expect_rows(3, 'without history, a slot at that time gives each row once');

restart_with(
	$publisher,
	"shared_preload_libraries = 'pg_slotctl'",
	'slotctl.history_max_size = 2MB',
	'slotctl.on_earlier_start = error');
set_config($publisher, wal_keep_size => 0);
wait_for_history($publisher);
outlive_stored_lsn();
set_config($publisher, 'slotctl.history_max_size' => "'1GB'");
$publisher->wait_for_catchup('orders_sub', 'flush', mark($publisher));
drop_slot_and_insert(4);
sql($publisher,
	scalar doc_sql($doc, 'A slot was dropped', orders_cdc => 'orders_sub'));
expect_rows(4, 'with history, restore_slot needs no stored LSN');

done_testing();
