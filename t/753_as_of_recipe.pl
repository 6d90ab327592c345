# The examples of docs/as-of.md: a subscription that starts at a past time, while
# writers go on, ends up with every row once.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Docs qw(doc_blocks doc_sql unread_blocks);
use SlotCtl::Test;
use Test::More;

my $doc = 'docs/as-of.md';
my $example_time = '2026-12-25 10:00+08';
my $shop = start_node('shop');
my $warehouse = start_node('warehouse', preload => 0, extension => 0);

# Without a key, a row that came twice would show.
sql($_,
	'CREATE TABLE orders (id int, amount int); ALTER TABLE orders REPLICA IDENTITY FULL'
) for $shop, $warehouse;
sql($shop, '
	CREATE PUBLICATION shop FOR TABLE orders;
	INSERT INTO orders SELECT g, g FROM generate_series(1, 9) g');

my $writer = session($shop);
$writer->query(
	'BEGIN; INSERT INTO orders VALUES (10, 10); DELETE FROM orders WHERE id = 1'
);
my $time = sql($shop, 'SELECT clock_timestamp()');
$writer->query('COMMIT; UPDATE orders SET amount = 0 WHERE id = 7');

is( join(' ',
		sort split /\n/,
		sql($shop, doc_sql($doc, 'Reading the past', $example_time => $time))
	),
	'1|1 7|7 7|7',
	'the past of a row, and the rows changed since');

my ($export, $subscribe) = doc_blocks(
	$doc, 'Starting a new consumer in the past', 'sql',
	$example_time => $time,
	'host=shop dbname=shop' => $shop->connstr . ' dbname=postgres');
$writer->query('BEGIN; UPDATE orders SET amount = amount + 100');
my $rows = sql($shop, $export);
$writer->query('COMMIT');
sql($warehouse, "COPY orders FROM STDIN;\n$rows\n\\.\n$subscribe");
$shop->wait_for_catchup('warehouse');

my $all = 'SELECT * FROM orders ORDER BY 1, 2';
is( sql($warehouse, $all),
	sql($shop, $all),
	'the subscriber has every row once');
is_deeply([ unread_blocks($doc, 'sql') ], [], 'every example has been run');

done_testing();
