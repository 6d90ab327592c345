# The queries in docs/operations.md for sizing and monitoring tell the truth.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Docs qw(doc_sql);
use SlotCtl::Test;
use Test::More;

my $doc = 'docs/operations.md';

# The least that the page allows for: one database, one slot, one range.
my $node = start_node(
	'main', conf => '
	max_replication_slots = 4
	max_logical_replication_workers = 0
	max_worker_processes = 5
	slotctl.max_parallel_decoders = 1');
my ($history, $unready) = doc_sql($doc, 'Costs, limits and alerts');

sql($node, <<'SQL');
CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
CREATE TABLE t (filler text);
SELECT pg_create_logical_replication_slot('consumer', 'test_decoding');
SQL
my $start = mark($node);
sql($node,
	"INSERT INTO t SELECT repeat('x', 1000) FROM generate_series(1, 500)");
mark($node);
is( sql($node,
		"SELECT count(*) FROM slotctl.decode('$start') WHERE data LIKE 'table %'"
	),
	500,
	'the slots and workers of the sizing table are enough');

SKIP:
{
	skip 'the marks are not all of one hour',
	  1
	  if sql($node,
		"SELECT count(DISTINCT date_trunc('hour', create_time)) FROM slotctl.txn_lsn_time"
	  ) > 1;
	my ($kilobytes) =
	  sql($node, scalar doc_sql($doc, 'Sizing')) =~ /\|(\d+) kB/;
	ok($kilobytes > 500 && $kilobytes < 2000,
		"the busiest hour has the WAL of the insert: $kilobytes kB");
}

my ($state, undef, undef, $retained) = split /\|/,
  sql($node, $history, user => 'watcher');
is($state, 'ready', 'pg_monitor sees that history is ready');
cmp_ok($retained, '>', 500_000, 'and the WAL that it holds');
is(sql($node, $unready, user => 'watcher'), '', 'no slot is reported');

set_config($node, 'slotctl.synchronize_slot_names' => "''");
like(
	sql($node, $unready, user => 'watcher'),
	qr/^consumer\|\d+\|.*synchronize_slot_names/,
	'until standbys would lack one');

# Dropping a slot brings a cycle, whose snapshot is gone once mark() returns.
sql($node, "SELECT pg_drop_replication_slot('consumer'); DELETE FROM t");
mark($node);
like(
	(attempt($node, 'VACUUM VERBOSE t'))[1],
	qr/500 removed|found 500 removable/,
	'the keeper does not hold back VACUUM of a table');

done_testing();
