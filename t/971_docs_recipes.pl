# Runs docs/recipes.md, with real values in place of its examples.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Docs qw(doc_blocks doc_sql unread_blocks);
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number);
use Test::More;

my $doc = 'docs/recipes.md';
my ($example_lsn, $example_time) = ('0/16B3748', '2026-12-25 10:00+08');
my $node = start_node(
	'main',
	preload => 0,
	extension => 0,
	conf => 'wal_keep_size = 64MB');

# Consumes the slot and lists the ids that were inserted.
sub consume
{
	return sql(
		$node,
		"SELECT string_agg(chr(get_byte(data, length(data) - 1)), ' ')
		 FROM pg_logical_slot_get_binary_changes('orders_cdc', NULL, NULL,
			'proto_version', '1', 'publication_names', 'p')
		 WHERE get_byte(data, 0) = ascii('I')");
}

sql($node, <<'SQL');
CREATE TABLE orders (id int);
CREATE PUBLICATION p FOR TABLE orders;
SELECT pg_create_logical_replication_slot('orders_cdc', 'pgoutput');
INSERT INTO orders VALUES (1);
SQL
consume();
my $offset =
  sql($node, 'SELECT confirmed_flush_lsn FROM pg_replication_slots');
sql($node,
	"SELECT pg_drop_replication_slot('orders_cdc');
	 INSERT INTO orders VALUES (2), (3)");
sql($node, scalar doc_sql($doc, 'Without history', $example_lsn => $offset));
is(consume(), '2 3', 'a dropped slot comes back, without preloading');

my ($missed, @seeks) = doc_sql(
	$doc, 'An offset is behind its slot',
	$example_lsn => $offset,
	lsn_number($example_lsn) => lsn_number($offset));
is(sql($node, $missed), 'public|orders|insert|2', 'what was missed is shown');
for my $seek (@seeks)
{
	sql($node, $seek);
	is(consume(), '2 3', 'and comes again after a seek');
}

restart_with($node, "shared_preload_libraries = 'pg_slotctl'");
my $mark = mark($node);
sql($node, 'INSERT INTO orders VALUES (4)');
my $time = sql($node, 'SELECT now()');
sql($node, 'INSERT INTO orders VALUES (5)');
my $end = now_lsn($node);
my $fifth = qr/^BEGIN \d+\ntable public.orders: INSERT: \S+:5\nCOMMIT \d+$/;

my $heading = 'Start a consumer from a time';
like(sql($node, scalar doc_sql($doc, $heading, $example_time => $time)),
	qr/^ready\|.*\naudit\|/, 'a slot is made at a time');
my ($command) = doc_blocks($doc, $heading, 'sh', shop => 'postgres');
local $ENV{PGPORT} = $node->port;
like(
	(run_command([ split(' ', $command), '--no-loop', "--endpos=$end" ]))[0],
	$fifth,
	'and pg_recvlogical reads from there');
wait_until_inactive($node, 'audit');

my ($marked, $exact) = split /\n/,
  sql($node, scalar doc_sql($doc, 'Look up an LSN', $example_time => $time));
ok( lsn_number($mark) <= lsn_number($marked)
	  && lsn_number($marked) < lsn_number($exact),
	'a time has a mark and an exact position');
like(
	sql($node,
		scalar doc_sql($doc, 'Decode from an LSN', $example_lsn => $exact)),
	$fifth,
	'restart-lsn decodes from it');

consume();
sql($node,
	"SELECT pg_drop_replication_slot('orders_cdc'); INSERT INTO orders VALUES (6)"
);
like(
	sql($node, scalar doc_sql($doc, 'A slot was dropped')),
	qr/\|dropped\|.*\norders_cdc\|/,
	'with history, the drop is on record');
is(consume(), '6', 'and the slot is restored');

# t/226 runs this one against a real subscription.
doc_sql($doc, 'A subscription that was quiet');

like(sql($node, scalar doc_sql($doc, 'Turn history off and on')),
	qr/^off$/m, 'history goes off');
wait_for_history($node);

is_deeply([ map { unread_blocks($doc, $_) } qw(sql sh) ],
	[], 'every recipe has been run');

done_testing();
